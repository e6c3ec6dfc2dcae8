# Needs ../crds/clusterresourcequotas.yaml, except on OpenShift.
apiVersion: v1
kind: Namespace
metadata:
  name: maps-prod
  labels:
    team: maps
---
apiVersion: v1
kind: Namespace
metadata:
  name: maps-lab
---
apiVersion: v1
kind: Pod
metadata:
  name: tiles
  namespace: maps-prod
spec:
  containers:
    - name: app
      image: example.invalid/tiles:1
      resources:
        requests: { cpu: 1500m, memory: 2Gi }
---
apiVersion: v1
kind: Pod
metadata:
  name: experiment
  namespace: maps-lab
spec:
  containers:
    - name: app
      image: example.invalid/tiles:2
      resources:
        requests: { cpu: "1", memory: 1Gi }
---
apiVersion: quota.openshift.io/v1
kind: ClusterResourceQuota
metadata:
  name: team-maps
  labels:
    sharding.fluxcd.io/shard: shard2
spec:
  selector:
    labels:
      matchLabels:
        team: maps
  quota:
    hard:
      pods: "10"
      requests.cpu: "2"
      requests.memory: 8Gi
