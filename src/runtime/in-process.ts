import { atMost, sleep, sleptThrough } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import {
  announceOtherConfig,
  type Delivery,
  type DeliveryOutcome,
  type Engine,
  Forwarder,
  type ForwarderOptions,
  otherConfigUntil,
  resync,
  Worker,
} from "../engine/index.ts";
import type { RunningEngine } from "../ops/runtime.ts";

const LONGEST_RESYNC_INTERVAL_MS = 15_000;
const DISCARD_INTERVAL_MS = 3_600_000;

/** For a delivery whose outcome is `retry`. */
export const REDELIVERY_BACKOFF = { firstMs: 200, maxMs: 30_000 };

/** What a runtime gives to have the engine run in this process. Its queues already feed the workers. */
export interface InProcessHost {
  readonly forwarder: ForwarderOptions;
  /** While this says no, resync skips its runs. */
  mayResync?(): boolean;
  /** Starts a chore for one cluster, which lasts until the signal. */
  beside?(engine: Engine, signal: AbortSignal): void;
  /** Removes the store's expired records. */
  discardExpired(): Promise<unknown>;
  /** Gives the workers nothing new. */
  stopDelivering(): void;
  /** Waits for the reconciles under way, and closes the store. */
  close(): Promise<void>;
}

/** Once `draining` aborts, a delivery that still waits for the rate limit is left unstarted. */
export type Consumer = (delivery: Delivery, draining?: AbortSignal) => Promise<DeliveryOutcome>;

export type Running = Pick<RunningEngine, "ready" | "done" | "stop">;

/** What a runtime runs on its store and queues: one cluster's engine, or a fleet. */
export interface Service {
  /** Before any request is delivered. */
  prepare(): Promise<unknown>;
  /** Whether it has this cluster of a fleet. */
  serves(cluster: string): boolean;
  consumerFor(shard: string): Consumer;
  run(host: InProcessHost): Running;
}

/** `done` must settle once `stopping` has aborted. If it does so before `started`, `ready` settles with it. */
export function runningUntil(
  stopping: AbortController,
  started: Promise<void>,
  done: Promise<void>,
): Running {
  const ready = Promise.race([started, done]);
  // Callers await whichever of the two they need.
  ready.catch(() => {});
  return {
    ready,
    done,
    stop() {
      stopping.abort();
      return done;
    },
  };
}

export function consumerOf(worker: Pick<Worker, "handleBatch">): Consumer {
  return async (delivery, signal) => (await worker.handleBatch([delivery], { signal }))[0] ?? "retry";
}

/** One shard's worker, for a queue that delivers one request at a time. */
export function workerFor(engine: Engine, shard: string): Consumer {
  return consumerOf(new Worker(engine, shard));
}

function resyncIntervalMs({ settings }: Engine): number {
  return Math.min(settings.resyncPeriodMs / 10, LONGEST_RESYNC_INTERVAL_MS);
}

function isAlone({ forwarder }: InProcessHost): boolean {
  return forwarder.takeOver === "now";
}

/** Of several processes, only the one that forwards resyncs. It needs to know if the others' config differs. */
async function standBy(engine: Engine, forwarder: Forwarder, signal: AbortSignal): Promise<void> {
  const { clock, log } = engine;
  const intervalMs = resyncIntervalMs(engine);
  const active = new AbortController();
  void forwarder.active.then(() => active.abort());
  const over = AbortSignal.any([signal, active.signal]);
  while (!over.aborted) {
    const announced = announceOtherConfig(engine, intervalMs).catch((error: unknown) =>
      log.debug({ error: messageOf(error) }, "could not compare this config with resync's"),
    );
    await Promise.all([atMost(clock, intervalMs, announced, over), sleep(clock, intervalMs / 3, over)]);
  }
}

async function keepResyncing(engine: Engine, host: InProcessHost, signal: AbortSignal): Promise<void> {
  const { clock, log } = engine;
  const intervalMs = resyncIntervalMs(engine);
  let discardedAt = Number.NEGATIVE_INFINITY;
  while (await sleptThrough(clock, intervalMs, signal)) {
    if (host.mayResync?.() === false) continue;
    try {
      const othersUntil = isAlone(host) ? undefined : await otherConfigUntil(engine);
      await resync(engine, { intervalMs, signal, othersUntil });
      if (clock.monotonic() - discardedAt < DISCARD_INTERVAL_MS) continue;
      await host.discardExpired();
      discardedAt = clock.monotonic();
    } catch (error) {
      log.warn({ error: messageOf(error) }, "resync failed; it will run again");
    }
  }
}

/** Runs the forwarder and resync until `stop` or until the forwarder ends, and then closes the host. */
export function runInProcess(
  engine: Engine,
  host: InProcessHost,
): Omit<RunningEngine, "queues"> & { readonly forwarder: Forwarder } {
  const stopping = new AbortController();
  // At once, so that nothing new starts while the forwarder saves its cursors.
  stopping.signal.addEventListener("abort", () => host.stopDelivering());
  const forwarder = new Forwarder(engine, host.forwarder);
  const mayResync = isAlone(host) ? Promise.resolve() : standBy(engine, forwarder, stopping.signal);
  const resyncing = mayResync.then(() => keepResyncing(engine, host, stopping.signal));
  const done = (async (): Promise<void> => {
    try {
      await forwarder.run(stopping.signal);
    } finally {
      stopping.abort();
      await resyncing;
      await host.close();
    }
  })();
  return { forwarder, ...runningUntil(stopping, forwarder.active, done) };
}
