import type { Context, KubeObject } from "../../../api/index.ts";
import { digestOf } from "../change.ts";
import { covers, describeRules, type Options, type Rule, rulesFor } from "../rules.ts";
import { HALT_KEY, readHalt } from "./halt.ts";
import { POD_OWNERS } from "./owners.ts";

const MAX_AGE_MS = 10_000;

export interface HaltedRule {
  readonly rule: string;
  /** Such as `Deployment thanos/query`. */
  readonly by: string;
}

type Reading = Pick<Context<Options>, "options" | "now" | "clusterName"> & {
  readonly cluster: Pick<Context["cluster"], "metadataPages">;
};

interface Listing {
  readonly at: number;
  readonly halts: Promise<HaltedRule[]>;
}

/** So that a burst of Pods shares one list. By the options, which a process holds once, and then by cluster. */
const listings = new WeakMap<Options, Map<string, Listing>>();

function haltedBy(kind: string, { metadata }: Pick<KubeObject, "metadata">, options: Options): HaltedRule[] {
  const halt = readHalt(metadata);
  const rules = rulesFor(options.rules, { ...metadata, kind });
  // An edit ends the halt here and now, even if no worker is running to remove it.
  if (halt?.digest !== digestOf(rules) || metadata.deletionTimestamp !== undefined) return [];
  const by = `${kind} ${metadata.namespace}/${metadata.name}`;
  return rules.filter(({ name }) => halt.rules.includes(name)).map(({ name }) => ({ rule: name, by }));
}

async function listHalts({ cluster, options }: Reading): Promise<HaltedRule[]> {
  const ofEachKind = POD_OWNERS.map(async ({ kind }) => {
    const found: HaltedRule[] = [];
    if (!options.rules.some((rule) => covers(rule, { kind: kind.kind }))) return found;
    for await (const page of cluster.metadataPages(kind, { labelSelector: HALT_KEY }))
      found.push(...page.flatMap((workload) => haltedBy(kind.kind, workload, options)));
    return found;
  });
  return (await Promise.all(ofEachKind)).flat();
}

export function maxAgeOfHalts({ rolloutTimeout }: Options): number {
  return Math.min(MAX_AGE_MS, rolloutTimeout / 10);
}

/** From the cluster, a few seconds old at most. If the list fails, the one before it stands. */
function recentHalts(context: Reading): Promise<HaltedRule[]> {
  const { options, clusterName, now } = context;
  const byCluster = listings.get(options) ?? new Map<string, Listing>();
  listings.set(options, byCluster);
  const latest = byCluster.get(clusterName);
  if (latest !== undefined && Math.abs(now - latest.at) < maxAgeOfHalts(options)) return latest.halts;
  const halts: Promise<HaltedRule[]> = listHalts(context).catch((error: unknown) => {
    if (latest !== undefined) return latest.halts;
    byCluster.delete(clusterName);
    throw error;
  });
  byCluster.set(clusterName, { at: now, halts });
  return halts;
}

/** The halts of these rules. */
export async function haltedRules(context: Reading, rules: readonly Rule[]): Promise<HaltedRule[]> {
  return (await recentHalts(context)).filter(({ rule }) => rules.some(({ name }) => name === rule));
}

export function describeHalt({ rule, by }: HaltedRule): string {
  return `${describeRules([rule])} halted: pods of ${by} stayed unschedulable`;
}
