import {
  allow,
  apply,
  Deployment,
  defineHandler,
  keep,
  ownedBy,
  PodDisruptionBudget,
  remove,
  z,
} from "shardloop";

/** Gives a PodDisruptionBudget to each Deployment that is labelled for it and has several replicas. */
export default defineHandler({
  name: "disruption-budget",
  options: z.strictObject({ maxUnavailable: z.int().min(1).default(1) }),
  for: Deployment,
  // If someone edits or deletes the budget, its Deployment is reconciled again.
  watches: [ownedBy(PodDisruptionBudget)],
  // `shardloop manifests` turns these into RBAC. Using any other fails, with the line to add.
  permissions: [allow(PodDisruptionBudget, "get", "create", "patch", "delete")],

  // A handler only reads and decides. The engine makes the writes, or in `plan` shows them.
  async reconcile({ metadata, spec }, { cluster, options }) {
    const replicas = spec?.replicas ?? 1;
    if (metadata.labels?.["example.com/budget"] === "true" && replicas > 1) {
      const budget = {
        apiVersion: "policy/v1",
        kind: "PodDisruptionBudget",
        metadata: { name: metadata.name },
        spec: { selector: spec?.selector, maxUnavailable: options.maxUnavailable },
      };
      return { actions: [apply(budget, `it has ${replicas} replicas`)] };
    }

    const existing = await cluster.get(PodDisruptionBudget, metadata);
    if (existing === undefined) return {};
    // A name proves nothing: delete only what this Deployment owns.
    return existing.metadata.ownerReferences?.some((owner) => owner.uid === metadata.uid)
      ? { actions: [remove(existing, "its Deployment no longer needs it")] }
      : { notes: [keep(existing, "someone else made it")] };
  },
});
