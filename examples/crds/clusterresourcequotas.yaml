# ClusterResourceQuota for plain Kubernetes, with the fields of OpenShift's type.
# OpenShift has its own: do not apply this there.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterresourcequotas.quota.openshift.io
spec:
  group: quota.openshift.io
  scope: Cluster
  names:
    kind: ClusterResourceQuota
    listKind: ClusterResourceQuotaList
    plural: clusterresourcequotas
    singular: clusterresourcequota
    shortNames: [clusterquota]
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - { name: Pods, type: string, jsonPath: .status.total.used.pods }
        - { name: Max pods, type: string, jsonPath: .spec.quota.hard.pods }
        - { name: CPU, type: string, jsonPath: .status.total.used.requests\.cpu }
        - { name: Max CPU, type: string, jsonPath: .spec.quota.hard.requests\.cpu }
        - { name: Memory, type: string, jsonPath: .status.total.used.requests\.memory }
        - { name: Max memory, type: string, jsonPath: .spec.quota.hard.requests\.memory }
        - { name: Age, type: date, jsonPath: .metadata.creationTimestamp }
        - { name: Used, type: string, jsonPath: .status.total.used, priority: 1 }
        - { name: Hard, type: string, jsonPath: .spec.quota.hard, priority: 1 }
      schema:
        openAPIV3Schema:
          description: One set of limits that several namespaces share. Usage is reported, and nothing is refused.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [selector, quota]
              properties:
                selector:
                  description: A member satisfies both parts. An empty selector takes every namespace.
                  type: object
                  properties:
                    annotations:
                      description: Annotations that a member must have, with exactly these values.
                      type: object
                      nullable: true
                      additionalProperties: { type: string }
                    labels:
                      description: A label selector over namespaces.
                      type: object
                      nullable: true
                      x-kubernetes-map-type: atomic
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties: { type: string }
                        matchExpressions:
                          type: array
                          items:
                            type: object
                            required: [key, operator]
                            properties:
                              key: { type: string }
                              operator: &operator { type: string, enum: [In, NotIn, Exists, DoesNotExist] }
                              values: &strings { type: array, items: { type: string } }
                quota:
                  description: The same fields as the spec of a ResourceQuota.
                  type: object
                  properties:
                    hard: &quantities
                      type: object
                      additionalProperties:
                        x-kubernetes-int-or-string: true
                        maxLength: 128
                        pattern: ^[+-]?(\d+\.?\d*|\.\d+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?\d{1,2})?$
                    scopes:
                      type: array
                      items: &scope
                        type: string
                        enum:
                          - Terminating
                          - NotTerminating
                          - BestEffort
                          - NotBestEffort
                          - PriorityClass
                          - CrossNamespacePodAffinity
                          - VolumeAttributesClass
                    scopeSelector:
                      type: object
                      x-kubernetes-map-type: atomic
                      properties:
                        matchExpressions:
                          type: array
                          items:
                            type: object
                            required: [scopeName, operator]
                            properties:
                              scopeName: *scope
                              operator: *operator
                              values: *strings
            status:
              type: object
              required: [total]
              properties:
                total: &usage
                  type: object
                  properties:
                    hard: *quantities
                    used: *quantities
                namespaces:
                  description: One entry for each member. The total is their sum.
                  type: array
                  nullable: true
                  items:
                    type: object
                    required: [namespace, status]
                    properties:
                      namespace: { type: string }
                      status: *usage
