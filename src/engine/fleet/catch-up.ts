import { sleep } from "../../base/clock.ts";
import type { Bus } from "../bus.ts";
import { type Engine, newRequest } from "../engine.ts";
import type { ResyncReport } from "../observer.ts";
import { checkpointFamily, dueAt } from "../records/checkpoint.ts";
import { decodeOrSkip } from "../records/record.ts";
import { type ResyncOptions, resync } from "../resync/resync.ts";
import { handlerNamed, reachableShard } from "../routing.ts";
import { listItems } from "../store.ts";
import type { ServedCluster } from "./fleet.ts";
import { type ClusterHealth, HEALTH_CACHE_MS } from "./health.ts";

/** A reconcile makes several calls, and a server that has just come back has other clients too. */
const SHARE_OF_RATE_LIMIT = 0.1;
const SENDS_PER_SECOND = 5;

type Limits = Pick<ResyncOptions, "signal" | "deadline">;

function pacedBus(
  { bus, clock, settings }: Engine,
  signal: AbortSignal | undefined,
): Bus & { readonly batchSize: number } {
  const perSecond = settings.requestsPerSecond * SHARE_OF_RATE_LIMIT;
  const batchSize = Math.min(Math.ceil(perSecond / SENDS_PER_SECOND), 100);
  return {
    batchSize,
    schedule: (request, delayMs) => bus.schedule(request, delayMs),
    async publish(requests) {
      for (let from = 0; from < requests.length; from += batchSize) {
        signal?.throwIfAborted();
        const batch = requests.slice(from, from + batchSize);
        await bus.publish(batch);
        await sleep(clock, Math.ceil((1000 * batch.length) / perSecond), signal);
      }
    },
  };
}

/** False if time ran out. What has been reconciled by the next call is no longer due, so no place need be kept. */
async function requestOwed(
  engine: Engine,
  { signal, deadline = Number.POSITIVE_INFINITY }: Limits,
): Promise<boolean> {
  const { settings, store, clock, log } = engine;
  const bus = pacedBus(engine, signal);
  const unsent = [];
  for (const { definition } of settings.handlers) {
    const family = checkpointFamily(definition.name);
    for await (const item of listItems(store, family.partition)) {
      const checkpoint = decodeOrSkip(family, item, log);
      if (checkpoint === undefined || (dueAt(checkpoint) ?? Number.POSITIVE_INFINITY) > clock.now()) continue;
      const address = { ...checkpoint, shard: reachableShard(settings, checkpoint.shard) };
      if (unsent.push(newRequest(engine, address, "overdue")) < bus.batchSize) continue;
      await bus.publish(unsent.splice(0));
      if (clock.now() >= deadline) return false;
    }
  }
  await bus.publish(unsent);
  return true;
}

/** False if the cluster has been down in between. */
function stayedUp(before: ClusterHealth | undefined, after: ClusterHealth): boolean {
  return after.state !== "down" && after.since === before?.since;
}

/** An event is never stored, since it may hold anything. So every object of a handler that missed one is requested. */
async function makeUpForEvents({ engine, breaker }: ServedCluster, limits: Limits): Promise<boolean> {
  // One that is missed from here on needs a walk of its own, since this one may have passed its objects.
  const health = await breaker.update((current) =>
    current?.missedEvents && !current.makingUp
      ? { ...current, makingUp: current.missedEvents, missedEvents: undefined }
      : undefined,
  );
  const paced = { ...engine, observer: {}, bus: pacedBus(engine, limits.signal) };
  for (const handler of health?.makingUp ?? []) {
    const report = handlerNamed(engine.settings, handler) && (await resync(paced, { ...limits, handler }));
    const isOver =
      limits.signal?.aborted || engine.clock.now() >= (limits.deadline ?? Number.POSITIVE_INFINITY);
    // A list that is refused for good must not keep the cluster from ever catching up. Only a check tells that from an outage.
    if (report?.finished === false && (isOver || !stayedUp(health, await breaker.check()))) return false;
    await breaker.update((current) => {
      const left = current?.makingUp?.filter((name) => name !== handler);
      return current && { ...current, makingUp: left?.length ? left : undefined };
    });
  }
  return true;
}

/** Requests what a cluster came to be owed while it was down, at a measured pace. The next call continues. */
export async function catchUp(cluster: ServedCluster, limits: Limits = {}): Promise<void> {
  const { engine, breaker } = cluster;
  const { state, since = 0 } = breaker.health ?? {};
  if (state !== "catching-up") return;
  // Until then a worker may still take it to be down.
  await sleep(engine.clock, Math.min(since - engine.clock.now(), 0) + HEALTH_CACHE_MS, limits.signal);
  if (limits.signal?.aborted) return;
  if (!(await requestOwed(engine, limits)) || !(await makeUpForEvents(cluster, limits))) return;
  await breaker.update((current) =>
    current?.state === "catching-up" && current.since === since && !current.missedEvents && !current.makingUp
      ? { ...current, state: "up", since: engine.clock.now() }
      : undefined,
  );
}

/** Checks the cluster, lets it catch up, and then resyncs it. Undefined if it is down or has yet to catch up. */
export async function resyncCluster(
  cluster: ServedCluster,
  options: ResyncOptions = {},
): Promise<ResyncReport | undefined> {
  await cluster.breaker.check();
  try {
    await catchUp(cluster, { signal: options.signal, deadline: options.deadline });
    return cluster.breaker.health?.state === "up" ? await resync(cluster.engine, options) : undefined;
  } finally {
    await cluster.breaker.settled();
  }
}
