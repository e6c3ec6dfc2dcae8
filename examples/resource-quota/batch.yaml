apiVersion: v1
kind: Namespace
metadata:
  name: batch
---
apiVersion: v1
kind: Pod
metadata:
  name: import
  namespace: batch
spec:
  containers:
    - name: job
      image: example.invalid/job:1
      resources:
        requests: { cpu: 500m, memory: 1Gi }
---
apiVersion: v1
kind: Pod
metadata:
  name: report
  namespace: batch
spec:
  containers:
    - name: job
      image: example.invalid/job:1
      resources:
        requests: { cpu: 250m, memory: 512Mi }
---
apiVersion: v1
kind: Service
metadata:
  name: results
  namespace: batch
spec:
  type: NodePort
  ports:
    - { name: http, port: 80 }
    - { name: debug, port: 6060 }
---
apiVersion: v1
kind: ResourceQuota
metadata:
  name: compute
  namespace: batch
  labels:
    sharding.fluxcd.io/shard: shard1
spec:
  hard:
    pods: "2"
    requests.cpu: "1"
    requests.memory: 2Gi
    services.nodeports: "2"
