import type { BatchResponse, QueueRecord } from "../../../../events/invocations.ts";
import { atMost } from "../../../base/clock.ts";
import { messageOf, ShardloopError, UsageError } from "../../../base/errors.ts";
import {
  type Discover,
  deliverToFleet,
  discoverClusters,
  type Fleet,
  handlerNamed,
  type ResyncReport,
  readHealth,
  resync,
  resyncCluster,
  type ServedCluster,
} from "../../../engine/index.ts";
import { consumeOutsideEvents } from "../host/outside-events.ts";
import {
  createResyncHost,
  GIVE_UP_MS,
  LAST_COUNT_MS,
  LAST_PAGE_MS,
  type Reporter,
  type ResyncHost,
  readForwarder,
  reportRules,
} from "../host/resync.ts";
import { HEALTH_METRICS, RESYNC_HEARTBEAT_METRIC } from "../names.ts";
import { roles } from "./connect.ts";
import { FEW_SOCKETS, type FleetDeployment, fleetOf, unknownCluster } from "./host.ts";
import { MAX_STACK_CLUSTERS, UNHEALTHY_CLUSTERS_METRIC } from "./names.ts";
import { shuffled, turnsToConnect } from "./turns.ts";

/** Half a run early, or a run that comes a moment too soon would stretch the five minutes. */
const DISCOVER_AFTER_MS = 4.5 * 60_000;

export interface FleetReporter extends Reporter {
  readonly fleet: Fleet;
  /** Looks for clusters if that is due. Gives whether the last look failed. */
  discover(deadline: number): Promise<boolean>;
}

interface ClusterRun {
  /** Undefined until it has been read. */
  forwarder?: { readonly live: boolean; readonly stalled: number };
  /** The check that ends an outage may be the only call that succeeds, as when only the workers' role is refused. */
  wasDown?: boolean;
  /** Undefined if the cluster is down, is catching up, or did not finish in time. */
  report?: ResyncReport;
}

export interface FleetResyncReport
  extends Pick<ResyncReport, "requested" | "failing" | "overBudget" | "finished"> {
  readonly clusters: number;
  readonly unhealthy: readonly string[];
}

/** Refuses a list that the functions could not serve, so that the last good one stays. */
export function withinLimit(discover: Discover, listed: readonly { readonly name: string }[]): Discover {
  return async (last, signal) => {
    const found = await discover(last, signal);
    const { size } = new Set([...listed, ...found.clusters].map(({ name }) => name));
    if (size <= MAX_STACK_CLUSTERS) return found;
    throw new ShardloopError(
      "TOO_MANY_CLUSTERS",
      `With those found, the fleet would have ${size} clusters, and a stack serves at most ${MAX_STACK_CLUSTERS}. Narrow discovery.eks.tags, and deploy another stack for the rest.`,
    );
  };
}

function discoveryOf({ config, engine }: ResyncHost): FleetReporter["discover"] {
  let last = { at: Number.NEGATIVE_INFINITY, failed: false };
  return async (deadline) => {
    const at = engine.clock.now();
    if (config.discovery === undefined || Math.abs(at - last.at) < DISCOVER_AFTER_MS) return last.failed;
    const { eksDiscovery } = await import("./discover.ts");
    const discover = withinLimit(eksDiscovery(config, roles), config.clusters ?? []);
    const signal = AbortSignal.timeout(Math.max(deadline - at, 0));
    const { failure } = await discoverClusters(engine, (known) => discover(known, signal));
    last = { at, failed: failure !== undefined };
    return last.failed;
  };
}

export function createFleetResyncHost(deployment: FleetDeployment): ResyncHost & FleetReporter {
  const host = createResyncHost(deployment);
  return { ...host, fleet: fleetOf(host, deployment, FEW_SOCKETS), discover: discoveryOf(host) };
}

/** No cluster's failure or silence ends the others' work. What is left running can only repeat work. */
async function inEach(
  { parts: { clock } }: Fleet,
  clusters: Iterable<ServedCluster>,
  deadline: number,
  work: (cluster: ServedCluster) => Promise<unknown>,
): Promise<void> {
  const turns = turnsToConnect(clock);
  const working = shuffled(clusters, clock).map(async (cluster) => {
    await turns
      .take(async () => clock.now() < deadline - LAST_PAGE_MS && work(cluster))
      .catch((error: unknown) => cluster.engine.log.warn({ error: messageOf(error) }, "could not resync"));
    await cluster.breaker.settled();
  });
  await atMost(clock, deadline - GIVE_UP_MS - clock.now(), Promise.all(working));
}

