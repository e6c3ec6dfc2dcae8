# Puts all of Thanos on a tainted high-memory node pool.
mode: observe
handlers:
  placement:
    maxConcurrentRollouts: 1
    rolloutTimeout: 10m
    rules:
      - name: thanos
        selector: app.kubernetes.io/part-of=thanos
        namespaces: [monitoring]
        # The toleration lets the pods onto the pool, and the affinity sends them there.
        tolerations:
          - { key: dedicated, operator: Equal, value: highmem, effect: NoSchedule }
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - { key: example.com/pool, operator: In, values: [highmem] }
