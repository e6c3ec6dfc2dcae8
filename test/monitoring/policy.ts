import { allow, ConfigMap, defineAdmission, Secret } from "shardloop";

/** Reads, and then quotes a Secret in its error. */
export default defineAdmission({
  name: "careless",
  for: Secret,
  permissions: [allow(ConfigMap, "list")],
  async validate(secret: any, { cluster }) {
    await cluster.list(ConfigMap, { namespace: secret.metadata.namespace });
    throw new Error(`cannot parse ${JSON.stringify(secret.data)}`);
  },
});
