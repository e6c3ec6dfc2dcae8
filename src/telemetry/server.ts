import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { collectDefaultMetrics } from "prom-client";
import { toAddress } from "../base/address.ts";
import { messageOf, ShardloopError, UsageError } from "../base/errors.ts";
import { printable } from "../base/printable.ts";
import type { Observer, Queues, Settings, WatchHealth } from "../engine/index.ts";
import { Metrics } from "./metrics.ts";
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
export async function serveMetrics(
  address: string,
  settings: Pick<Settings, "handlers" | "shards" | "admission">,
): Promise<MetricsServer> {
  const { host, port } = parseAddress(address);
  const metrics = new Metrics(settings);
  collectDefaultMetrics({ register: metrics.registry });
  let phase: "starting" | "running" | "stopping" = "starting";
  let watches: readonly WatchHealth[] = [];
  let unsent = 0;
  let queues: Queues | undefined;
  let storeProblem: (() => string | undefined) | undefined;
  let failure: string | undefined;
  let admissionProblem: (() => string | undefined) | undefined;

  const stalled = (): string[] =>
    watches.filter(({ state }) => state === "stalled").map((watch) => describeWatch(watch, Date.now()));

  async function answer(path: string | undefined): Promise<Reply> {
    if (path === "/readyz" && admissionProblem) return probeReply([admissionProblem() ?? []].flat());
    if (failure !== undefined && /^\/(health|live|ready)z$/.test(path ?? "")) return probeReply([failure]);
    if (path === "/healthz") return probeReply(stalled());
    if (path === "/livez") return probeReply(needsRestart({ watches, unsent }) ? stalled() : []);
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
    observer: {
      reconcileStarted: (handler, shard) => metrics.reconcileStarted(handler, shard),
      reconciled: (report) => metrics.reconciled(report),
      reviewed: (report) => metrics.reviewed(report),
      watchTroubled: (watch, incident) => metrics.watchTroubled(watch, incident),
      resynced: (report) => metrics.resynced(report),
      forwarderReported(report) {
        ({ watches, unsent } = report);
        metrics.forwarderReported(report);
      },
    },
    started(workerQueues, problem) {
      storeProblem = problem;
      phase = "running";
      queues = workerQueues;
      if (queues !== undefined) metrics.expectReconciles();
    },
    servesAdmission(problem) {
      admissionProblem = problem;
    },
    standingBy() {
      watches = [];
      metrics.forgetWatches();
    },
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
