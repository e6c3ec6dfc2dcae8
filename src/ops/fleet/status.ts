import { messageOf } from "../../base/errors.ts";
import { withClusterNamed } from "../../base/suggested-commands.ts";
import {
  type ClusterHealth,
  fleetStoreOf,
  type Member,
  type Pauses,
  type QueueDepth,
  REFUSALS,
  readHealth,
  readPauses,
} from "../../engine/index.ts";
import type { Labels } from "../../kube/objects.ts";
import type { Operator } from "../operator.ts";
import { readStatus, type Status } from "../status/status.ts";
import { type ClusterError, type EachOptions, forEachCluster, troubleFirst } from "./each.ts";
import { operatorFor } from "./members.ts";
import { isListCurrent, readShared, type Shared } from "./shared.ts";

const READ_TIMEOUT_MS = 30_000;

/** In the order in which they are shown. */
const STATES = [
  "down",
  "refused",
  "unknown",
  "never-reached",
  "stopped",
  "catching-up",
  "up",
  "removed",
] as const;

export type ClusterState = (typeof STATES)[number];

/** Whether the installation is serving a cluster. It is the engine's view, and not this machine's. */
export interface Standing extends Partial<ClusterError> {
  readonly state: ClusterState;
  readonly since?: number;
}

export interface ClusterStatus extends Standing {
  readonly name: string;
  readonly labels: Labels;
  /** What needs attention in a cluster that is being served. */
  readonly problems: readonly string[];
  /** Absent if its records could not be read. */
  readonly status?: Status;
}

export interface SharedShard extends Partial<QueueDepth> {
  readonly name: string;
  readonly error?: string;
}

export interface FleetStatus extends Shared {
  readonly at: number;
  /** Every cluster that has not been removed is being served, and discovery works. */
  readonly ok: boolean;
  readonly pauses: Pauses;
  readonly shards: readonly SharedShard[];
  readonly clusters: readonly ClusterStatus[];
}

export function isServed({ state }: Standing): boolean {
  return state === "up" || state === "catching-up";
}

export function standingOf(
  { removed }: Pick<Member, "removed">,
  health: ClusterHealth | undefined,
  forwarder: Pick<Status["forwarder"], "state" | "reportedAt">,
): Standing {
  if (removed) return { state: "removed" };
  if (health === undefined) return { state: "never-reached" };
  const { state, since, error, code } = health;
  if (state === "down") {
    if (code !== undefined && REFUSALS.includes(code)) return { state: "refused", since, error, code };
    return { state: forwarder.state === "never-run" ? "never-reached" : "down", since, error, code };
  }
  // Health is written only when it changes, so it stays "up" after the last engine has gone.
  if (forwarder.state !== "running") return { state: "stopped", since: forwarder.reportedAt };
  if (state === "up" || state === "catching-up") return { state, since };
  return { state: "unknown", since, error: `A newer version gives its state as ${state}.` };
}

function problemsOf(status: Status): string[] {
  const { watches, shards, budget, handlers } = status;
  const inState = (...states: string[]): number =>
    watches.filter(({ state }) => states.includes(state)).length;
  const counts = {
    "failing watches": inState("retrying", "stalled"),
    "failing objects": status.failures.count,
    "overdue objects": shards.reduce((sum, { overdue }) => sum + overdue, 0),
    "kinds that resync could not list": status.resyncFailedLists?.length ?? 0,
    "objects with no shard": status.unsharded.count,
    "hot loops": status.hotLoops.count,
    warnings: status.warnings?.count ?? 0,
  };
  const budgets = [budget, ...handlers.flatMap((handler) => handler.budget ?? [])];
  return [
    ...Object.entries(counts).flatMap(([what, count]) => (count === 0 ? [] : `${what}: ${count}`)),
    ...(budgets.some(({ spent, limit }) => spent > 0 && spent >= limit)
      ? ["a deletion budget is used up"]
      : []),
    ...(status.configsDifferSince === undefined ? [] : ["replicas have different configs"]),
  ];
}

function rankOf({ state, problems }: ClusterStatus): number {
  return 2 * STATES.indexOf(state) + (problems.length > 0 ? 0 : 1);
}

/** Like `readStatus`, it reads only the store and the queues. `members` may be only some of the fleet's. */
export async function readFleetStatus(
  whole: Operator,
  members: readonly Member[],
  { timeoutMs = READ_TIMEOUT_MS, onProgress }: EachOptions = {},
): Promise<FleetStatus> {
  const { settings, store, clock } = whole;
  // The clusters share the queues, so each is asked once.
  const depths = new Map<string, Promise<QueueDepth>>();
  const depth = (shard: string): Promise<QueueDepth> => {
    const asked = depths.get(shard) ?? whole.queues.depth(shard);
    depths.set(shard, asked);
    return asked;
  };
  const queues = { depth, redrive: whole.queues.redrive.bind(whole.queues) };
  const [shared, pauses, shards, outcomes] = await Promise.all([
    readShared(settings, store, clock.now()),
    readPauses(fleetStoreOf(store)),
    Promise.all(
      settings.shards.map(async ({ name }) => ({
        name,
        ...(await depth(name).catch((error) => ({ error: messageOf(error) }))),
      })),
    ),
    forEachCluster(members, { timeoutMs, onProgress }, (member) =>
      Promise.all([readHealth(member), readStatus({ ...operatorFor(whole, member), queues })]),
    ),
  ]);
  const clusters = outcomes.map(({ member, value, error, code }): ClusterStatus => {
    const { name, labels, removed } = member;
    if (value === undefined)
      return { name, labels, state: removed ? "removed" : "unknown", error, code, problems: [] };
    const [health, status] = withClusterNamed(value, name);
    const standing = standingOf(member, health, status.forwarder);
    return { name, labels, ...standing, problems: isServed(standing) ? problemsOf(status) : [], status };
  });
  return {
    ...shared,
    at: clock.now(),
    ok: isListCurrent(shared) && clusters.every((one) => isServed(one) || one.state === "removed"),
    pauses,
    shards,
    clusters: troubleFirst(clusters, rankOf),
  };
}
