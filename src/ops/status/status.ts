import type { ObjectRef } from "../../../events/request.ts";
import { messageOf } from "../../base/errors.ts";
import type { FailedList, Mode, ObjectSample, QueueDepth, Shard, WatchHealth } from "../../engine/index.ts";
import {
  type Checkpoint,
  configsDifferSince,
  dueAt,
  handlerNamed,
  isAlive,
  isHot,
  isRecentLoop,
  modesOf,
  type Pause,
  pauseOf,
  readBudget,
  readLease,
  readPauses,
  readResyncStatus,
  traitsOf,
} from "../../engine/index.ts";
import { isOverdue, readableCheckpoints } from "../checkpoints.ts";
import { type HotLoop, hotLoopOf } from "../hot-loops.ts";
import { isEnabled, settingsInEffect } from "../in-effect.ts";
import type { Operator } from "../operator.ts";
import { type HookStatus, readHooks } from "../reviews.ts";

const MAX_EXAMPLES = 10;
const NONE: ObjectSample = { count: 0, examples: [] };

interface Counts {
  failing: number;
  /** Blocked by a pause, the deletion budget or a slot. */
  held: number;
  overdue: number;
}

export interface ShardStatus extends Counts, Partial<QueueDepth> {
  readonly name: string;
  readonly selector: string;
  /** Counted once for each handler. */
  readonly objects: number;
  /** Why the depth of its queues is unknown. */
  readonly error?: string;
}

export interface Failure {
  readonly handler: string;
  readonly object: ObjectRef;
  readonly at: number;
  readonly message: string;
  readonly attempts: number;
  readonly nextAttemptAt?: number;
}

/** A warning that a handler's last reconcile of an object asked to have shown. */
export interface StatusWarning {
  readonly handler: string;
  readonly object: ObjectRef;
  readonly message: string;
}

export interface BudgetStatus {
  readonly limit: number;
  readonly spent: number;
  readonly nextFreeAt?: number;
}

export interface HandlerStatus {
  readonly name: string;
  /** Absent if the config has the handler and the engine does not. */
  readonly mode?: Mode;
  readonly paused?: Pause;
  /** Its own, from `limits.handlers`. */
  readonly budget?: BudgetStatus;
  readonly concurrency?: number;
}

/** Times are epoch milliseconds. */
export interface Status {
  readonly cluster: string;
  readonly at: number;
  readonly forwarder: {
    readonly state: "running" | "stopped" | "never-run";
    readonly reportedAt?: number;
    readonly unsent: number;
    readonly watchSelector?: string;
  };
  /** Present if live replicas have had different configs for longer than a rolling update takes. */
  readonly configsDifferSince?: number;
  readonly resyncedAt?: number;
  /** Absent when there are none. */
  readonly resyncFailedLists?: readonly FailedList[];
  readonly budget: BudgetStatus;
  readonly handlers: readonly HandlerStatus[];
  /** Absent when there are none. */
  readonly hooks?: readonly HookStatus[];
  readonly shards: readonly ShardStatus[];
  readonly watches: readonly WatchHealth[];
  readonly unsharded: ObjectSample;
  readonly overlapping: ObjectSample;
  readonly failures: { readonly count: number; readonly examples: readonly Failure[] };
  /** Absent when there are none. */
  readonly warnings?: { readonly count: number; readonly examples: readonly StatusWarning[] };
  /** Objects that are being slowed. */
  readonly hotLoops: { readonly count: number; readonly examples: readonly HotLoop[] };
}

function failureOf(checkpoint: Checkpoint): Failure[] {
  const { handler, object, error, attempts } = checkpoint;
  const nextAttemptAt = checkpoint.claim === undefined ? dueAt(checkpoint) : undefined;
  return error === undefined ? [] : [{ handler, object, ...error, attempts, nextAttemptAt }];
}

function warningsOf({ handler, last }: Checkpoint): StatusWarning[] {
  return (last?.entries ?? []).flatMap(({ inStatus, object, reason }) =>
    inStatus ? [{ handler, object, message: reason }] : [],
  );
}

