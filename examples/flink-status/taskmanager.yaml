# One more TaskManager for "clicks", labelled as Flink labels them.
apiVersion: v1
kind: Pod
metadata:
  name: clicks-taskmanager-4
  namespace: streaming
  labels:
    app: clicks
    component: taskmanager
    type: flink-standalone-kubernetes
spec:
  containers:
    - name: flink-main-container
      image: flink:2.2
