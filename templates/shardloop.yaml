# yaml-language-server: $schema=node_modules/shardloop/dist/config.schema.json

cluster:
  name: dev # Names this cluster's records and AWS resources.

# observe reports what would change and writes nothing. Say apply once `shardloop plan` looks right.
mode: observe

namespaces:
  exclude: [kube-system] # Or include, to work in a few namespaces only.

limits:
  deletesPerHour: 50 # Further deletions wait, and `shardloop status` says so.

# Each shard has its own queue and workers. An object goes to the first whose selector matches.
shards:
  - { name: critical, selector: tier=critical, concurrency: 5 }
  - { name: default }

# Your own handlers by path and built-in ones by name, each with its options.
handlers:
  ./handlers/disruption-budget.ts:
    maxUnavailable: 1
  # hpa-cleanup: { gracePeriod: 15m }

# For `npm run deploy`.
# aws:
#   region: eu-west-1
#   eks: { name: my-cluster }
