mode: observe
handlers:
  flink-status:
    namespaces: [streaming] # the generated RBAC grants services/proxy only here
    interval: 30s
    writeStatus: false
