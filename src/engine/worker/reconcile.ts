import type { Kind } from "../../api/kind.ts";
import { isPausedObject, PAUSE_ANNOTATION } from "../../api/pause.ts";
import { fingerprint } from "../../base/fingerprint.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { type ClusterCalls, limitedCalls } from "../calls.ts";
import { type Deadline, withDeadline } from "../deadline.ts";
import type { CheckedAction } from "../decide/actions.ts";
import { type Decision, decide } from "../decide/decide.ts";
import type { SharedReads } from "../decide/shared-reads.ts";
import { type Address, type Engine, newRequest } from "../engine.ts";
import { type Block, BlockedError, classifyError, DeadlineError, describeFailure } from "../errors.ts";
import { type Outcome, traitsOf } from "../outcomes.ts";
import { ownershipOf } from "../ownership.ts";
import type { Turns } from "../rate-limit.ts";
import type { Checkpoint, Loop } from "../records/checkpoint.ts";
import { PAUSED_BY_ANNOTATION } from "../records/pause.ts";
import { hasSlot, isInPool, type SlotPool, slotsSeenBy } from "../records/slots.ts";
import type { SummaryLine } from "../records/summary.ts";
import { reservationsFor } from "../reservations/reservations.ts";
import { reachableShard } from "../routing.ts";
import type { ActiveHandler } from "../settings.ts";
import { errorTypeOf, type Trace, traced } from "../trace.ts";
import { warnOnce } from "../warn-once.ts";
import type { Controls } from "./controls.ts";
import { finishDeletions, requireBudget } from "./deleting.ts";
import { recordEvent } from "./events.ts";
import { afterRound } from "./hot-loop.ts";
import { logFieldsOf } from "./log-fields.ts";
import { Slot } from "./slot.ts";
import { actionLine, clip, linesOf, MAX_LINES } from "./summary.ts";
import { type Made, readAgainOnConflict, Writer, withWarnings } from "./writer.ts";
import type { WriterInputs } from "./writer-inputs.ts";

// A restarting API server can deny a kind for a moment, and that must not cost objects their state.
const ATTEMPTS_BEFORE_KIND_IS_GONE = 9;
/** Keeps the checkpoint within one stored value. Further respelt children are applied again each time. */
const MAX_REMEMBERED_CHILDREN = 600;

const ANNOTATED: Block = {
  outcome: "paused",
  code: PAUSED_BY_ANNOTATION,
  message: `It has the annotation ${PAUSE_ANNOTATION}. Remove that to resume.`,
};

/** What a checkpoint remembers of one incarnation of its object. */
export type Memory = Pick<Checkpoint, "uid" | "state" | "observedState" | "announced" | "children">;

interface Ending {
  readonly outcome: Outcome;
  readonly message?: string;
  readonly code?: string;
  readonly movedTo?: string;
  /** When whatever blocked it may have passed. */
  readonly retryAt?: number;
  readonly timedOut?: boolean;
  readonly errorType?: string;
  /** A first look stopped here, since the next step is a write. */
  readonly needsClaim?: boolean;
}

class ClaimNeeded extends Error {}

export interface ReconcileResult extends Ending {
  readonly memory: Memory;
  readonly entries: SummaryLine[];
  readonly made: readonly CheckedAction[];
  readonly decision?: Decision;
  readonly loop: Loop | undefined;
  /** How long the object must be left alone, even if it changes: for a hot loop, or as the server asked. */
  readonly waitMs: number;
}

export interface ReconcileInputs {
  readonly engine: Engine;
  readonly controls: Controls;
  readonly turns: Turns;
  readonly shared: SharedReads;
  readonly handler: ActiveHandler;
  readonly kind: Kind;
  readonly address: Address;
  readonly trace?: Trace;
  /** As claimed. */
  readonly checkpoint: Checkpoint;
  /** There is no claim, so it stops before any write, to the cluster or to the store. */
  readonly isFirstLook?: boolean;
  /** A read that began while the claim was being stored. Undefined if it found nothing, or is worth repeating. */
  readonly earlyRead?: Promise<KubeObject | undefined>;
}

export function memoryOf(checkpoint: Memory | undefined, uid: string | undefined): Memory {
  const { state, observedState, announced, children } =
    checkpoint?.uid === uid ? (checkpoint ?? {}) : ({} as Memory);
  return { uid, state, observedState, announced, children };
}

/** One reconcile: read, decide, write, and start again from the read on a conflict. */
export class Reconcile {
  readonly #inputs: ReconcileInputs;
  readonly #made: Made[] = [];
  readonly #slot: Slot;
  #memory: Memory;
  #calls: ClusterCalls | undefined;
  #object: KubeObject | undefined;
  #decision: Decision | undefined;
  #retryAfterMs = 0;
  /** It is ours only for its slot. The forwarder knows nothing of slots, and so requests none of its changes. */
  #isUnwatched = false;
  #earlyRead: ReconcileInputs["earlyRead"];

