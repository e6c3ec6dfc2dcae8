import { onAbort } from "../base/abort.ts";
import { sleep } from "../base/clock.ts";
import { messageOf } from "../base/errors.ts";
import {
  type Discover,
  discoverClusters,
  Fleet,
  type FleetEngineParts,
  FleetWorker,
  type ForwarderOptions,
  keepCatchingUp,
  type ServedCluster,
  superviseFleet,
} from "../engine/index.ts";
import {
  consumerOf,
  type InProcessHost,
  type Running,
  runInProcess,
  runningUntil,
  type Service,
} from "./in-process.ts";

const DISCOVER_EVERY_MS = 5 * 60_000;
const DISCOVERY_TIMEOUT_MS = 60_000;
const DISCARD_EVERY_MS = 3_600_000;
const CLUSTERS_FOR_EACH_HEARTBEAT = 10;
const MOST_HEARTBEATS_SKIPPED = 5;

/** Each cluster has a lease of its own, so a larger fleet renews them less often. */
function pacedFor(clusters: number, options: ForwarderOptions): ForwarderOptions {
  const { heartbeatMs = 1000, leaseMs } = options;
  const slower =
    heartbeatMs * Math.min(Math.ceil(clusters / CLUSTERS_FOR_EACH_HEARTBEAT), MOST_HEARTBEATS_SKIPPED);
  return { ...options, heartbeatMs: slower, leaseMs: leaseMs && Math.max(leaseMs, 4 * slower) };
}

async function keepDiscovering(fleet: Fleet, discover: Discover, stop: AbortSignal): Promise<void> {
  const { clock, log } = fleet.parts;
  const inTime: Discover = (last) =>
    discover(last, AbortSignal.any([stop, AbortSignal.timeout(DISCOVERY_TIMEOUT_MS)]));
  while (!stop.aborted) {
    try {
      await discoverClusters(fleet.parts, inTime, stop);
      await fleet.clusters(0);
    } catch (error) {
      if (!stop.aborted) log.warn({ error: messageOf(error) }, "could not store what discovery found");
    }
    await sleep(clock, DISCOVER_EVERY_MS, stop);
  }
}

async function keepDiscarding({ parts }: Fleet, host: InProcessHost, stop: AbortSignal): Promise<void> {
  const { clock, log } = parts;
  for (
    await sleep(clock, DISCARD_EVERY_MS / 60, stop);
    !stop.aborted;
    await sleep(clock, DISCARD_EVERY_MS, stop)
  )
    await host
      .discardExpired()
      .catch((error: unknown) => log.warn({ error: messageOf(error) }, "could not discard expired records"));
}

/** Forwards and resyncs each cluster while it is up. It is ready once each has been indexed or found down. */
function runFleet(fleet: Fleet, host: InProcessHost, discover: Discover | undefined): Running {
  const stopping = new AbortController();
  const { signal: stop } = stopping;
  stop.addEventListener("abort", () => host.stopDelivering());
  const tried = new WeakSet<ServedCluster>();
  let markReady = (): void => {};
  const allTried = new Promise<void>((resolve) => {
    markReady = resolve;
  });
  function markTried(cluster?: ServedCluster): void {
    if (cluster !== undefined) tried.add(cluster);
    if (fleet.known.every((one) => tried.has(one))) markReady();
  }

  async function whileUp(cluster: ServedCluster, signal: AbortSignal): Promise<void> {
    const { engine, breaker } = cluster;
    const term = runInProcess(engine, {
      forwarder: pacedFor(fleet.known.length, host.forwarder),
      mayResync: () => breaker.health?.state === "up",
      async discardExpired() {},
      stopDelivering() {},
      async close() {},
    });
    const { active, standingBy } = term.forwarder;
    void Promise.race([active, standingBy]).then(() => markTried(cluster));
    void active.then(() => keepCatchingUp(cluster, signal));
    host.beside?.(engine, signal);
    try {
      await term.done.finally(onAbort(signal, () => void term.stop().catch(() => {})));
    } finally {
      engine.observer.forwarderStopped?.();
    }
  }

  markTried();
  const done = (async (): Promise<void> => {
    await Promise.all([
      superviseFleet(fleet, { whileUp, onDown: markTried }, stop),
      keepDiscarding(fleet, host, stop),
      discover && keepDiscovering(fleet, discover, stop),
    ]);
    await host.close().finally(() => fleet.close());
  })();
  return runningUntil(stopping, allTried, done);
}

export function fleetService(
  parts: FleetEngineParts,
  discover?: Discover,
): Service & { readonly fleet: Fleet } {
  const fleet = new Fleet(parts);
  return {
    fleet,
    prepare: () => fleet.clusters(),
    serves: (cluster) => fleet.has(cluster),
    consumerFor: (shard) => consumerOf(new FleetWorker(fleet, shard)),
    run: (host) => runFleet(fleet, host, discover),
  };
}
