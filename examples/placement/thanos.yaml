# Two parts of Thanos, cut down to what matters for placement.
apiVersion: v1
kind: Namespace
metadata:
  name: monitoring
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: thanos-query
  namespace: monitoring
  labels:
    app.kubernetes.io/part-of: thanos
spec:
  replicas: 2
  selector:
    matchLabels: { app: thanos-query }
  template:
    metadata:
      labels: { app: thanos-query }
    spec:
      containers:
        - name: query
          image: quay.io/thanos/thanos:v0.39.2
          args: [query]
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        # Spreads the replicas over nodes.
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 50
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: { app: thanos-query }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: thanos-store
  namespace: monitoring
  labels:
    app.kubernetes.io/part-of: thanos
spec:
  replicas: 1
  serviceName: thanos-store
  selector:
    matchLabels: { app: thanos-store }
  template:
    metadata:
      labels: { app: thanos-store }
    spec:
      containers:
        - name: store
          image: quay.io/thanos/thanos:v0.39.2
          args: [store]
      tolerations:
        - { key: maintenance, operator: Exists } # the workload's own
