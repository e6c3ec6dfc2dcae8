import {
  type ClusterReader,
  defineKind,
  hasStatus,
  KindNotServedError,
  type KubeObject,
  messageOf,
  type ResourceType,
  resourceName,
} from "../../api/index.ts";
import { Tally } from "./charge.ts";
import { type Reading, readingsOf } from "./meters.ts";
import type { QuotaSpec } from "./scopes.ts";
import { printUsage, type ResourceList } from "./usage.ts";

/** Names that could not be counted, for one reason. */
export interface Gap {
  readonly names: readonly string[];
  readonly reason: string;
  /** Whether trying again soon may help. */
  readonly retry: boolean;
}

export interface Recount {
  /** Every counted name, and the earlier value of each one that could not be counted. */
  readonly used: ResourceList;
  readonly gaps: readonly Gap[];
  /** When, in epoch milliseconds, usage next changes with no event to say so. */
  readonly changesAt: number | undefined;
}

interface Sources {
  readonly cluster: ClusterReader;
  readonly now: number;
}

const COUNTABLE_VERBS = ["create", "list", "watch", "delete"];

async function countableType({ meter }: Reading, cluster: ClusterReader): Promise<ResourceType | undefined> {
  if ("version" in meter.resource) return meter.resource;
  const served = await cluster.discover(meter.resource);
  if (served === undefined) throw new KindNotServedError(meter.resource);
  return served.namespaced && COUNTABLE_VERBS.every((verb) => served.verbs.includes(verb))
    ? served
    : undefined;
}

function pagesOf(
  { meter, names, needs }: Reading,
  type: ResourceType,
  namespace: string,
  cluster: ClusterReader,
): AsyncIterable<Pick<KubeObject, "metadata">[]> | [] {
  if (needs === "nothing") return [];
  if (needs === "metadata") return cluster.metadataPages(type, { namespace });
  const countsAll = names.some((name) => meter.counts.includes(name));
  return cluster.pages(defineKind(type), {
    namespace,
    fieldSelector: countsAll ? undefined : meter.body?.stillCharged,
  });
}

function gapFrom(error: unknown, { meter, names }: Reading): Gap {
  const resource = resourceName(meter.resource);
  if (error instanceof KindNotServedError) {
    return { names, reason: `the cluster does not serve ${resource}`, retry: false };
  }
  if (hasStatus(error, 403)) {
    const remedy = `Add it to the handler's "count" option and apply the RBAC of "shardloop manifests"`;
    return { names, reason: `there is no permission to list ${resource}. ${remedy}`, retry: false };
  }
  return { names, reason: `counting ${resource} failed: ${messageOf(error)}`, retry: true };
}

async function take(
  reading: Reading,
  spec: QuotaSpec,
  namespace: string,
  { cluster, now }: Sources,
): Promise<Tally | Gap> {
  try {
    const type = await countableType(reading, cluster);
    if (type === undefined) {
      const reason = "quotas count only namespaced types that can be created, listed, watched and deleted";
      return { names: reading.names, reason, retry: false };
    }
    const tally = new Tally(reading, spec, now);
    for await (const page of pagesOf(reading, type, namespace, cluster)) {
      // A tally that was given metadata alone reads nothing else.
      for (const object of page) tally.add(object as KubeObject);
    }
    return tally;
  } catch (error) {
    return gapFrom(error, reading);
  }
}

/** Counts one namespace from live lists. Call it after reading the quota, whose version guards the write. */
export async function recount(
  spec: QuotaSpec,
  namespace: string,
  before: ResourceList | undefined,
  sources: Sources,
): Promise<Recount> {
  const { readings, unknown } = readingsOf(spec);
  const results = await Promise.all(readings.map((reading) => take(reading, spec, namespace, sources)));
  const tallies = results.filter((result) => result instanceof Tally);
  const gaps = results.filter((result): result is Gap => !(result instanceof Tally));
  if (unknown.length > 0)
    gaps.push({ names: unknown, reason: "Kubernetes counts no such name", retry: false });

  const kept = Object.entries(before ?? {}).filter(([name]) =>
    gaps.some(({ names }) => names.includes(name)),
  );
  return {
    used: Object.assign(Object.fromEntries(kept), ...tallies.map(({ used }) => printUsage(used))),
    gaps,
    changesAt: earliest(...tallies.map(({ changesAt }) => changesAt)),
  };
}

export function earliest(...times: (number | undefined)[]): number | undefined {
  const known = times.filter((time) => time !== undefined);
  return known.length === 0 ? undefined : Math.min(...known);
}
