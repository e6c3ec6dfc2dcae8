apiVersion: v1
kind: Namespace
metadata:
  name: payments
  labels: { example.com/registry-policy: "on" }
