import pMap from "p-map";
import { describeObject, mergeKey, mergeRequests, objectId } from "../../../events/request.ts";
import { atMost, backoff, momentOf, sleep } from "../../base/clock.ts";
import { messageOf } from "../../base/errors.ts";
import type { Delivery, DeliveryOutcome } from "../bus.ts";
import { limitedCalls } from "../calls.ts";
import { handlerConfigs } from "../config-fingerprint.ts";
import { withDeadline } from "../deadline.ts";
import { SharedReads } from "../decide/shared-reads.ts";
import { type Engine, newRequest, wakeWhenDue } from "../engine.ts";
import { classifyError } from "../errors.ts";
import { RateLimit, Turns } from "../rate-limit.ts";
import { type Checkpoint, checkpointKey, isAtRest, readCheckpoint } from "../records/checkpoint.ts";
import { type Revised, type Updated, updateRecord } from "../records/record.ts";
import { handlerNamed, ownKindOf } from "../routing.ts";
import { answerSmoke, SMOKE_HANDLER } from "../smoke.ts";
import { traced } from "../trace.ts";
import { CLAIM_MARGIN_MS, type Claimant, receive } from "./claims.ts";
import { Controls } from "./controls.ts";
import { changesNothing, failureOf, SHARE_OF_TIMEOUT } from "./first-look.ts";
import { Hangs } from "./hangs.ts";
import { logFieldsOf } from "./log-fields.ts";
import { memoryOf, Reconcile, type ReconcileInputs, type ReconcileResult } from "./reconcile.ts";
import { reportReconcile } from "./report.ts";
import { MAX_HOPS, settle } from "./settle.ts";

/** How often a worker goes again for what arrived meanwhile, before it lets other objects have a turn. */
const MAX_RECONCILES = 3;
/** Kept back from a batch's deadline, for ending claims. */
const WRAP_UP_MS = 2000;
/** For each handler with no limit of its own, since a batch can hold hundreds of resync's requests. */
const RESYNCS_AT_ONCE = 10;
const INSIST_TRIES = 8;
const INSIST_BACKOFF = { firstMs: 50, maxMs: 2000 };

export interface BatchOptions {
  /** Epoch milliseconds by which the batch must be finished. */
  readonly deadline?: number;
  /** Once it aborts, deliveries that wait for the rate limit are left unstarted. */
  readonly signal?: AbortSignal;
}

type Job = Omit<ReconcileInputs, "checkpoint"> & {
  readonly claimant: Claimant;
  readonly hops: number /** On the monotonic clock. */;
  readonly claimedFrom: number;
  /** How the first look failed. It stands for the first reconcile. */
  readonly failure?: ReconcileResult;
};

/** Reconciles one shard's requests. Correctness depends on nothing that it keeps between batches. */
export class Worker {
  readonly #engine: Engine;
  readonly #shard: string;
  readonly #controls: Controls;
  readonly #rateLimit: RateLimit;
  readonly #shared: SharedReads;
  readonly #hangs: Hangs;
  readonly #configs: ReadonlyMap<string, string>;
  #suspects: Promise<unknown> = Promise.resolve();

  constructor(engine: Engine, shard: string) {
    this.#engine = engine;
    this.#shard = shard;
    this.#configs = handlerConfigs(engine.settings);
    this.#controls = new Controls(engine);
    this.#hangs = new Hangs(engine.clock, engine.settings.reconcileTimeoutMs);
    this.#shared = new SharedReads(engine);
    this.#rateLimit = new RateLimit(engine.clock, engine.settings.requestsPerSecond);
  }

