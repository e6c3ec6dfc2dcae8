import { isDeepStrictEqual } from "node:util";
import { isNewerVersion, type Reservation, resourceName } from "../../../../api/index.ts";
import { countedResourcesOf } from "../../usage/evaluators.ts";
import { addAmount, amountOf, nanosOf, printUsage, type Usage, ZERO } from "../../usage/usage.ts";
import type { Selection } from "../count.ts";
import type { ClusterResourceQuota } from "../kind.ts";
import type { MemberRecount } from "./member.ts";
import { basisOf, type Charge, type MemberCount, type QuotaCount } from "./record.ts";

/** By namespace. */
export type Recounts = ReadonlyMap<string, MemberRecount>;

function namesOf({ spec }: ClusterResourceQuota): string[] {
  return Object.keys(spec.quota.hard ?? {}).sort();
}

/** Whether the count was made for the quota's names, in all members. */
export function isSweptFor(quota: ClusterResourceQuota, count: QuotaCount | undefined): boolean {
  return count?.isSwept === true && isDeepStrictEqual(count.names, namesOf(quota));
}

/** Whether this reconcile's counts make the reservation needless. */
export function isCounted(
  { value: { namespace, resource, object, from }, inFlightMs }: Reservation<Charge>,
  recounts: Recounts,
  hasLeft: Selection["hasLeft"],
): boolean {
  const isOverdue = inFlightMs === 0;
  const resources = recounts.get(namespace)?.resources;
  // The quota no longer covers it, so no count will ever include it.
  if (resources === undefined ? hasLeft(namespace) : !resources.has(resource)) return isOverdue;
  const count = resources?.get(resource);
  if (count === undefined) return false;
  const version = count.covers.get(object);
  // An update is stored only over the version that admission saw, so any later one shows how it ended.
  const isIncluded = version !== undefined && (from === undefined || isNewerVersion(version, from));
  return isIncluded || (count.isLive && isOverdue);
}

/** The count to save. A resource that could not be listed keeps its amounts, as it keeps its reservations. */
export function nextCount(
  quota: ClusterResourceQuota,
  earlier: QuotaCount | undefined,
  recounts: Recounts,
  { hasLeft, members: allMembers, sweep }: Selection,
): QuotaCount {
  const { resources } = countedResourcesOf(quota.spec.quota);
  const known = new Set(Object.keys(earlier?.total ?? {}));
  const before = new Map(earlier?.members);
  const members = new Map<string, MemberCount>();
  for (const namespace of new Set([...before.keys(), ...recounts.keys()])) {
    if (hasLeft(namespace)) continue;
    const member = { used: {} as Record<string, string | number>, versions: {} as Record<string, string> };
    for (const { evaluator, names } of resources) {
      const resource = resourceName(evaluator.resource);
      const count = recounts.get(namespace)?.resources.get(resource);
      const version = count?.version ?? before.get(namespace)?.versions[resource];
      if (version !== undefined) member.versions[resource] = version;
      for (const name of names) {
        const amount = (count ?? before.get(namespace))?.used[name];
        if (amount !== undefined) member.used[name] = amount;
        else if (count !== undefined) known.delete(name);
      }
    }
    members.set(namespace, member);
  }

  const isInAll = (name: string): boolean =>
    allMembers?.every((namespace) => members.get(namespace)?.used[name] !== undefined) ?? false;
  const names = resources.flatMap((counted) => counted.names);
  const total: Usage = new Map(
    names.filter((name) => known.has(name) || isInAll(name)).map((name) => [name, ZERO]),
  );
  for (const { used } of members.values())
    for (const name of total.keys()) addAmount(total, name, amountOf(used, name) ?? ZERO);
  const saysSomething = ({ used }: MemberCount): boolean =>
    Object.entries(used).some(([name, amount]) => !total.has(name) || nanosOf(amount) !== 0n);
  return {
    basis: basisOf(quota),
    names: namesOf(quota),
    isSwept: isSweptFor(quota, earlier) || (allMembers !== undefined && sweep === undefined),
    total: printUsage(total),
    members: [...members].filter(([, member]) => saysSomething(member)),
  };
}
