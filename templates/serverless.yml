# The plugin makes the functions, queues, table, roles and alarms from shardloop.yaml.
service: shardloop
provider:
  name: aws
plugins:
  - shardloop/stack
