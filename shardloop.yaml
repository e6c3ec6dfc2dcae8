# A starting point: every key is described in docs/configuration.md.
cluster:
  name: default

# observe reports and writes nothing. Read `shardloop plan`, then change this to apply.
mode: observe

namespaces:
  exclude: [kube-system]

limits:
  deletesPerHour: 50

# The first match wins. The last shard takes every other object, a mistyped label included.
shards:
  - { name: shard1, selector: "sharding.fluxcd.io/shard=shard1" }
  - { name: shard2, selector: "sharding.fluxcd.io/shard=shard2" }
  - { name: default, selector: "sharding.fluxcd.io/shard notin (shard1, shard2)" }

handlers:
  hpa-cleanup:
    gracePeriod: 15m