/** The run of every minute. It reports the fleet's health as totals, since each dimension would be billed. */
export async function resyncFleetOnSchedule(
  host: FleetReporter,
  deadline: number,
): Promise<FleetResyncReport> {
  const { engine, telemetry, fleet } = host;
  const { clock, log } = engine;
  const runs = new Map(
    [...(await fleet.clusters()).values()].map((one): [ServedCluster, ClusterRun] => [one, {}]),
  );
  let discoveryFails = true;
  const beside = Promise.all([
    reportRules(host),
    host.discover(deadline - LAST_PAGE_MS).then(
      (failed) => {
        discoveryFails = failed;
      },
      (error: unknown) => log.warn({ error: messageOf(error) }, "could not store what discovery found"),
    ),
  ]);
  await inEach(fleet, runs.keys(), deadline, async (cluster) => {
    const run = runs.get(cluster) ?? {};
    run.forwarder = await readForwarder(cluster.engine);
    run.wasDown = (await readHealth({ name: cluster.name, store: cluster.engine.store }))?.state === "down";
    run.report = await resyncCluster(cluster, { deadline: deadline - LAST_PAGE_MS });
  });
  await atMost(clock, deadline - LAST_COUNT_MS - clock.now(), beside);

  const all = [...runs.values()];
  const total = (count: (run: ClusterRun) => number | undefined): number =>
    all.reduce((sum, run) => sum + (count(run) ?? 0), 0);
  const report = {
    requested: total(({ report }) => report?.requested),
    failing: total(({ report }) => report?.failing),
    overBudget: total(({ report }) => report?.overBudget),
    finished: all.every(({ report }) => report?.finished),
    clusters: runs.size,
    unhealthy: [...runs].flatMap(([{ name }, { report, forwarder, wasDown }]) =>
      report && forwarder?.live && !wasDown ? [] : name,
    ),
  };
  // A cluster that is down has no forwarder, and that is not the forwarder's fault.
  const watchable = [...runs].filter(([{ breaker }]) => breaker.health?.state !== "down");
  const isSilent = watchable.length > 0 && !watchable.some(([, { forwarder }]) => forwarder?.live);
  telemetry.count(UNHEALTHY_CLUSTERS_METRIC, report.unhealthy.length + Number(discoveryFails));
  telemetry.count(HEALTH_METRICS.forwarderSilent, Number(isSilent));
  telemetry.count(
    HEALTH_METRICS.stalledWatches,
    total(({ forwarder }) => forwarder?.stalled),
  );
  telemetry.count(HEALTH_METRICS.failingObjects, report.failing);
  telemetry.count(HEALTH_METRICS.overBudgetObjects, report.overBudget);
  telemetry.count("ResyncRequests", report.requested);
  telemetry.count(
    "ResyncFailedLists",
    total(({ report }) => report?.failedLists?.length),
  );
  if (watchable.length === 0 || all.some(({ report }) => report)) telemetry.count(RESYNC_HEARTBEAT_METRIC);
  log.info(report, "resynced");
  return report;
}

/** Requests every object, of one cluster, shard or handler if named. Invoke it again for each cluster in `unfinished`. */
export async function resyncFleetByHand(
  { fleet, engine: { settings, log } }: FleetReporter,
  { cluster, shard, handler }: Readonly<Partial<Record<"cluster" | "shard" | "handler", string>>>,
  deadline: number,
): Promise<{ requested: number; finished: boolean; unfinished: string[] }> {
  const named = [...(await fleet.clusters(0)).values()].filter(({ name }) => name === (cluster ?? name));
  if (cluster !== undefined && named.length === 0) throw unknownCluster(cluster);
  const isShard = shard === undefined || settings.shards.some(({ name }) => name === shard);
  if (!isShard || (handler !== undefined && !handlerNamed(settings, handler))) {
    const what = isShard
      ? `handler named ${JSON.stringify(handler)}`
      : `shard named ${JSON.stringify(shard)}`;
    throw new UsageError("UNKNOWN_NAME", `The deployed config has no ${what}. Name one that it has.`);
  }
  const chosen = named.filter(
    ({ engine }) => handler === undefined || handlerNamed(engine.settings, handler),
  );
  const unfinished = new Set(chosen.map(({ name }) => name));
  let requested = 0;
  await inEach(fleet, chosen, deadline, async ({ name, engine, breaker }) => {
    if (!(await breaker.isUp())) return;
    const report = await resync(engine, { force: true, shard, handler, deadline: deadline - LAST_PAGE_MS });
    requested += report.requested;
    if (report.finished) unfinished.delete(name);
  });
  const result = { requested, finished: unfinished.size === 0, unfinished: [...unfinished] };
  log.info({ cluster, shard, handler, ...result }, "resynced by hand");
  return result;
}

/** A batch from the queue of outside events. A cluster that is down is owed them, and keeps none in the queue. */
export function consumeFleetEvents(
  host: FleetReporter,
  records: readonly QueueRecord[],
  deadline: number,
): Promise<BatchResponse> {
  const { fleet } = host;
  return consumeOutsideEvents(host, records, deadline, async (events, options) => {
    const turns = turnsToConnect(fleet.parts.clock);
    const clusters = [...(await fleet.clusters()).values()];
    await Promise.allSettled(clusters.map(({ breaker }) => turns.take(() => breaker.isUp())));
    return deliverToFleet(fleet, events, options);
  });
}
