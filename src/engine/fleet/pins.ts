// Which cluster each name stands for, and where its records are. It is one record, so that two names cannot
// both take one cluster.
import * as z from "zod";
import { ShardloopError } from "../../base/errors.ts";
import { MAX_CLUSTERS } from "../../kube/limits.ts";
import { type RecordKey, readRecord } from "../records/record.ts";
import { storedObject } from "../records/schemas.ts";
import type { ClusterEntry } from "../settings.ts";
import type { Store } from "../store.ts";
import { FIRST_HOME, fleetStoreOf, homeNamed } from "./store-view.ts";

/** Past this many, the oldest removed cluster is forgotten, so that the record stays within one stored value. */
const MAX_PINS = 3 * MAX_CLUSTERS;

const pinSchema = storedObject({ name: z.string(), uid: z.string(), home: z.string() });
const pinsSchema = storedObject({ pins: z.array(pinSchema) });

export type Pin = z.infer<typeof pinSchema>;

export const PINS: RecordKey<z.infer<typeof pinsSchema>> = {
  partition: "control",
  id: "pins",
  schema: pinsSchema,
};

/** Oldest first. */
export async function readPins(store: Store): Promise<readonly Pin[]> {
  return (await readRecord(fleetStoreOf(store), PINS))?.pins ?? [];
}

/** What a cluster has just said of itself. */
export interface Sighting {
  readonly entry: ClusterEntry;
  readonly uid: string;
  readonly server: string;
  /** All of the fleet's clusters. */
  readonly entries: readonly ClusterEntry[];
  /** The uid that the store had pinned before it served a fleet. */
  readonly firstUid: string | undefined;
}

/** A cluster that has been seen under another name keeps its records. */
export function pinFor(pins: readonly Pin[], { entry: { name }, uid, server, firstUid }: Sighting): Pin {
  const own = pins.find((pin) => pin.name === name);
  if (own !== undefined && own.uid !== uid) {
    throw new ShardloopError(
      "WRONG_CLUSTER",
      `The records of ${name} belong to another cluster: its kube-system namespace had the uid ${own.uid}, and that ` +
        `of ${server} has ${uid}. Check its entry under clusters. If the cluster was rebuilt, list it under a new name.`,
    );
  }
  const home = pins.find((pin) => pin.uid === uid)?.home ?? (uid === firstUid ? FIRST_HOME : homeNamed(name));
  return own ?? { name, uid, home };
}

/** The name that serves this cluster: the first to be pinned, and a listed one before a discovered one. */
export function servingName(
  pins: readonly Pin[],
  entries: readonly ClusterEntry[],
  uid: string,
): string | undefined {
  const named = pins
    .filter((pin) => pin.uid === uid)
    .flatMap((pin) => entries.filter(({ name }) => name === pin.name));
  return (named.find(({ discovered }) => !discovered) ?? named[0])?.name;
}

export function listedTwice(name: string, other: string): ShardloopError {
  return new ShardloopError(
    "CLUSTER_LISTED_TWICE",
    `${name} and ${other} are the same cluster, by the uid of kube-system, so only ${other} is served. ` +
      "Correct or remove one of the two entries under clusters.",
  );
}

export function homesInUse(pins: readonly Pin[], entries: readonly ClusterEntry[]): ReadonlySet<string> {
  const names = new Set(entries.map(({ name }) => name));
  return new Set(pins.filter(({ name }) => names.has(name)).map(({ home }) => home));
}

export function withPin(pins: readonly Pin[], pin: Pin, entries: readonly ClusterEntry[]): readonly Pin[] {
  if (pins.includes(pin)) return pins;
  // A renamed cluster's old name stays taken, or a new cluster of that name would get the same home.
  const inUse = homesInUse([...pins, pin], entries);
  const forgotten = pins.length < MAX_PINS ? undefined : pins.find(({ home }) => !inUse.has(home));
  return [...pins.filter((one) => one !== forgotten), pin];
}
