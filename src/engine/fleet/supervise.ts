import { onAbort } from "../../base/abort.ts";
import { backoff, sleep } from "../../base/clock.ts";
import { messageOf } from "../../base/errors.ts";
import { catchUp } from "./catch-up.ts";
import { type Fleet, INVENTORY_CACHE_MS, type ServedCluster } from "./fleet.ts";

const CHECK_EVERY_MS = 10_000;
const RECHECK_BACKOFF = { firstMs: 1000, maxMs: 30_000 };
const RESTART_MS = 1000;
const CATCH_UP_EVERY_MS = 1000;

export interface Supervision {
  /** Runs while the cluster is up, such as its forwarder. It must end when the signal aborts, and is then run again. */
  whileUp(cluster: ServedCluster, signal: AbortSignal): Promise<unknown>;
  /** Called after each check that finds a cluster down. */
  onDown?(cluster: ServedCluster): void;
  /** Makes the check that connects to a cluster, for a host that must not connect to all at once. */
  inTurn?(cluster: ServedCluster, check: () => Promise<unknown>): Promise<unknown>;
  /** How often a cluster that is up is checked. Each check reads the store once. Default: 10 s. */
  readonly checkEveryMs?: number;
}

/** Runs the work until any of the signals aborts. Its own signal also aborts when it ends. */
async function until<T>(
  signals: readonly AbortSignal[],
  work: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  const over = new AbortController();
  const listeners = signals.map((signal) => onAbort(signal, () => over.abort()));
  try {
    return await work(over.signal);
  } finally {
    over.abort();
    for (const stopListening of listeners) stopListening();
  }
}

async function keepChecking(
  { engine, breaker }: ServedCluster,
  everyMs: number,
  signal: AbortSignal,
): Promise<void> {
  const { clock, log } = engine;
  // Spread, so that a fleet's checks do not all fall together.
  const pause = (): Promise<void> => sleep(clock, everyMs * (1 - clock.random() / 4), signal);
  for (await pause(); !signal.aborted; await pause())
    await breaker
      .check()
      .catch((error: unknown) => log.debug({ error: messageOf(error) }, "could not record a check"));
}

async function superviseCluster(cluster: ServedCluster, how: Supervision, stop: AbortSignal): Promise<void> {
  const { engine, breaker } = cluster;
  const { clock, log, observer } = engine;
  for (let failures = 0; !stop.aborted; ) {
    try {
      await (how.inTurn?.(cluster, async () => stop.aborted || breaker.check()) ?? breaker.check());
      const { lost } = breaker;
      if (lost === undefined) {
        how.onDown?.(cluster);
        failures++;
      } else if (!stop.aborted) {
        await until([stop, lost], (signal) => {
          void keepChecking(cluster, how.checkEveryMs ?? CHECK_EVERY_MS, signal);
          return how.whileUp(cluster, signal);
        });
        failures = 0;
      }
    } catch (error) {
      if (stop.aborted) return;
      failures++;
      // Whatever the cause, such as a damaged record, it stops this cluster alone.
      if (breaker.health?.state !== "down") {
        log.warn({ error: messageOf(error) }, "could not serve this cluster; trying again");
        observer.clusterChecked?.({ state: "down", since: clock.now(), error: messageOf(error) });
      }
      how.onDown?.(cluster);
    }
    await sleep(clock, failures === 0 ? RESTART_MS : backoff(clock, failures, RECHECK_BACKOFF), stop);
  }
}

/** Checks each cluster, and runs its work whenever it is up, until the signal. It follows the inventory, and never rejects. */
export async function superviseFleet(fleet: Fleet, how: Supervision, stop: AbortSignal): Promise<void> {
  const { clock, log } = fleet.parts;
  const running = new Map<ServedCluster, Promise<void>>();
  while (!stop.aborted) {
    const clusters = await fleet.clusters(INVENTORY_CACHE_MS).catch((error: unknown) => {
      log.warn({ error: messageOf(error) }, "could not read the fleet's inventory; trying again");
    });
    for (const cluster of clusters?.values() ?? []) {
      if (running.has(cluster)) continue;
      const supervising = until([stop, cluster.removed], (signal) => superviseCluster(cluster, how, signal));
      running.set(
        cluster,
        supervising.then(() => void running.delete(cluster)),
      );
    }
    await sleep(clock, RESTART_MS, stop);
  }
  await Promise.all(running.values());
}

/** For the process that forwards a cluster. It makes no call while there is nothing to catch up on. */
export async function keepCatchingUp(cluster: ServedCluster, signal: AbortSignal): Promise<void> {
  const { clock, log } = cluster.engine;
  while (!signal.aborted) {
    await catchUp(cluster, { signal }).catch((error: unknown) => {
      if (!signal.aborted) log.warn({ error: messageOf(error) }, "could not catch up; trying again");
    });
    await sleep(clock, CATCH_UP_EVERY_MS, signal);
  }
}
