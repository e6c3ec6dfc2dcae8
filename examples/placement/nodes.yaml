# Node objects with no kubelet behind them: enough for a scheduler to choose between.
apiVersion: v1
kind: Node
metadata:
  name: general-1
  labels:
    example.com/pool: general
    kubernetes.io/os: linux
    topology.kubernetes.io/zone: zone-a
status:
  allocatable: { cpu: "8", memory: 16Gi, pods: "110" }
---
apiVersion: v1
kind: Node
metadata:
  name: highmem-1
  labels:
    example.com/pool: highmem
    kubernetes.io/os: linux
    topology.kubernetes.io/zone: zone-b
spec:
  taints:
    - { key: dedicated, value: highmem, effect: NoSchedule }
status:
  allocatable: { cpu: "8", memory: 256Gi, pods: "110" }