  constructor(inputs: ReconcileInputs) {
    const { engine, handler, address } = inputs;
    this.#inputs = inputs;
    this.#earlyRead = inputs.earlyRead;
    this.#slot = new Slot(engine, handler, address, (waiters) =>
      engine.bus.publish(
        waiters.map((waiter) =>
          newRequest(engine, { ...waiter, shard: reachableShard(engine.settings, waiter.shard) }, "slot"),
        ),
      ),
    );
    this.#memory = memoryOf(inputs.checkpoint, inputs.checkpoint.uid);
  }

  /** Never rejects, and makes no write after `until`. */
  async run(until: number): Promise<ReconcileResult> {
    const { clock } = this.#inputs.engine;
    const startedAt = clock.now();
    const ending = await withDeadline(clock, until, (deadline) => this.#reconcile(deadline)).catch(
      (error: unknown) => this.#endingBy(error),
    );
    const made = this.#made.map(({ action }) => action);
    const decision = withWarnings(this.#decision, this.#made);
    const entries = [
      ...made.map((action) => ({ ...actionLine(action), done: true })),
      ...linesOf(decision, made),
    ];
    const { loop, waitMs } = this.#loopAfter(ending, startedAt);
    const askedMs = traitsOf(ending.outcome).failed
      ? Math.max(this.#retryAfterMs, this.#calls?.retryAfterMs ?? 0)
      : 0;
    return {
      ...ending,
      message: ending.message && clip(ending.message),
      memory: this.#memory,
      entries: entries.slice(0, MAX_LINES),
      made,
      decision,
      loop,
      waitMs: Math.max(waitMs, askedMs),
    };
  }

  #loopAfter({ outcome }: Ending, startedAt: number): ReturnType<typeof afterRound> {
    const { engine, address, checkpoint } = this.#inputs;
    const object = this.#object;
    if (object === undefined || engine.settings.allowHotLoops) return { loop: undefined, waitMs: 0 };
    const { state, requeue } = this.#decision ?? {};
    const requeueAfterMs = traitsOf(outcome).next === "requeue" ? requeue?.afterMs : undefined;
    return afterRound({
      handler: address.handler,
      checkpoint,
      object,
      made: this.#made,
      state,
      requeueAfterMs,
      startedAt,
      now: engine.clock.now(),
    });
  }

  #endingBy(error: unknown): Ending {
    if (error instanceof ClaimNeeded) return { outcome: "settled", needsClaim: true };
    const { engine, turns, address, checkpoint } = this.#inputs;
    const { is, retryAfterMs = 0 } = classifyError(error);
    this.#retryAfterMs = retryAfterMs;
    if (error instanceof BlockedError) {
      const { outcome, code, message, retryAt } = error.block;
      return { outcome, code, message, retryAt };
    }
    if (is === "unexpected" && error instanceof Error)
      engine.log.debug({ ...logFieldsOf(address, checkpoint), stack: error.stack }, "reconcile threw");
    const throttled = is === "timeout" && turns.isThrottled;
    const remedy = "Its calls waited for limits.requestsPerSecond. Raise that";
    const message = describeFailure(
      throttled ? new DeadlineError(engine.settings.reconcileTimeoutMs, remedy) : error,
    );
    const outcome = is === "terminal" && !this.#isUnwatched ? "terminal" : "failed";
    return { outcome, message, timedOut: is === "timeout", errorType: errorTypeOf(error) };
  }

  #requireClaim(): void {
    if (this.#inputs.isFirstLook) throw new ClaimNeeded();
  }

  async #reconcile(deadline: Deadline): Promise<Ending> {
    const { engine, turns, controls, address } = this.#inputs;
    const limited = limitedCalls(engine.cluster, turns, deadline, () =>
      controls.requireUnpaused(address.handler, deadline.signal),
    );
    const calls = traced(limited, this.#inputs.trace);
    this.#calls = calls;
    await controls.requireOwnCluster();
    return readAgainOnConflict(() => {
      this.#decision = undefined;
      return this.#attempt(calls, deadline);
    });
  }

  async #read(calls: ClusterCalls): Promise<KubeObject | undefined> {
    const { kind, address, checkpoint } = this.#inputs;
    const early = this.#earlyRead;
    this.#earlyRead = undefined;
    try {
      return (await early) ?? (await calls.get(kind, address.object));
    } catch (error) {
      if (
        classifyError(error).is === "kind-not-served" &&
        checkpoint.attempts >= ATTEMPTS_BEFORE_KIND_IS_GONE
      )
        return undefined;
      throw error;
    }
  }

  async #attempt(calls: ClusterCalls, deadline: Deadline): Promise<Ending> {
    const { engine, controls, shared, handler, kind, address, checkpoint } = this.#inputs;
    const { settings, clock } = engine;
    const ref = address.object;
    const [object, pool, pause] = await Promise.all([
      this.#read(calls),
      this.#slot.readPool(),
      controls.pauseOf(address.handler),
    ]);
    const ownership = object && ownershipOf(settings, handler, { ref, object, hasSlot: hasSlot(ref, pool) });
    if (object === undefined || ownership?.shard === undefined) {
      await this.#leavePool(pool, deadline);
      const message = "No shard matches its labels. Relabel it, or add a catch-all shard.";
      return ownership?.ours ? { outcome: "unsharded", message } : { outcome: "gone" };
    }
    const { shard } = ownership;
    if (shard !== address.shard)
      return { outcome: "moved", movedTo: shard, message: `It belongs to the shard ${shard}.` };

    this.#object = object;
    this.#isUnwatched =
      ownership.leftOut === true &&
      ownershipOf(settings, handler, { ref, object, hasSlot: false }).shard === undefined;
    const recreated = object.metadata.uid !== checkpoint.uid;
    if (object.metadata.uid !== this.#memory.uid) this.#memory = memoryOf(undefined, object.metadata.uid);
    const observing = handler.mode === "observe";
    const paused = isPausedObject(object) ? ANNOTATED : pause;
    const dryRun = observing || paused !== undefined;
    const decision = await decide({
      calls,
      settings,
      handler,
      kind,
      object,
      slots: slotsSeenBy(ref, pool),
      shared,
      requestedAt: checkpoint.taken?.until ?? clock.now(),
      purpose: ownership.awaitsDeletion ? "keep" : "reconcile",
      state: observing ? this.#memory.observedState : this.#memory.state,
      children: this.#memory.children,
      now: clock.now(),
      // Parts build on an earlier reconcile, which a new object has not had.
      parts: recreated ? undefined : checkpoint.taken?.parts,
      figures: recreated ? undefined : checkpoint.taken?.evidence,
      signal: deadline.signal,
      dryRun,
      reservations: reservationsFor({
        store: engine.store,
        clock,
        handler: address.handler,
        signal: deadline.signal,
        dryRun,
        beforeWrite: () => this.#requireClaim(),
      }),
      onMistake: (message, fields) => warnOnce(engine.log, handler, message, fields),
      beforeConfirming: (unconfirmed) => this.#holdIfOverBudget(unconfirmed),
    });
    this.#decision = decision;

    if (observing) this.#memory = { ...this.#memory, observedState: decision.state };
    else if (paused !== undefined) return paused;
    else await this.#carryOut(decision, { engine, calls, handler, owner: object }, pool, deadline);
    if (decision.failure !== undefined) return { outcome: "failed", message: decision.failure };
    if (observing) return { outcome: "observed", message: decision.blocked?.message };
    return { outcome: this.#made.length > 0 ? "applied" : "settled" };
  }

  /** Whether the last reconcile may have stopped between charging a deletion and confirming it. */
  get #mayHaveBegunDeleting(): boolean {
    const { attempts, last } = this.#inputs.checkpoint;
    return attempts > 1 || last?.outcome === "paused";
  }

  /** A deletion that the budget would hold is not worth a current list. */
  async #holdIfOverBudget(unconfirmed: Decision): Promise<void> {
    this.#requireClaim();
    if (unconfirmed.actions[0]?.verb !== "delete" || this.#mayHaveBegunDeleting) return;
    this.#decision = unconfirmed;
    await requireBudget(this.#inputs);
    this.#decision = undefined;
  }

  async #carryOut(
    decision: Decision,
    inputs: WriterInputs,
    pool: SlotPool | undefined,
    deadline: Deadline,
  ): Promise<void> {
    if (decision.actions.length > 0 || decision.slot) this.#requireClaim();
    if (this.#mayHaveBegunDeleting) await finishDeletions(inputs);
    deadline.check();
    const writer = new Writer(inputs, this.#made);
    try {
      await writer.carryOut(decision, this.#slot);
    } finally {
      // Also when the list ended early, or the children before that point would be applied again each time.
      const children = Object.entries({ ...this.#memory.children, ...writer.children })
        .flatMap(([id, spelling]) =>
          spelling !== undefined && decision.childIds.has(id) ? [[id, spelling] as const] : [],
        )
        .slice(0, MAX_REMEMBERED_CHILDREN);
      this.#memory = {
        ...this.#memory,
        children: children.length > 0 ? Object.fromEntries(children) : undefined,
      };
    }
    this.#memory = { ...this.#memory, state: decision.state, observedState: undefined };
    await this.#announce(decision, inputs);
    if (!decision.slot) await this.#leavePool(pool, deadline);
  }

  async #announce({ notes }: Decision, inputs: WriterInputs): Promise<void> {
    const announced: string[] = [];
    for (const { type, ref, reason, event } of notes) {
      if (event === undefined) continue;
      const id = fingerprint([type, ref, reason]);
      if (!this.#memory.announced?.includes(id)) {
        this.#requireClaim();
        await recordEvent(inputs, event);
      }
      announced.push(id);
    }
    this.#memory = { ...this.#memory, announced: announced.length > 0 ? announced : undefined };
  }

  async #leavePool(pool: SlotPool | undefined, deadline: Deadline): Promise<void> {
    if (pool === undefined || !isInPool(this.#inputs.address.object, pool)) return;
    this.#requireClaim();
    deadline.check();
    await this.#slot.leave();
  }
}
