// What belongs to no one cluster: the fleet's deletion budget and its discovery.
import { messageOf } from "../../base/errors.ts";
import {
  type Discover,
  type Discovered,
  fleetStoreOf,
  readBudget,
  readDiscovered,
  type Settings,
  type Store,
} from "../../engine/index.ts";
import type { BudgetStatus } from "../status/status.ts";

const DISCOVERY_TIMEOUT_MS = 60_000;

export interface DiscoveryStatus {
  readonly state: "ok" | "failing" | "never-run";
  /** In the last good list. */
  readonly found: number;
  readonly since?: number;
  readonly error?: string;
}

export interface Shared {
  /** The installation's name. */
  readonly fleet: string;
  readonly budget: BudgetStatus;
  /** Absent without `discovery` in the config. */
  readonly discovery?: DiscoveryStatus;
}

/** Before any engine has stored a list, this machine looks, and stores nothing. Otherwise undefined. */
export async function discoverIfUnknown(
  store: Store | undefined,
  discover: Discover | undefined,
): Promise<Discovered | undefined> {
  if (discover === undefined || (store && (await readDiscovered(store))) !== undefined) return undefined;
  const { clusters, error } = await discover([], AbortSignal.timeout(DISCOVERY_TIMEOUT_MS)).catch(
    (failure: unknown) => ({
      clusters: [],
      error: messageOf(failure),
    }),
  );
  return { clusters: [...clusters], failure: error === undefined ? undefined : { since: Date.now(), error } };
}

async function readDiscovery(
  store: Store | undefined,
  fromHere: Discovered | undefined,
): Promise<DiscoveryStatus> {
  const discovered = fromHere ?? (store && (await readDiscovered(store)));
  if (discovered === undefined) return { state: "never-run", found: 0 };
  const { clusters, failure } = discovered;
  return {
    state: failure ? "failing" : "ok",
    found: clusters.length,
    since: failure?.since,
    error: failure?.error,
  };
}

/** From the installation's settings and its whole store. */
export async function readShared(
  { clusterName, fleet }: Settings,
  store: Store | undefined,
  now: number,
  fromHere?: Discovered,
): Promise<Shared> {
  const [use, discovery] = await Promise.all([
    store === undefined ? { spent: 0 } : readBudget(fleetStoreOf(store), now),
    fleet?.discovers ? readDiscovery(store, fromHere) : undefined,
  ]);
  return { fleet: clusterName, budget: { limit: fleet?.deletesPerHour ?? 0, ...use }, discovery };
}

/** If not, the fleet may have clusters that no command knows of. */
export function isListCurrent({ discovery }: Shared): boolean {
  return discovery === undefined || discovery.state === "ok";
}

export function describeDiscovery({ state, found, error }: DiscoveryStatus): string {
  if (state === "never-run") return "has not run yet, so only the listed clusters are known";
  if (state === "ok") return `found ${found}`;
  return `is failing${found === 0 ? "" : `, so its last list of ${found} is kept`}: ${error}`;
}