  /**
   * Merges the deliveries by object and runs them concurrently, changes first; then, one by one, any object whose
   * last worker crashed. Never rejects. The outcomes line up with the deliveries.
   */
  async handleBatch(deliveries: readonly Delivery[], options: BatchOptions = {}): Promise<DeliveryOutcome[]> {
    const keyOf = ({ request }: Delivery): string => `${request.cluster} ${mergeKey(request)}`;
    const merged = new Map<string, Delivery>();
    for (const delivery of deliveries) {
      const earlier = merged.get(keyOf(delivery));
      const request = earlier ? mergeRequests(earlier.request, delivery.request) : delivery.request;
      merged.set(keyOf(delivery), {
        request,
        redelivered: delivery.redelivered || (earlier?.redelivered ?? false),
      });
    }

    const outcomes = new Map<string, DeliveryOutcome | "isolate">();
    await Promise.all(
      [...new Set(deliveries.map(({ request }) => request.handler))].map((name) => {
        const own = [...merged].filter(([, { request }]) => request.handler === name);
        const changes = own.filter(([, { request }]) => request.cause !== "resync");
        const limit = handlerNamed(this.#engine.settings, name)?.concurrency;
        return pMap(
          new Set([...changes, ...own]),
          async ([key, delivery]) => outcomes.set(key, await this.#handle(delivery, options, false)),
          { concurrency: limit ?? changes.length + RESYNCS_AT_ONCE },
        );
      }),
    );
    for (const [key, delivery] of merged) {
      if (outcomes.get(key) !== "isolate") continue;
      const turn = this.#suspects.then(() => this.#handle(delivery, options, true));
      this.#suspects = turn;
      outcomes.set(key, await turn);
    }
    return deliveries.map((delivery) => {
      const outcome = outcomes.get(keyOf(delivery));
      return outcome === undefined || outcome === "isolate" ? "retry" : outcome;
    });
  }

  /** The time that a reconcile starting now may take, or undefined if that is too little to be fair. */
  #timeFor(deadline: number | undefined): number | undefined {
    const { clock, settings } = this.#engine;
    const left = (deadline ?? Number.POSITIVE_INFINITY) - WRAP_UP_MS - clock.now();
    return left < settings.reconcileTimeoutMs / 2 ? undefined : Math.min(left, settings.reconcileTimeoutMs);
  }

  async #handle(
    delivery: Delivery,
    options: BatchOptions,
    alone: boolean,
  ): Promise<DeliveryOutcome | "isolate"> {
    const engine = this.#engine;
    const { settings, clock, log } = engine;
    const { request } = delivery;
    if (request.handler === SMOKE_HANDLER) return answerSmoke(engine, request, this.#shard);
    const fields = { handler: request.handler, object: describeObject(request.object), shard: this.#shard };
    if (request.cluster !== settings.clusterName) {
      // Configs differ while an installation becomes a fleet, whose resync then finds the object.
      if (request.fleet === settings.clusterName && settings.fleet === undefined) return "done";
      log.error({ ...fields, cluster: request.cluster }, "a request for another cluster reached this shard");
      return "rejected";
    }
    const handler = handlerNamed(settings, request.handler);
    const kind = handler && ownKindOf(handler, request.object);
    if (handler === undefined || kind === undefined) {
      // Configs differ during a deploy. If the handler is being added, resync finds its objects.
      log.info(fields, "dropped a request that no enabled handler takes");
      return "done";
    }
    const config = this.#configs.get(request.handler);
    // Resync asks again, until the workers have its config or it has theirs.
    if ((request.config ?? config) !== config) return "done";
    const { deadline } = options;
    const turns = new Turns(this.#rateLimit);
    try {
      await this.#waitForTurn(turns, options);
      const address = { handler: request.handler, object: request.object, shard: this.#shard };
      const inputs = {
        engine,
        controls: this.#controls,
        turns,
        shared: this.#shared,
        handler,
        kind,
        address,
        trace: engine.observer.trace?.(),
      };
      const looksFirst = handler.definition.sideEffects === false;
      // A look that crashed its process left no trace but the redelivery.
      const mayLook =
        looksFirst && request.cause === "resync" && !request.config && !delivery.redelivered && !alone;
      const looked = mayLook ? await this.#lookFirst(inputs, request, options) : undefined;
      if (looked === "unchanged") return "done";
      const timeoutMs = this.#timeFor(deadline);
      if (timeoutMs === undefined || options.signal?.aborted) return "unstarted";
      const claimant = {
        shard: this.#shard,
        token: clock.token(),
        timeoutMs,
        resyncPeriodMs: settings.resyncPeriodMs,
        config,
        looksFirst,
        // Without a deadline it runs in a process whose queue gives every handler its share.
        postponeMs: deadline === undefined ? undefined : this.#hangs.postponeMs(request.handler),
      };
      const key = checkpointKey(request.handler, request.object);
      let earlyRead: ReconcileInputs["earlyRead"];
      const claimedFrom = clock.monotonic();
      const { result, stored } = await updateRecord(engine, key, (current) => {
        const change = receive(current, delivery, claimant, momentOf(clock), alone);
        // If this write succeeds, nobody has had the claim or left a request since `current` was read.
        const isClaiming = current !== undefined && change.write && change.result === "claimed";
        earlyRead = isClaiming && !looked ? this.#readEarly(inputs, timeoutMs) : undefined;
        return change;
      });
      if (result === "isolate") return result;
      if (result === "wake-later" && stored) await wakeWhenDue(engine, stored.value, this.#shard);
      if (result === "claimed" && stored) {
        await this.#work(
          { ...inputs, claimant, claimedFrom, earlyRead, failure: looked, hops: request.hops ?? 0 },
          stored,
          deadline,
        );
      }
      return "done";
    } catch (error) {
      log.error(
        { ...fields, changes: request.changes, error: messageOf(error) },
        "the store or the bus failed; the request will come again",
      );
      return "retry";
    } finally {
      turns.close();
    }
  }

  /** Gives the look's failure, if that is to be stored, and undefined if the object is to be reconciled under a claim. */
  async #lookFirst(
    inputs: Omit<ReconcileInputs, "checkpoint">,
    { cause, at, latestAt = at }: Delivery["request"],
    { deadline, signal }: BatchOptions,
  ): Promise<"unchanged" | ReconcileResult | undefined> {
    const { engine, address } = inputs;
    const { clock, store, observer } = engine;
    const timeoutMs = this.#timeFor(deadline);
    if (timeoutMs === undefined || signal?.aborted || this.#hangs.postponeMs(address.handler))
      return undefined;
    const stored = await readCheckpoint(store, address.handler, address.object);
    const startedAt = clock.now();
    if (stored?.shard !== address.shard || !isAtRest(stored, startedAt)) return undefined;
    const checkpoint = { ...stored, taken: { causes: [cause], since: at, until: latestAt } };
    const look = new Reconcile({ ...inputs, checkpoint, isFirstLook: true });
    const result = await look.run(startedAt + timeoutMs * SHARE_OF_TIMEOUT);
    if (!changesNothing(stored, result)) return failureOf(result);
    observer.reconcileStarted?.(address.handler, address.shard);
    await reportReconcile(inputs, checkpoint, result, startedAt);
    return "unchanged";
  }

  /** Before the claim, so that time in line for the rate limit does not count against the reconcile. */
  async #waitForTurn(turns: Turns, { deadline, signal }: BatchOptions): Promise<void> {
    if (deadline === undefined) return turns.prepay(signal);
    const { clock } = this.#engine;
    const over = new AbortController();
    await atMost(clock, deadline - WRAP_UP_MS - clock.now(), turns.prepay(over.signal), signal);
    over.abort();
  }

  #readEarly(
    { kind, address, turns, trace }: Omit<ReconcileInputs, "checkpoint">,
    timeoutMs: number,
  ): ReconcileInputs["earlyRead"] {
    const { clock, cluster } = this.#engine;
    const read = withDeadline(clock, clock.now() + timeoutMs, (deadline) =>
      traced(limitedCalls(cluster, turns, deadline), trace).get(kind, address.object),
    ).catch((error: unknown) => {
      if (classifyError(error).retryAfterMs) throw error;
      return undefined;
    });
    // Nobody waits for it if the claim is not stored.
    read.catch(() => {});
    return read;
  }

  /** For the calls whose failure no redelivery makes good, or only after the claim has expired. */
  async #insist<T>(deadline: number | undefined, call: () => Promise<T>): Promise<T> {
    const { clock } = this.#engine;
    for (let failures = 1; ; failures++) {
      try {
        return await call();
      } catch (error) {
        const delayMs = backoff(clock, failures, INSIST_BACKOFF);
        if (failures === INSIST_TRIES || clock.now() + delayMs >= (deadline ?? Number.POSITIVE_INFINITY))
          throw error;
        await sleep(clock, delayMs);
      }
    }
  }

  /** Reconciles until nothing is pending, then gives up the claim and sets off whatever comes next. */
  async #work(job: Job, claimed: Revised<Checkpoint>, deadline: number | undefined): Promise<void> {
    const { engine, address, claimant, hops } = job;
    const key = checkpointKey(address.handler, address.object);
    let allowed = { timeoutMs: claimant.timeoutMs, from: job.claimedFrom };
    let latest: Revised<Checkpoint> | undefined = claimed;
    for (let reconciles = 1; latest?.value.claim !== undefined; reconciles++) {
      const known: Revised<Checkpoint> = latest;
      const checkpoint = known.value;
      const startedAt = engine.clock.now();
      // The claim may have been slow to store, and the clock may have stepped back meanwhile.
      const until = Math.min(
        latest.value.claim.expiresAt - CLAIM_MARGIN_MS,
        startedAt + allowed.timeoutMs - (engine.clock.monotonic() - allowed.from),
      );
      engine.observer.reconcileStarted?.(address.handler, address.shard);
      const { earlyRead, failure } = reconciles === 1 ? job : ({} as Partial<Job>);
      const result = failure
        ? { ...failure, memory: memoryOf(checkpoint, checkpoint.uid), loop: checkpoint.loop }
        : await new Reconcile({ ...job, checkpoint, earlyRead }).run(until);
      this.#hangs.note(
        address.handler,
        objectId(address.object),
        result.timedOut === true && !job.turns.isThrottled,
      );
      const summary = await reportReconcile(job, checkpoint, result, startedAt);
      const timeoutMs =
        reconciles < MAX_RECONCILES && result.outcome !== "moved" && result.waitMs === 0
          ? this.#timeFor(deadline)
          : undefined;
      // A new token for each reconcile, so that settling cannot mistake its own write for the old claim.
      const again =
        timeoutMs === undefined ? undefined : { ...claimant, timeoutMs, token: engine.clock.token() };
      allowed = { timeoutMs: timeoutMs ?? 0, from: engine.clock.monotonic() };
      const token: string = latest.value.claim.token;
      const settled: Updated<Checkpoint, "kept" | "lost"> = await this.#insist(deadline, () =>
        updateRecord(
          engine,
          key,
          (current) => settle(current, { result, summary, hops, token, again }, momentOf(engine.clock)),
          known,
        ),
      );
      if (settled.result === "lost") {
        // This worker may have written over its successor's work.
        engine.log.warn(logFieldsOf(address, checkpoint), "lost the claim; requesting it again");
        return this.#insist(deadline, () => engine.bus.publish([newRequest(engine, address, "lost-claim")]));
      }
      latest = settled.stored;
    }
    if (latest === undefined) return;
    const { due, shard } = latest.value;
    if (due?.reason === "move" && shard !== null && hops < MAX_HOPS) {
      await engine.bus.publish([{ ...newRequest(engine, { ...address, shard }, "moved"), hops: hops + 1 }]);
    } else await wakeWhenDue(engine, latest.value, this.#shard);
  }
}
