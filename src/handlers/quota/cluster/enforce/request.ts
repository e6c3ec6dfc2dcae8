// What one request asks of one quota, and upstream's words for refusing it.
import {
  addQuantities,
  formatQuantity,
  type GroupResource,
  type KubeObject,
  type Reservation,
} from "../../../../api/index.ts";
import { chargeOf, isInScope } from "../../usage/charge.ts";
import { countedResourcesOf, evaluatorOfResource, sameResource } from "../../usage/evaluators.ts";
import { DEVICE_CLASS_REQUESTS } from "../../usage/pods.ts";
import type { Rules } from "../../usage/rules.ts";
import {
  addUsage,
  amountOf,
  type ResourceList,
  raiseUsage,
  readUsage,
  type Usage,
  ZERO,
} from "../../usage/usage.ts";
import type { ClusterResourceQuota } from "../kind.ts";
import type { Charge } from "./record.ts";

export interface Request {
  readonly resource: GroupResource;
  readonly object: KubeObject;
  readonly oldObject: KubeObject | undefined;
  readonly now: number;
  readonly rules: Rules;
}

/** What a request asks of a quota that covers it. */
export interface Demand {
  readonly quota: ClusterResourceQuota;
  /** All the quota's names that the resource has, sorted. */
  readonly names: readonly string[];
  /** What it adds. No amount is zero. */
  readonly amounts: Usage;
  /** Why it is refused, whatever is in use. */
  readonly invalid: string | undefined;
}

export function namesFor({ spec }: ClusterResourceQuota, resource: GroupResource): string[] {
  const { resources } = countedResourcesOf(spec.quota);
  return resources.find(({ evaluator }) => sameResource(evaluator.resource, resource))?.names ?? [];
}

/** Undefined if the quota has no name or no scope for the object. */
export function demandOn(quota: ClusterResourceQuota, request: Request): Demand | undefined {
  const { resource, object, oldObject, now, rules } = request;
  const spec = quota.spec.quota;
  const names = namesFor(quota, resource)
    .filter((name) => rules.countsDeviceClassRequests || !name.startsWith(DEVICE_CLASS_REQUESTS))
    .sort();
  const evaluator = evaluatorOfResource(resource);
  if (names.length === 0 || !isInScope(object, evaluator, spec)) return undefined;

  const charge = chargeOf(object, resource, spec, now, rules);
  const paid = oldObject && chargeOf(oldObject, resource, spec, now, rules);
  const amounts: Usage = new Map();
  for (const name of names) {
    const { nanos, format } = charge.get(name) ?? ZERO;
    const added = nanos - (paid?.get(name)?.nanos ?? 0n);
    if (added > 0n) amounts.set(name, { nanos: added, format });
  }
  const missing = evaluator.whatIsUnspecified?.(object, names);
  const negative = names.filter((name) => (charge.get(name)?.nanos ?? 0n) < 0n);
  const invalid =
    (missing && `failed quota: ${quota.metadata.name}: ${missing}`) ||
    (negative.length > 0 ? `quota usage is negative for resource(s): ${negative.join(",")}` : undefined);
  return { quota, names, amounts, invalid };
}

/** What the reservations hold, less those that could not be stored beside this request. */
export function heldBeside(target: string, reservations: readonly Reservation<Charge>[]): Usage {
  const byTarget = new Map<string, Usage>();
  for (const { value } of reservations) {
    if (value.target !== target)
      byTarget.set(value.target, raiseUsage(byTarget.get(value.target) ?? new Map(), usageOf(value)));
  }
  return [...byTarget.values()].reduce(addUsage, new Map());
}

// Each review in a burst adds up the same reservations.
const parsed = new WeakMap<Charge, Usage>();

function usageOf(charge: Charge): Usage {
  const usage = parsed.get(charge) ?? readUsage(charge.amounts);
  parsed.set(charge, usage);
  return usage;
}

export function whyUnknown({ quota, names }: Demand, counted: ResourceList | undefined): string | undefined {
  if (names.every((name) => counted?.[name] !== undefined)) return undefined;
  return `status unknown for quota: ${quota.metadata.name}, resources: ${names.join(",")}`;
}

export function whyExceeded(
  { quota, amounts }: Demand,
  counted: ResourceList,
  held: Usage,
): string | undefined {
  const exceeded = [...amounts].flatMap(([name, requested]) => {
    const used = addQuantities(amountOf(counted, name) ?? ZERO, held.get(name) ?? ZERO);
    const limited = amountOf(quota.spec.quota.hard, name);
    return limited && used.nanos + requested.nanos > limited.nanos ? { name, requested, used, limited } : [];
  });
  if (exceeded.length === 0) return undefined;
  const lists = (["requested", "used", "limited"] as const).map(
    (field) => `${field}: ${exceeded.map((one) => `${one.name}=${formatQuantity(one[field])}`).join(",")}`,
  );
  return `exceeded quota: ${quota.metadata.name}, ${lists.join(", ")}`;
}
