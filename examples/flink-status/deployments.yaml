# Two Flink clusters, with the status that the operator would give them.
apiVersion: v1
kind: Namespace
metadata:
  name: streaming
---
# In reactive mode the job uses every TaskManager there is, but the operator still reports 2 / 2 = 1.
apiVersion: flink.apache.org/v1beta1
kind: FlinkDeployment
metadata:
  name: clicks
  namespace: streaming
  labels:
    sharding.fluxcd.io/shard: shard1
spec:
  mode: standalone
  flinkConfiguration:
    scheduler-mode: reactive
    taskmanager.numberOfTaskSlots: "2"
  taskManager:
    replicas: 3
  job:
    jarURI: local:///opt/flink/usrlib/clicks.jar
    parallelism: 2
    state: running
status:
  jobManagerDeploymentStatus: READY
  observedGeneration: 1
  jobStatus:
    state: RUNNING
  reconciliationStatus:
    state: DEPLOYED
  taskManager:
    labelSelector: component=taskmanager,app=clicks
    replicas: 1
---
# For a session cluster the operator reports no count at all.
apiVersion: flink.apache.org/v1beta1
kind: FlinkDeployment
metadata:
  name: adhoc
  namespace: streaming
spec:
  flinkConfiguration:
    taskmanager.numberOfTaskSlots: "2"
status:
  jobManagerDeploymentStatus: READY
  observedGeneration: 1
  reconciliationStatus:
    state: DEPLOYED
