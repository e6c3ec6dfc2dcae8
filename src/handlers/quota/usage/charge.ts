import { type GroupResource, type KubeObject, messageOf, ShardloopError } from "../../../api/index.ts";
import type { Evaluator } from "./evaluator.ts";
import { type CountedResource, countedResourcesOf, sameResource } from "./evaluators.ts";
import type { Rules } from "./rules.ts";
import { type QuotaSpec, type ScopeRequirement, scopesOf } from "./scopes.ts";
import type { Group, Groups } from "./totals.ts";
import { addAmount, count, ONE, type Usage, ZERO } from "./usage.ts";

/** A grace period can be any number. A later end is left for resync to find. */
const LONGEST_TIMER_MS = 7 * 86_400_000;

function bodyUsage({ body }: Evaluator, object: KubeObject, rules: Rules): Usage | undefined {
  try {
    return body?.usage(object, rules);
  } catch (cause) {
    const message = `${object.kind} ${object.metadata.name}: ${messageOf(cause)}. Correct or delete it.`;
    throw new ShardloopError("USAGE_UNKNOWN", message, { cause });
  }
}

function matchesAll({ scopes }: Evaluator, traits: unknown, required: readonly ScopeRequirement[]): boolean {
  return required.every((scope) => scopes?.matches(traits, scope));
}

export function isInScope(object: KubeObject, evaluator: Evaluator, spec: QuotaSpec): boolean {
  return matchesAll(evaluator, evaluator.scopes?.traitsOf(object), scopesOf(spec));
}

/** Adds up what the objects of one resource cost one quota. It keeps none of them. */
export class Tally {
  readonly used: Usage;
  /** The first moment, in epoch milliseconds, at which one of the charges ends with no event. */
  changesAt: number | undefined;
  readonly #evaluator: Evaluator;
  readonly #scopes: readonly ScopeRequirement[];
  readonly #now: number;
  readonly #counted: readonly string[];
  readonly #measured: readonly string[];

  constructor({ evaluator, names }: CountedResource, spec: QuotaSpec, now: number) {
    this.used = new Map(names.map((name) => [name, ZERO]));
    this.#evaluator = evaluator;
    this.#scopes = scopesOf(spec);
    this.#now = now;
    this.#counted = names.filter((name) => evaluator.counts.includes(name));
    this.#measured = names.filter((name) => !evaluator.counts.includes(name));
  }

  /** Whether `add` needs the rules of the server's version for this object. */
  needsRules(object: KubeObject): boolean {
    return this.#measured.length > 0 && (this.#evaluator.body?.dependsOnRules?.(object) ?? false);
  }

  add(object: KubeObject, rules: Rules): void {
    const evaluator = this.#evaluator;
    if (this.#scopes.length > 0 && !this.#isInScope(evaluator.scopes?.traitsOf(object))) return;
    for (const name of this.#counted) addAmount(this.used, name, ONE);
    if (this.#measured.length > 0 && this.#isCharged(evaluator.body?.chargedUntil?.(object)))
      this.#measure(bodyUsage(evaluator, object, rules));
  }

  /** False if what they cost is not known, and the tally is then short. */
  addGroup({ traits, until, usage, objects }: Group): boolean {
    if (!this.#isInScope(traits)) return true;
    for (const name of this.#counted) addAmount(this.used, name, count(objects));
    if (this.#measured.length === 0 || !this.#isCharged(until)) return true;
    this.#measure(usage);
    return usage !== undefined;
  }

  #isInScope(traits: unknown): boolean {
    return matchesAll(this.#evaluator, traits, this.#scopes);
  }

  /** Also notes when the charge will end. */
  #isCharged(until: number | undefined): boolean {
    if (until === undefined) return true;
    if (this.#now > until) return false;
    if (until - this.#now < LONGEST_TIMER_MS)
      this.changesAt = Math.min(this.changesAt ?? Infinity, until + 1);
    return true;
  }

  #measure(usage: Usage | undefined): void {
    for (const name of this.#measured) {
      const amount = usage?.get(name);
      if (amount !== undefined) addAmount(this.used, name, amount);
    }
  }
}

/** Undefined if what some of them cost is not known. */
export function tallyGroups(
  groups: Groups | undefined,
  counted: CountedResource,
  spec: QuotaSpec,
  now: number,
): Tally | undefined {
  const tally = new Tally(counted, spec, now);
  return [...(groups?.values() ?? [])].every((group) => tally.addGroup(group)) ? tally : undefined;
}

/**
 * What one object costs a quota, for each of the quota's names that its resource has. The object
 * need not be stored, but must be defaulted, as it is when it reaches admission.
 */
export function chargeOf(
  object: KubeObject,
  resource: GroupResource,
  spec: QuotaSpec,
  now: number,
  rules: Rules,
): Usage {
  const counted = countedResourcesOf(spec).resources.find(({ evaluator }) =>
    sameResource(evaluator.resource, resource),
  );
  if (counted === undefined) return new Map();
  const tally = new Tally(counted, spec, now);
  tally.add(object, rules);
  return tally.used;
}
