# The plugin builds the stack from the config that SHARDLOOP_CONFIG names, by default shardloop.yaml.
# docs/stack.md says what may be added here.
service: shardloop

provider:
  name: aws

plugins:
  - shardloop/stack
