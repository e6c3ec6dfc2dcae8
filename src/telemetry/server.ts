import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { collectDefaultMetrics } from "prom-client";
import { toAddress } from "../base/address.ts";
import { messageOf, ShardloopError, UsageError } from "../base/errors.ts";
import { printable } from "../base/printable.ts";
import type { ClusterHealth, Observer, Queues, WatchHealth } from "../engine/index.ts";
import { describeOutage } from "./cluster-health.ts";
import { Metrics, type MetricsSettings } from "./metrics.ts";
import { describeWatch, needsRestart } from "./watch-health.ts";

export interface MetricsServer {
  readonly url: string;
  /** Give this to the engine. */
  readonly observer: Observer;
  /** Call once the engine has started. A process that has workers passes their queues. It is not ready while `storeProblem` gives one. */
  started(queues?: Queues, storeProblem?: () => string | undefined): void;
  /** From now on /readyz goes by this alone, so that a Service sends reviews here whatever the engine's state. */
  servesAdmission(problem: () => string | undefined): void;
  /** Call when the forwarder has lost its lease, so that its last report does not stand for ever. */
  standingBy(): void;
  /** Call when the engine has stopped for good. Every probe then fails, with this reason. */
  failed(reason: string): void;
  /** Call when shutdown begins. */
  stopping(): void;
  close(): Promise<void>;
}

interface Reply {
  readonly status: number;
  readonly body: string;
  readonly type?: string;
}

/** What the probes know of the installation, or of one cluster of a fleet. */
interface Seen {
  readonly metrics: Metrics;
  watches: readonly WatchHealth[];
  unsent: number;
  health?: ClusterHealth;
}

function stalled({ watches }: Seen): string[] {
  return watches.filter(({ state }) => state === "stalled").map((watch) => describeWatch(watch, Date.now()));
}

function forgetForwarder(seen: Seen): void {
  seen.watches = [];
  seen.metrics.forwarderStopped();
}

function observerOf(seen: Seen): Observer {
  const { metrics } = seen;
  return {
    reconcileStarted: (handler, shard) => metrics.reconcileStarted(handler, shard),
    reconciled: (report) => metrics.reconciled(report),
    reviewed: (report) => metrics.reviewed(report),
    watchTroubled: (watch, incident) => metrics.watchTroubled(watch, incident),
    resynced: (report) => metrics.resynced(report),
    forwarderReported(report) {
      seen.watches = report.watches;
      seen.unsent = report.unsent;
      metrics.forwarderReported(report);
    },
    forwarderStopped: () => forgetForwarder(seen),
  };
}

export function parseAddress(address: string): { host: string | undefined; port: number } {
  const parsed = toAddress(address);
  if (parsed === undefined) {
    throw new UsageError(
      "METRICS_ADDRESS",
      `--metrics-addr ${JSON.stringify(address)} is not an address. Write HOST:PORT, such as 127.0.0.1:8080, or :8080 for every interface.`,
    );
  }
  return parsed;
}

function probeReply(problems: readonly string[]): Reply {
  if (problems.length === 0) return { status: 200, body: "ok\n" };
  return { status: 503, body: problems.map((problem) => `${printable(problem)}\n`).join("") };
}

/** Serves /metrics, /healthz, /livez and /readyz. */
export async function serveMetrics(address: string, settings: MetricsSettings): Promise<MetricsServer> {
  const { host, port } = parseAddress(address);
  const metrics = new Metrics(settings);
  collectDefaultMetrics({ register: metrics.registry });
  let phase: "starting" | "running" | "stopping" = "starting";
  const whole: Seen = { metrics, watches: [], unsent: 0 };
  const clusters = new Map<string, Seen>();
  let queues: Queues | undefined;
  let storeProblem: (() => string | undefined) | undefined;
  let failure: string | undefined;
  let admissionProblem: (() => string | undefined) | undefined;

  /** Without a fleet, and with one whose clusters all answer, these are the stalled watches. */
  const unhealthy = (): string[] => [
    ...stalled(whole),
    ...[...clusters].flatMap(
      ([name, seen]) =>
        describeOutage(name, seen.health, Date.now()) ??
        stalled(seen).map((watch) => `in the cluster ${name}, ${watch}`),
    ),
  ];

  function forCluster(cluster: string): Observer {
    const own = new Metrics(settings, { fleet: metrics, cluster });
    const seen: Seen = { metrics: own, watches: [], unsent: 0 };
    clusters.set(cluster, seen);
    own.clusterChecked(undefined);
    own.expectReconciles();
    const observer = observerOf(seen);
    return {
      ...observer,
      // A removed cluster's forwarder reports once more as it stops.
      forwarderReported(report) {
        if (clusters.get(cluster) === seen) observer.forwarderReported?.(report);
      },
      clusterChecked(health) {
        seen.health = health;
        own.clusterChecked(health);
      },
      clusterRemoved() {
        clusters.delete(cluster);
        own.clusterRemoved();
      },
    };
  }

  async function answer(path: string | undefined): Promise<Reply> {
    if (path === "/readyz" && admissionProblem) return probeReply([admissionProblem() ?? []].flat());
    if (failure !== undefined && /^\/(health|live|ready)z$/.test(path ?? "")) return probeReply([failure]);
    if (path === "/healthz") return probeReply(unhealthy());
    // A fleet connects afresh to a cluster that is down, which is all that a restart would do for it.
    if (path === "/livez") return probeReply(needsRestart(whole) ? stalled(whole) : []);
    const unready = phase === "running" ? storeProblem?.() : phase;
    if (path === "/readyz") return probeReply(unready === undefined ? [] : [unready]);
    if (path !== "/metrics") return { status: 404, body: "Try /metrics, /healthz, /livez or /readyz.\n" };
    // The other metrics matter most when the store is away.
    if (queues !== undefined && unready === undefined) await metrics.measureQueues(queues);
    return { status: 200, body: await metrics.registry.metrics(), type: metrics.registry.contentType };
  }

  const server = createServer(async (request, response) => {
    const { status, body, type } = await answer(request.url?.split("?")[0]).catch(
      (error): Reply => ({ status: 500, body: `${printable(messageOf(error))}\n` }),
    );
    response.writeHead(status, { "content-type": type ?? "text/plain; charset=utf-8" }).end(body);
  });
  await once(server.listen({ host, port }), "listening").catch((cause) => {
    const message = `Cannot serve metrics on ${address} (${messageOf(cause)}). Give --metrics-addr a free port on this machine.`;
    throw new ShardloopError("METRICS_LISTEN", message, { cause });
  });
  const bound = server.address() as AddressInfo;

  return {
    url: `http://${bound.family === "IPv6" ? `[${bound.address}]` : bound.address}:${bound.port}`,
    observer: { ...observerOf(whole), forCluster },
    started(workerQueues, problem) {
      storeProblem = problem;
      phase = "running";
      queues = workerQueues;
      if (queues !== undefined && settings.fleet === undefined) metrics.expectReconciles();
    },
    servesAdmission(problem) {
      admissionProblem = problem;
    },
    standingBy: () => forgetForwarder(whole),
    failed(reason) {
      failure = reason;
      queues = undefined;
    },
    stopping() {
      phase = "stopping";
    },
    async close() {
      server.close().closeAllConnections();
      await once(server, "close");
    },
  };
}
