import type { Clock } from "../../base/clock.ts";
import { ShardloopError } from "../../base/errors.ts";
import type { Cluster } from "../../kube/cluster.ts";
import type { Labels } from "../../kube/objects.ts";
import { matchesSelector } from "../../kube/selector.ts";
import type { Logger } from "../logger.ts";
import { clusterUid, readPinnedUid } from "../records/identity.ts";
import type { ActiveHandler, ClusterEntry, Settings } from "../settings.ts";
import type { Store } from "../store.ts";
import { identify } from "./identify.ts";
import { type FoundCluster, inventoryOf, readDiscovered } from "./inventory.ts";
import { homesInUse, type Pin, readPins, servingName } from "./pins.ts";
import { FIRST_HOME, homeNamed, storeAt } from "./store-view.ts";

/** Opens a client. The entry is undefined for an installation without `clusters`. */
export type Connector<C extends Cluster = Cluster> = (entry: ClusterEntry | undefined) => Promise<C>;

export interface ConnectOptions {
  readonly signal?: AbortSignal;
  /** Stores the identity of a cluster that is seen for the first time. Without it, nothing is written. */
  readonly pin?: boolean;
}

/** One cluster of an installation. With a bus, a clock and a client it makes an ordinary engine. */
export interface Member<C extends Cluster = Cluster, S extends Store | undefined = Store> {
  readonly name: string;
  readonly labels: Labels;
  /** Undefined without `clusters`, and once it has been removed. */
  readonly entry: ClusterEntry | undefined;
  /** The store has its records, and the inventory no longer has it. */
  readonly removed: boolean;
  /** Only the handlers that run there, each in the mode that it has there. */
  readonly settings: Settings;
  /** Its own records. Until it has been reached for the first time, it has none. */
  readonly store: S;
  /** Whether the fleet grew from this cluster. Before its name is pinned, only `connect` finds that out. */
  isFirst?(): boolean;
  /** A new client, which the caller closes. In a fleet it refuses a cluster that is rebuilt or listed twice. */
  connect(options?: ConnectOptions): Promise<C>;
}

export interface ListedMember<C extends Cluster = Cluster, S extends Store | undefined = Store>
  extends Member<C, S> {
  readonly entry: ClusterEntry;
  identify(uid: string, server: string, mayWrite: boolean): Promise<void>;
}

export interface FleetParts<C extends Cluster = Cluster, S extends Store | undefined = Store> {
  /** The installation's settings, and its whole store. */
  readonly settings: Settings;
  readonly store: S;
  readonly clock: Clock;
  readonly log: Logger;
  readonly connect: Connector<C>;
  /** In place of the store's last good list. */
  readonly found?: readonly FoundCluster[];
}

export function settingsFor(settings: Settings, { name, labels = {}, mode }: ClusterEntry): Settings {
  const isSelected = ({ clusterSelector = [] }: Pick<ActiveHandler, "clusterSelector">): boolean =>
    matchesSelector(clusterSelector, labels);
  const there = <T extends Pick<ActiveHandler, "mode" | "clusterSelector">>(all: readonly T[]): T[] =>
    all.filter(isSelected).map((one) => (mode === "observe" ? { ...one, mode } : one));
  const { admission } = settings;
  const hooks = there(admission?.hooks ?? []);
  return {
    ...settings,
    clusterName: name,
    clusterLabels: labels,
    handlers: there(settings.handlers),
    admission: admission && hooks.length > 0 ? { ...admission, hooks } : undefined,
    elsewhere: {
      handlers: settings.handlers.filter((one) => !isSelected(one)),
      hooks: admission?.hooks.filter((one) => !isSelected(one)) ?? [],
    },
  };
}

