# A stand-in for the Flink operator's CRD, for the sandbox and tests. Do not install it beside the operator.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: flinkdeployments.flink.apache.org
spec:
  group: flink.apache.org
  scope: Namespaced
  names: { kind: FlinkDeployment, plural: flinkdeployments, singular: flinkdeployment }
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources:
        status: {}
        scale:
          specReplicasPath: .spec.taskManager.replicas
          statusReplicasPath: .status.taskManager.replicas
          labelSelectorPath: .status.taskManager.labelSelector
      additionalPrinterColumns:
        - { name: JobManager, type: string, jsonPath: .status.jobManagerDeploymentStatus }
        - { name: TaskManagers, type: integer, jsonPath: .status.taskManager.replicas }
      schema:
        openAPIV3Schema:
          type: object
          properties:
            spec: { type: object, x-kubernetes-preserve-unknown-fields: true }
            status:
              type: object
              x-kubernetes-preserve-unknown-fields: true
              properties:
                taskManager:
                  type: object
                  properties:
                    labelSelector: { type: string }
                    replicas: { type: integer }
