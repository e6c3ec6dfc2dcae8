mode: observe
handlers:
  cluster-quota:
    count: [deployments.apps] # for the generated RBAC; add secrets only if a quota counts them
