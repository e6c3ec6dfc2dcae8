import pMap from "p-map";
import type { ObjectRef } from "../../events/request.ts";
import type { Kind } from "../api/kind.ts";
import { isPausedObject } from "../api/pause.ts";
import { messageOf } from "../base/errors.ts";
import { listPages } from "../kube/cluster.ts";
import { type KubeObject, resourceName } from "../kube/objects.ts";
import { limitedCalls } from "./calls.ts";
import { type Deadline, withDeadline } from "./deadline.ts";
import { type Decision, decide, type Question } from "./decide/decide.ts";
import type { Purpose } from "./decide/lifecycle.ts";
import { SharedReads } from "./decide/shared-reads.ts";
import type { Engine } from "./engine.ts";
import { classifyError, describeFailure } from "./errors.ts";
import { type Ownership, ownershipOf } from "./ownership.ts";
import { RateLimit, Turns } from "./rate-limit.ts";
import { readCheckpoint } from "./records/checkpoint.ts";
import { checkCluster } from "./records/identity.ts";
import { pauseOf, readPauses } from "./records/pause.ts";
import { hasSlot, slotsOf, slotsSeenBy } from "./records/slots.ts";
import { reservationsFor } from "./reservations/reservations.ts";
import { ownSources, refTo } from "./routing.ts";
import type { ActiveHandler, Mode } from "./settings.ts";
import type { Store } from "./store.ts";
import { memoryOf } from "./worker/reconcile.ts";

const CONCURRENCY = 16;

/** With a store, a plan knows of running timers, slots and pauses. It only reads it. */
export type Planner = Pick<Engine, "settings" | "cluster" | "clock"> & { readonly store?: Store };

export interface ObjectPlan {
  readonly handler: string;
  readonly mode: Mode;
  readonly object: ObjectRef;
  /** Undefined when no shard matches. Nothing is then decided, except for a release. */
  readonly shard: string | undefined;
  /** The shards that match, if several do. */
  readonly overlapping: readonly string[];
  /** By its annotation, or by `shardloop pause`. */
  readonly paused: boolean;
  readonly decision?: Decision;
  readonly error?: string;
}

/** A kind that could not be listed. A `missing` one is not installed, which is no failure. */
export interface SkippedKind {
  readonly handler: string;
  readonly resource: string;
  readonly missing: boolean;
  readonly error: string;
}

export interface Plan {
  readonly objects: ObjectPlan[];
  readonly skipped: SkippedKind[];
}

export interface PlanOptions {
  readonly handler?: string;
  /** Default: reconcile. */
  readonly purpose?: Purpose;
  readonly onObject?: (plan: ObjectPlan) => void;
}

export interface Subject {
  readonly handler: ActiveHandler;
  readonly kind: Kind;
  readonly object: KubeObject;
}

/** What a worker would decide for one object, with no claim. */
export async function decideUnclaimed(
  { settings, clock, store }: Planner,
  { handler, kind, object }: Subject,
  how: Pick<Question, "calls" | "shared" | "requestedAt" | "purpose" | "dryRun"> & { deadline: Deadline },
): Promise<Decision> {
  const { name } = handler.definition;
  const ref = refTo(kind, object.metadata);
  const memory = memoryOf(store && (await readCheckpoint(store, name, ref)), object.metadata.uid);
  const { deadline, ...rest } = how;
  return decide({
    ...rest,
    settings,
    handler,
    kind,
    object,
    state: memory.state,
    children: memory.children,
    slots: slotsSeenBy(ref, await slotsOf(store, handler)),
    now: clock.now(),
    parts: undefined,
    signal: deadline.signal,
    reservations: reservationsFor({
      store,
      clock,
      handler: name,
      signal: deadline.signal,
      dryRun: how.dryRun,
    }),
  });
}

/** What every handler would do in apply mode. It writes nothing, to the cluster or the store. */
export async function plan(planner: Planner, options: PlanOptions = {}): Promise<Plan> {
  const { settings, cluster, clock, store } = planner;
  const { purpose = "reconcile" } = options;
  if (store !== undefined) await checkCluster({ store, cluster });
  const pauses = store === undefined ? {} : await readPauses(store);
  const rateLimit = new RateLimit(clock, settings.requestsPerSecond);
  const how = { shared: new SharedReads(planner), requestedAt: clock.now() - 1, dryRun: true };

  async function planObject(
    subject: Subject,
    { shard, overlapping, awaitsDeletion }: Ownership & { ours: true },
  ): Promise<ObjectPlan> {
    const { handler, kind, object } = subject;
    const facts = {
      handler: handler.definition.name,
      mode: handler.mode,
      object: refTo(kind, object.metadata),
      shard,
      overlapping,
      paused: isPausedObject(object) || pauseOf(pauses, handler.definition.name) !== undefined,
    };
    if (facts.shard === undefined && purpose === "reconcile") return facts;
    const turns = new Turns(rateLimit);
    await turns.prepay();
    const planned = await withDeadline(clock, clock.now() + settings.reconcileTimeoutMs, (deadline) =>
      decideUnclaimed(planner, subject, {
        calls: limitedCalls(cluster, turns, deadline),
        deadline,
        ...how,
        purpose: awaitsDeletion ? "keep" : purpose,
      }),
    ).then(
      (decision) => ({ ...facts, decision }),
      (error: unknown) => ({ ...facts, error: describeFailure(error) }),
    );
    turns.close();
    return planned;
  }

  const result: Plan = { objects: [], skipped: [] };
  const handlers = settings.handlers.filter(
    ({ definition }) => (options.handler ?? definition.name) === definition.name,
  );
  for (const { handler, kind, namespace } of handlers.flatMap((active) => ownSources(settings, active))) {
    try {
      for await (const { items } of listPages(cluster, kind, {
        namespace,
        labelSelector: settings.watchSelector?.text,
      })) {
        const slots = await slotsOf(store, handler);
        const planOwn = async (object: KubeObject): Promise<ObjectPlan[]> => {
          const ref = refTo(kind, object.metadata);
          // A release asks about every object, since any of them may have something of ours.
          const candidate = { ref, object, hasSlot: purpose === "release" || hasSlot(ref, slots) };
          const ownership = ownershipOf(settings, handler, candidate);
          if (!ownership.ours) return [];
          const planned = await planObject({ handler, kind, object }, ownership);
          options.onObject?.(planned);
          return [planned];
        };
        result.objects.push(...(await pMap(items, planOwn, { concurrency: CONCURRENCY })).flat());
      }
    } catch (error) {
      const missing = classifyError(error).is === "kind-not-served";
      result.skipped.push({
        handler: handler.definition.name,
        resource: resourceName(kind),
        missing,
        error: messageOf(error),
      });
    }
  }
  return result;
}
