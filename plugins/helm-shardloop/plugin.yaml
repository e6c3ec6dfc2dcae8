# Helm 4 takes a post-renderer only as a plugin.
apiVersion: v1
type: postrenderer/v1
name: shardloop
version: 0.2.0
runtime: subprocess
runtimeConfig:
  platformCommand:
    - command: node
      args: ["${HELM_PLUGIN_DIR}/shardloop.js", place]