function memberOf<C extends Cluster>(
  parts: FleetParts<C, Store | undefined>,
  entry: ClusterEntry,
  entries: readonly ClusterEntry[],
  pinnedHome: string | undefined,
): ListedMember<C, Store | undefined> {
  const { settings, store } = parts;
  const { name, labels = {} } = entry;
  let home = pinnedHome;
  // Another process may be the first to reach it.
  const findHome = async (whole: Store): Promise<string> => {
    const pinned = (await readPins(whole)).find((pin) => pin.name === name);
    home ??= pinned?.home;
    return home ?? homeNamed(name);
  };
  async function identifyAs(uid: string, server: string, mayWrite: boolean): Promise<void> {
    if (store === undefined) return;
    const sighting = { entry, entries, uid, server, firstUid: await readPinnedUid(store) };
    ({ home } = await identify({ ...parts, store }, sighting, mayWrite));
  }
  return {
    name,
    labels,
    entry,
    removed: false,
    settings: settingsFor(settings, entry),
    store: store && storeAt(store, () => home ?? findHome(store)),
    identify: identifyAs,
    isFirst: () => home === FIRST_HOME,
    async connect({ signal, pin = false } = {}) {
      const cluster = await parts.connect(entry);
      if (store === undefined) return cluster;
      try {
        await identifyAs(await clusterUid(cluster, signal), cluster.server, pin);
        return cluster;
      } catch (error) {
        await cluster.close();
        throw error;
      }
    },
  };
}

function removedMember(settings: Settings, store: Store, { name, home }: Pin): Member<never> {
  const message = `The cluster ${name} is no longer in the fleet. List it under clusters again to reach it.`;
  return {
    name,
    labels: {},
    entry: undefined,
    removed: true,
    settings: { ...settings, clusterName: name, clusterLabels: {} },
    store: storeAt(store, () => home),
    connect: () => Promise.reject(new ShardloopError("CLUSTER_REMOVED", message)),
  };
}

/** The records that no cluster of the inventory has, each under the last name that it went by. */
async function leftBehind(
  { clusterName }: Settings,
  store: Store,
  pins: readonly Pin[],
  entries: readonly ClusterEntry[],
): Promise<Pin[]> {
  const isListed = (name: string): boolean => entries.some((entry) => entry.name === name);
  const isTaken = pins.some(({ name }) => name === clusterName);
  // An entry with the installation's name that has yet to answer is most likely the cluster that it began with.
  const uid = isListed(clusterName) && !isTaken ? undefined : await readPinnedUid(store);
  const name = isTaken ? `${clusterName}-former` : clusterName;
  const all = uid === undefined ? pins : [{ name, uid, home: FIRST_HOME }, ...pins];
  const inUse = homesInUse(all, entries);
  return [...new Map(all.filter(({ home }) => !inUse.has(home)).map((pin) => [pin.home, pin])).values()];
}

async function readInventory<C extends Cluster>(parts: FleetParts<C, Store | undefined>) {
  const {
    store,
    settings: { fleet },
  } = parts;
  const pins = store === undefined ? [] : await readPins(store);
  const found =
    parts.found ?? (store && fleet?.discovers ? (await readDiscovered(store))?.clusters : undefined);
  const entries = inventoryOf(fleet?.clusters ?? [], found ?? []);
  const members = entries.flatMap((entry) => {
    const pin = pins.find((one) => one.name === entry.name);
    // Discovery may find a cluster that the list reaches in another way.
    if (entry.discovered && pin && servingName(pins, entries, pin.uid) !== entry.name) return [];
    return memberOf(parts, entry, entries, pin?.home);
  });
  return { members, pins, entries };
}

/** A fleet's clusters, without those that have been removed. */
export async function listedMembers(parts: FleetParts): Promise<ListedMember[]> {
  return (await readInventory(parts)).members as ListedMember[];
}

/**
 * The installation's clusters: those listed, those discovered, and then those removed. An installation without
 * `clusters` has one, with its own settings and store, and listing it makes no call.
 */
export async function listMembers<C extends Cluster, S extends Store | undefined>(
  parts: FleetParts<C, S>,
): Promise<Member<C, S>[]> {
  const { settings, store, connect } = parts;
  const { clusterName: name, fleet } = settings;
  if (fleet === undefined)
    return [
      {
        name,
        labels: {},
        entry: undefined,
        removed: false,
        settings,
        store,
        connect: () => connect(undefined),
      },
    ];

  const { members, pins, entries } = await readInventory(parts);
  const removed =
    store === undefined
      ? []
      : (await leftBehind(settings, store, pins, entries)).map((pin) => removedMember(settings, store, pin));
  const all: Member<C, Store | undefined>[] = [...members, ...removed];
  return all as Member<C, S>[];
}
