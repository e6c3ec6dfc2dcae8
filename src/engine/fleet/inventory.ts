import { isDeepStrictEqual } from "node:util";
import * as z from "zod";
import { DNS_LABEL } from "../../base/dns-label.ts";
import { messageOf, ShardloopError } from "../../base/errors.ts";
import { saysHowToReach } from "../../kube/how-to-reach.ts";
import { MAX_CLUSTERS } from "../../kube/limits.ts";
import type { Engine } from "../engine.ts";
import { type RecordKey, readRecord, updateRecord } from "../records/record.ts";
import { storedObject } from "../records/schemas.ts";
import type { ClusterEntry, EksCluster } from "../settings.ts";
import type { Store } from "../store.ts";
import { clip } from "../worker/summary.ts";
import { fleetStoreOf } from "./store-view.ts";

const foundSchema = storedObject({
  /** It is part of a partition's name. */
  name: z.string().regex(DNS_LABEL),
  labels: z.record(z.string(), z.string()).optional(),
  eks: storedObject({ name: z.string(), region: z.string(), roleArn: z.string().optional() }),
});

const discoveredSchema = storedObject({
  clusters: z.array(foundSchema),
  /** Set while discovery fails, wholly or in part. */
  failure: storedObject({ since: z.number(), error: z.string() }).optional(),
});

export type FoundCluster = z.infer<typeof foundSchema>;
export type Discovered = z.infer<typeof discoveredSchema>;

/** Where it could look in only some places, it keeps what `last` has from the others, and gives the error. */
export type Discover = (
  last: readonly FoundCluster[],
  signal?: AbortSignal,
) => Promise<{ readonly clusters: readonly FoundCluster[]; readonly error?: string }>;

const key: RecordKey<Discovered> = { partition: "control", id: "discovered", schema: discoveredSchema };

/** The last good list. Undefined if discovery has never run. */
export function readDiscovered(store: Store): Promise<Discovered | undefined> {
  return readRecord(fleetStoreOf(store), key);
}

/** Looks for clusters and stores what it finds. A failure is stored beside the last good list, which stays. */
export async function discoverClusters(
  { store, clock, log }: Pick<Engine, "store" | "clock" | "log">,
  discover: Discover,
  signal?: AbortSignal,
): Promise<Discovered> {
  const save = async (found: readonly FoundCluster[] | undefined, error?: string): Promise<Discovered> => {
    if (error !== undefined)
      log.warn({ error }, "discovery failed; the clusters that it last found are kept");
    const { result } = await updateRecord({ store: fleetStoreOf(store), clock }, key, (current) => {
      const since = current?.failure?.since ?? clock.now();
      const failure = error === undefined ? undefined : { since, error: clip(error) };
      const next = { ...current, clusters: [...(found ?? current?.clusters ?? [])], failure };
      const isSame = isDeepStrictEqual(JSON.parse(JSON.stringify(next)), current);
      return { write: isSame ? undefined : next, result: next };
    });
    return result;
  };
  const last = (await readDiscovered(store))?.clusters ?? [];
  try {
    const { clusters, error } = await discover(last, signal);
    if (clusters.length <= MAX_CLUSTERS) return await save(clusters, error);
    throw new ShardloopError(
      "TOO_MANY_CLUSTERS",
      `Discovery found ${clusters.length} clusters, and may find at most ${MAX_CLUSTERS}. Narrow discovery.eks.tags.`,
    );
  } catch (error) {
    signal?.throwIfAborted();
    return save(undefined, messageOf(error));
  }
}

function isSameEks(a: EksCluster | undefined, b: EksCluster): boolean {
  const accountOf = ({ roleArn }: EksCluster): string | undefined => roleArn?.split(":")[4];
  return a !== undefined && a.name === b.name && a.region === b.region && accountOf(a) === accountOf(b);
}

/**
 * The listed clusters, and then the found ones. An entry that does not say how to reach its cluster stands for
 * the found one of that name. Tagging a cluster must not grant writes, so that takes a `mode` in the list.
 */
export function inventoryOf(listed: readonly ClusterEntry[], found: readonly FoundCluster[]): ClusterEntry[] {
  const entries = listed.map((entry): ClusterEntry => {
    if (saysHowToReach(entry)) return entry;
    const { eks, labels } = found.find(({ name }) => name === entry.name) ?? {};
    return { ...entry, eks, labels: { ...labels, ...entry.labels }, mode: entry.mode ?? "observe" };
  });
  for (const { name, labels, eks } of found) {
    if (entries.some((entry) => entry.name === name || isSameEks(entry.eks, eks))) continue;
    entries.push({ name, labels, eks, mode: "observe", discovered: true });
  }
  return entries;
}
