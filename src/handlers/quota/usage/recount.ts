import {
  defineKind,
  type GroupResource,
  KindNotServedError,
  type KubeObject,
  type ResourceType,
  VersionNotServedError,
} from "../../../api/index.ts";
import { Tally } from "./charge.ts";
import { createdIn } from "./charge-log.ts";
import { countClaimedDevices, type Sources } from "./devices.ts";
import { type CountedResource, countedResourcesOf } from "./evaluators.ts";
import { type Gap, gapFrom } from "./gap.ts";
import { OLDEST_RULES, rulesOf } from "./rules.ts";
import type { QuotaSpec } from "./scopes.ts";
import { addUsage, printUsage, type ResourceList, type Usage } from "./usage.ts";

export interface Recount {
  /** Every counted name, and the earlier value of each one that could not be counted. */
  readonly used: ResourceList;
  /** The part of it that is for objects created from `arrivedFrom` on. */
  readonly arrived: ResourceList;
  readonly gaps: readonly Gap[];
  /** When, in epoch milliseconds, usage next changes with no event to say so. */
  readonly changesAt: number | undefined;
}

/** What is known before a count. */
interface Earlier {
  /** The stored usage, which names that cannot be counted keep. */
  readonly used?: ResourceList;
  /** A second of the epoch. */
  readonly arrivedFrom?: number;
  /** Told of each listed object. */
  readonly onListed?: (resource: GroupResource, object: Pick<KubeObject, "metadata">) => void;
  /** Also lists the objects whose charge has ended. */
  readonly listsAll?: boolean;
}

const COUNTABLE_VERBS = ["create", "list", "watch", "delete"];

function hasArrived(object: KubeObject, { arrivedFrom = Infinity }: Earlier): boolean {
  return createdIn(object) >= arrivedFrom;
}

async function countableType(
  { evaluator }: CountedResource,
  cluster: Sources["cluster"],
): Promise<ResourceType | undefined> {
  if ("version" in evaluator.resource) return evaluator.resource;
  const served = await cluster.discover(evaluator.resource);
  if (served === undefined) throw new KindNotServedError(evaluator.resource);
  return served.namespaced && COUNTABLE_VERBS.every((verb) => served.verbs.includes(verb))
    ? served
    : undefined;
}

function pagesOf(
  { evaluator, names, needs }: CountedResource,
  type: ResourceType,
  namespace: string,
  cluster: Sources["cluster"],
  listsAll = false,
): AsyncIterable<Pick<KubeObject, "metadata">[]> | [] {
  if (needs === "nothing") return [];
  if (needs === "metadata") return cluster.metadataPages(type, { namespace });
  const countsAll = listsAll || names.some((name) => evaluator.counts.includes(name));
  return cluster.pages(defineKind(type), {
    namespace,
    fieldSelector: countsAll ? undefined : evaluator.body?.stillCharged,
  });
}

async function countResource(
  counted: CountedResource,
  spec: QuotaSpec,
  namespace: string,
  { cluster, now }: Sources,
  earlier: Earlier,
  isSecondTry = false,
): Promise<{ all: Tally; arrived: Tally } | Gap> {
  try {
    const type = await countableType(counted, cluster);
    if (type === undefined) {
      const reason = "quotas count only namespaced types that can be created, listed, watched and deleted";
      return { names: counted.names, reason, retry: false };
    }
    const [all, arrived] = [new Tally(counted, spec, now), new Tally(counted, spec, now)];
    for await (const page of pagesOf(counted, type, namespace, cluster, earlier.listsAll)) {
      // A tally that was given metadata alone reads nothing else.
      for (const object of page as KubeObject[]) {
        const rules = all.needsRules(object) ? rulesOf(await cluster.serverVersion()) : OLDEST_RULES;
        all.add(object, rules);
        if (hasArrived(object, earlier)) arrived.add(object, rules);
        earlier.onListed?.(counted.evaluator.resource, object);
      }
    }
    return { all, arrived };
  } catch (error) {
    // Discovery then names the version that is served.
    if (error instanceof VersionNotServedError && !isSecondTry)
      return countResource(counted, spec, namespace, { cluster, now }, earlier, true);
    return gapFrom(error, counted.evaluator.resource, counted.names);
  }
}

/** Counts one namespace from live lists. Call it after reading the quota, whose version guards the write. */
export async function recount(
  spec: QuotaSpec,
  namespace: string,
  earlier: Earlier,
  sources: Sources,
): Promise<Recount> {
  const { resources, unknown } = countedResourcesOf(spec);
  const [devices, ...results] = await Promise.all([
    countClaimedDevices(spec, namespace, sources, (object) => hasArrived(object, earlier)),
    ...resources.map((counted) => countResource(counted, spec, namespace, sources, earlier)),
  ]);
  const tallies = results.filter((result) => "all" in result);
  const gaps = results.filter((result) => "reason" in result);
  if (unknown.length > 0)
    gaps.push({ names: unknown, reason: "Kubernetes counts no such name", retry: false });

  const isUncounted = (name: string): boolean => gaps.some(({ names }) => names.includes(name));
  if (devices.gap?.names.some((name) => !isUncounted(name))) gaps.push(devices.gap);

  const sum = (part: "all" | "arrived"): ResourceList => {
    const total: Usage = new Map(
      tallies.flatMap((tally) => [...tally[part].used]).filter(([name]) => !isUncounted(name)),
    );
    return printUsage(addUsage(total, new Map([...devices[part]].filter(([name]) => total.has(name)))));
  };
  const kept = Object.entries(earlier.used ?? {}).filter(([name]) => isUncounted(name));
  return {
    used: { ...Object.fromEntries(kept), ...sum("all") },
    arrived: sum("arrived"),
    gaps,
    changesAt: earliest(...tallies.map(({ all }) => all.changesAt)),
  };
}

export function earliest(...times: (number | undefined)[]): number | undefined {
  const known = times.filter((time) => time !== undefined);
  return known.length === 0 ? undefined : Math.min(...known);
}
