import { EventBridgeClient } from "@aws-sdk/client-eventbridge";
import { atMost } from "../../../base/clock.ts";
import { messageOf, ShardloopError } from "../../../base/errors.ts";
import type { Engine, ResyncReport } from "../../../engine/index.ts";
import { isAlive, readLease, resync, scanCheckpoints } from "../../../engine/index.ts";
import { clientConfig } from "../calls.ts";
import { BROKEN_RULES_METRIC, ENV, HEALTH_METRICS, namesUnder, RESYNC_HEARTBEAT_METRIC } from "../names.ts";
import { createSqsClient, SqsQueue } from "../queue.ts";
import { SqsQueues } from "../queues.ts";
import { withDirectResync } from "../resync-sender.ts";
import { variable } from "./environment.ts";
import { createHost, type Deployment, type Host } from "./host.ts";
import { brokenRuleCounter } from "./rules.ts";

/** Before the invocation ends: when no new page is begun, when a run is given up, and when counting stops. */
export const LAST_PAGE_MS = 20_000;
export const GIVE_UP_MS = 10_000;
export const LAST_COUNT_MS = 3000;

/** A lease is free for a moment whenever one pod hands over to another. */
const HAND_OVER_MS = 15_000;

type Troubles = Pick<ResyncReport, "failing" | "overBudget">;
export type Reporter = Pick<ResyncHost, "engine" | "telemetry" | "countBrokenRules">;

export interface ResyncHost extends Host {
  /** Absent if no alarm would read the count. */
  readonly countBrokenRules?: () => Promise<number | undefined>;
}

export function createResyncHost(deployment: Deployment): ResyncHost {
  const host = createHost(deployment);
  const { bus, log } = host.engine;
  const sqs = createSqsClient({});
  const names = namesUnder(variable(ENV.stack));
  const queues = new SqsQueues(sqs, names);
  const queueOf = async (shard: string): Promise<SqsQueue> =>
    new SqsQueue(sqs, await queues.urlOf(names.shard(shard).queue));
  return {
    ...host,
    engine: { ...host.engine, bus: withDirectResync(bus, queueOf, log) },
    countBrokenRules: host.config.aws.metrics
      ? brokenRuleCounter(new EventBridgeClient(clientConfig({})), names, host.engine)
      : undefined,
  };
}

export async function reportRules({ telemetry, countBrokenRules }: Reporter): Promise<void> {
  const broken = await countBrokenRules?.();
  if (broken !== undefined) telemetry.count(BROKEN_RULES_METRIC, broken);
}

export async function readForwarder(engine: Engine): Promise<{ live: boolean; stalled: number }> {
  // No forwarder can hold a lease that cannot be read.
  const lease = await readLease(engine.store).catch((error: unknown) => {
    engine.log.warn({ error: messageOf(error) }, "could not read the forwarder's lease");
    return undefined;
  });
  const live = lease !== undefined && isAlive(lease, engine.clock.now() - HAND_OVER_MS);
  const stalled = live ? lease.report.watches.filter(({ state }) => state === "stalled") : [];
  for (const watch of stalled) engine.log.warn({ ...watch }, "a watch is stalled");
  return { live, stalled: stalled.length };
}

async function reportForwarder({ engine, telemetry }: Reporter): Promise<void> {
  const { live, stalled } = await readForwarder(engine);
  telemetry.count(HEALTH_METRICS.forwarderSilent, Number(!live));
  telemetry.count(HEALTH_METRICS.stalledWatches, stalled);
  // At once, in case the run is cut short.
  telemetry.flush();
}

/** Resync's own scan, over a stretch of no time, in which nothing can fall due. */
async function countTroubles(engine: Engine, deadline: number): Promise<Troubles> {
  const counts = { requested: 0, failing: 0, overBudget: 0 };
  const run = { engine, counts, signal: undefined, isOver: () => engine.clock.now() >= deadline };
  await scanCheckpoints(run, { from: 0, to: 0, intervalMs: 1 }, undefined);
  return counts;
}

/** A call that hangs must not take the metrics with it. What is left running can only repeat work. */
function resyncInTime(engine: Engine, deadline: number): Promise<ResyncReport> {
  return new Promise((resolve, reject) => {
    const cancel = engine.clock.after(deadline - GIVE_UP_MS - engine.clock.now(), () => {
      const message =
        "Resync ran out of time in the middle of a call. Run `shardloop doctor` to see what does not answer.";
      reject(new ShardloopError("RESYNC_TIMEOUT", message));
    });
    resync(engine, { deadline: deadline - LAST_PAGE_MS })
      .then(resolve, reject)
      .finally(cancel);
  });
}

/** The run of every minute, which also reports the health that the alarms watch. */
export async function resyncOnSchedule(host: Reporter, deadline: number): Promise<ResyncReport> {
  const { engine, telemetry } = host;
  const uncounted = (error: unknown): void =>
    engine.log.warn({ error: messageOf(error) }, "could not count the failing objects");
  const reportTroubles = ({ failing, overBudget }: Troubles): void => {
    telemetry.count(HEALTH_METRICS.failingObjects, failing);
    telemetry.count(HEALTH_METRICS.overBudgetObjects, overBudget);
  };
  await reportForwarder(host);
  const checkingRules = reportRules(host);
  try {
    const report = await resyncInTime(engine, deadline);
    reportTroubles(report);
    telemetry.count("ResyncRequests", report.requested);
    telemetry.count("ResyncFailedLists", report.failedLists?.length ?? 0);
    telemetry.count(RESYNC_HEARTBEAT_METRIC);
    engine.log.info({ ...report }, "resynced");
    return report;
  } catch (error) {
    // Objects fail most when the API server is down, which is also when resync does.
    await countTroubles(engine, deadline - LAST_COUNT_MS).then(reportTroubles, uncounted);
    throw error;
  } finally {
    await atMost(engine.clock, deadline - LAST_COUNT_MS - engine.clock.now(), checkingRules);
  }
}

/** Requests every object, of one shard or handler if named. Invoke it again until it says `finished` or has `failedLists`. */
export async function resyncByHand(
  { engine }: Reporter,
  { shard, handler }: { readonly shard?: string; readonly handler?: string },
  deadline: number,
): Promise<Pick<ResyncReport, "requested" | "finished" | "failedLists">> {
  const { requested, finished, failedLists } = await resync(engine, {
    force: true,
    shard,
    handler,
    deadline: deadline - LAST_PAGE_MS,
  });
  engine.log.info({ shard, handler, requested, finished }, "resynced by hand");
  return { requested, finished, ...(failedLists && { failedLists }) };
}