async function scan(operator: Operator, handlers: readonly string[]) {
  const now = operator.clock.now();
  const byShard = new Map<string | null, Counts>();
  const failures: Failure[] = [];
  const looping: Checkpoint[] = [];
  const warnings: StatusWarning[] = [];
  for (const handler of handlers) {
    for await (const checkpoint of readableCheckpoints(operator, handler)) {
      const counts = byShard.get(checkpoint.shard) ?? { failing: 0, held: 0, overdue: 0 };
      byShard.set(checkpoint.shard, counts);
      if (checkpoint.error !== undefined) counts.failing++;
      if (checkpoint.last && traitsOf(checkpoint.last.outcome).next === "blocked") counts.held++;
      if (isOverdue(checkpoint, now)) counts.overdue++;
      if (isRecentLoop(checkpoint.loop, now)) looping.push(checkpoint);
      failures.push(...failureOf(checkpoint));
      warnings.push(...warningsOf(checkpoint));
    }
  }
  return { byShard, failures, looping, warnings };
}

async function ownLimits(
  { settings, store, clock }: Operator,
  name: string,
): Promise<Pick<HandlerStatus, "budget" | "concurrency">> {
  const { deletesPerHour: limit, concurrency } = handlerNamed(settings, name) ?? {};
  const budget =
    limit === undefined ? undefined : { limit, ...(await readBudget(store, clock.now(), { handler: name })) };
  return { budget, concurrency };
}

/** Reads only the store and the queues, so it works whatever the state of the cluster or the engine. */
export async function readStatus(operator: Operator): Promise<Status> {
  const { store, queues, clock } = operator;
  const [lease, pauses, budget, resync, differSince] = await Promise.all([
    readLease(store),
    readPauses(store),
    readBudget(store, clock.now()),
    readResyncStatus(store),
    configsDifferSince(operator),
  ]);
  const settings = settingsInEffect(operator.settings, lease);
  const report = lease?.report;
  // The engine may run handlers that this copy of the config does not have, and the reverse.
  const modes = new Map<string, Mode | undefined>(Object.entries(report?.modes ?? {}));
  for (const [name, mode] of Object.entries(modesOf(settings))) {
    modes.set(name, lease === undefined || isEnabled(lease, name) ? mode : undefined);
  }
  const { byShard, failures, looping, warnings } = await scan(operator, [...modes.keys()]);
  const hot = looping.filter(({ loop }) => isHot(loop, clock.now()));

  const objects = new Map(Object.entries(report?.objectsByShard ?? {}));
  const shards = new Map<string, Pick<Shard, "selectorText">>(settings.shards.map((one) => [one.name, one]));
  for (const name of objects.keys()) {
    if (!shards.has(name)) shards.set(name, { selectorText: "(not in this config)" });
  }
  const shardStatuses = [...shards].map(async ([name, { selectorText }]) => ({
    name,
    selector: selectorText,
    objects: objects.get(name) ?? 0,
    ...(byShard.get(name) ?? { failing: 0, held: 0, overdue: 0 }),
    ...(await queues.depth(name).catch((error) => ({ error: messageOf(error) }))),
  }));

  return {
    cluster: settings.clusterName,
    at: clock.now(),
    forwarder: {
      state: lease === undefined ? "never-run" : isAlive(lease, clock.now()) ? "running" : "stopped",
      reportedAt: report?.at,
      unsent: report?.unsent ?? 0,
      watchSelector: report?.watchSelector,
    },
    configsDifferSince: differSince,
    resyncedAt: resync.at,
    resyncFailedLists: resync.failedLists,
    budget: { limit: settings.deletesPerHour, ...budget },
    handlers: await Promise.all(
      [...modes].map(async ([name, mode]) => ({
        name,
        mode,
        paused: pauseOf(pauses, name),
        ...(await ownLimits(operator, name)),
      })),
    ),
    hooks: await readHooks(operator),
    shards: await Promise.all(shardStatuses),
    watches: report?.watches ?? [],
    unsharded: report?.unsharded ?? NONE,
    overlapping: report?.overlapping ?? NONE,
    failures: { count: failures.length, examples: failures.slice(0, MAX_EXAMPLES) },
    ...(warnings.length > 0 && {
      warnings: { count: warnings.length, examples: warnings.slice(0, MAX_EXAMPLES) },
    }),
    hotLoops: {
      count: hot.length,
      examples: hot.slice(0, MAX_EXAMPLES).map((one) => hotLoopOf(one, looping)),
    },
  };
}
