mode: observe
# The label and selectors that shard Flux's own controllers shard this handler too.
shards:
  - { name: shard1, selector: sharding.fluxcd.io/key=shard1 }
  - { name: shard2, selector: sharding.fluxcd.io/key=shard2 }
  - { name: default }
handlers:
  ./handler.ts: { label: sharding.fluxcd.io/key }
