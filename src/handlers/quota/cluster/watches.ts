import { type Index, Namespace, type Target, watch } from "../../../api/index.ts";
import { summarizeUsage, type UsageSummary, watchUsage } from "../usage/watching.ts";
import type { ClusterResourceQuota } from "./kind.ts";
import { isMember, type Membership, membershipOf, type NamespaceFacts } from "./membership.ts";

export interface Summary extends UsageSummary {
  readonly membership: Membership;
  readonly isEnforced?: true;
}

export function summarize({ spec }: ClusterResourceQuota, enforce?: boolean): Summary {
  const summary = { ...summarizeUsage(spec.quota), membership: membershipOf(spec.selector) };
  return enforce ? { ...summary, isEnforced: true } : summary;
}

/** The quotas that select a namespace, or all of them if nothing is known of it, each for that one part. */
function quotasOver(
  name: string,
  facts: NamespaceFacts | undefined,
  index: Index<Summary>,
): (Target & { summary: Summary })[] {
  return [...index.all()]
    .filter(({ summary }) => facts === undefined || isMember(summary.membership, facts))
    .map((quota) => ({ ...quota, parts: [name] }));
}

export const namespaceWatch = watch<NamespaceFacts, Summary>({
  kind: Namespace,
  metadataOnly: true,
  changesIn: () => null,
  link: ({ metadata: { name, labels, annotations } }) => ({ name, labels, annotations }),
  route: (facts, index) => quotasOver(facts.name, facts, index),
  routeUnknown: ({ name }, index) => quotasOver(name, undefined, index),
});

export const usageWatch = watchUsage<Summary>({
  // Plain Kubernetes has no admission for this kind, so nothing else would charge a new object.
  ignoreCreation: false,
  quotasOver: (name, index) => quotasOver(name, index.link(namespaceWatch, { name }), index),
});

/** A figure must name every change since the last count, and a busy quota is counted well within this time. */
export const enforcingWatch = { ...usageWatch, keepRecentMs: 2000 };
