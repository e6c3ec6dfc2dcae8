// Where an enforced quota does not do what its spec seems to say.
import { type Diagnostic, type GroupResource, resourceName } from "../../../../api/index.ts";
import { countedResourcesOf, sameResource } from "../../usage/evaluators.ts";
import { listOf } from "../../usage/report.ts";
import type { ClusterResourceQuota } from "../kind.ts";
import { mayBeReviewed, reviewedResources } from "./hooks.ts";

export const NO_SHARD: Diagnostic = {
  problem: 'no shard matches it, so it is not counted, and it refuses requests with "status unknown"',
  remedy: "Relabel the quota, or add a last shard with no selector",
};

/** The limits on resources that no hook sees. */
export function unenforcedLimits(quota: ClusterResourceQuota, count: readonly GroupResource[]): Diagnostic[] {
  const reviewed = reviewedResources(count);
  const unseen = countedResourcesOf(quota.spec.quota)
    .resources.map(({ evaluator: { resource }, names }) => ({ resource, names }))
    .filter(({ resource }) => !reviewed.some((one) => sameResource(one, resource)));
  const describe = (some: typeof unseen, remedy: string): Diagnostic[] =>
    some.length === 0
      ? []
      : [{ problem: `not enforced: ${listOf(some.flatMap(({ names }) => names).sort())}`, remedy }];
  const missing = unseen.filter(({ resource }) => mayBeReviewed(resource));
  const toAdd = listOf(missing.map(({ resource }) => resourceName(resource)).sort());
  return [
    ...describe(missing, `Add ${toAdd} to the handler's "count" option, and apply "shardloop manifests"`),
    ...describe(
      unseen.filter((one) => !missing.includes(one)),
      "No hook may see these, so limit them with a ResourceQuota",
    ),
  ];
}
