import { onAbort, whenAborted } from "../../base/abort.ts";
import { messageOf } from "../../base/errors.ts";
import {
  type Connector,
  type Discover,
  type Logger,
  modesOf,
  type Observer,
  type Settings,
} from "../../engine/index.ts";
import type { KubeconfigCluster } from "../../kube/auth/kubeconfig.ts";
import type { MetricsServer } from "../../telemetry/server.ts";
import { loadTracing } from "../../telemetry/traces/load.ts";
import { requireAccess } from "../doctor/preflight.ts";
import type { RunningEngine, Runtime } from "../runtime.ts";
import { unmatchedSelectors } from "../waves.ts";
import type { AdmissionOptions } from "./admission.ts";

const LAST_FLUSH_MS = 3000;

export interface RunOptions {
  readonly settings: Settings;
  readonly runtime: Pick<Runtime, "start" | "startFleet" | "logFields">;
  readonly log: Logger;
  readonly metricsAddr?: string;
  /** Only for a config that has hooks. */
  readonly admission?: AdmissionOptions;
  /** Default: all. */
  readonly shards?: readonly string[];
  readonly connect: Connector<KubeconfigCluster>;
  readonly discover?: Discover;
  /** Wraps a step that may be slow, so that the caller can show it. */
  during(label: string, step: () => Promise<void>): Promise<void>;
}

export interface RunResult {
  /** False if the signal came before the engine was started. */
  readonly started: boolean;
}

/** `cluster` is absent for a fleet, whose engines connect by themselves. */
type Connected = RunOptions & {
  readonly cluster?: KubeconfigCluster;
  readonly metrics?: MetricsServer;
  readonly observer: Observer;
};

/** Undefined if the signal came first. */
async function start(options: Connected, stop: AbortSignal): Promise<RunningEngine | undefined> {
  const { settings, runtime, log, metrics, observer, shards, cluster, during, connect, discover } = options;
  const parts = { log, observer, shards, onStandby: metrics?.standingBy };
  if (cluster === undefined)
    return stop.aborted ? undefined : runtime.startFleet?.({ ...parts, connect, discover });
  await during(`Connecting to ${cluster.server}`, () => requireAccess(settings, cluster, stop)).catch(
    (error) => {
      if (!stop.aborted) throw error;
    },
  );
  return stop.aborted ? undefined : runtime.start({ ...parts, cluster });
}

async function reconcileUntil(
  stop: AbortSignal,
  options: Connected,
  onStart: (engine: RunningEngine) => void,
): Promise<void> {
  const { settings, runtime, log, metrics, shards, cluster } = options;
  const engine = await start(options, stop);
  if (engine === undefined) return;
  onStart(engine);
  log.info(
    {
      server: cluster?.server,
      context: cluster?.context,
      clusters: settings.fleet?.clusters.map(({ name }) => name),
      handlers: modesOf(settings),
      shards: shards ?? settings.shards.map(({ name }) => name),
      selector: settings.watchSelector?.text,
      ...runtime.logFields,
      metrics: metrics?.url,
    },
    "starting",
  );
  const known = settings.fleet?.discovers ? [] : (settings.fleet?.clusters ?? []);
  for (const warning of unmatchedSelectors(settings, known)) log.warn({}, warning);
  const { storeLost } = engine;
  onAbort(storeLost, (error) => {
    log.error({ error: messageOf(error) }, "the store is lost; writing has stopped");
    metrics?.failed(messageOf(error));
  });
  const done = engine.done.catch(async (error: unknown) => {
    // The probes give the reason until a supervisor acts on them. Without any, only an exit would be noticed.
    if (storeLost?.aborted && metrics !== undefined) await whenAborted(stop);
    throw error;
  });
  const ended = Promise.race([done, whenAborted(stop)]);
  await Promise.race([engine.ready, ended]);
  if (!stop.aborted) {
    metrics?.started(engine.queues, engine.storeProblem);
    log.info({}, "ready");
  }
  await ended;
  storeLost?.throwIfAborted();

  log.info({}, "finishing the reconciles under way; signal again to stop at once");
  metrics?.stopping();
  await engine.stop();
}

/** Runs the engine until the signal, and lets the reconciles under way finish. */
export async function runEngine(options: RunOptions, stop: AbortSignal): Promise<RunResult> {
  const { settings, log, metricsAddr, admission, connect } = options;
  const metrics =
    metricsAddr === undefined
      ? undefined
      : await (await import("../../telemetry/server.ts")).serveMetrics(metricsAddr, {
          ...settings,
          servedShards: options.shards,
        });
  const tracing = await loadTracing(log);
  const observer = tracing?.addTo(metrics?.observer ?? {}) ?? metrics?.observer ?? {};
  const cluster = settings.fleet === undefined ? await connect(undefined) : undefined;
  if (cluster !== undefined && settings.handlers.some(({ definition }) => definition.preflight)) {
    const { refuseUnfitCluster } = await import("./refusal.ts");
    await refuseUnfitCluster({ settings, cluster, log, webhooks: admission?.address.name });
  }
  let started = false;
  const reconcile = (until: AbortSignal, onStart?: (engine: RunningEngine) => void): Promise<void> =>
    reconcileUntil(until, { ...options, cluster, metrics, observer }, (engine) => {
      started = true;
      onStart?.(engine);
    });
  if (admission === undefined) await reconcile(stop);
  else {
    const { runWithAdmission } = await import("./admission.ts");
    await runWithAdmission(
      admission,
      { settings, cluster, connect, log, observer, metrics, reconcile },
      stop,
    );
  }
  await Promise.all([cluster?.close(), metrics?.close(), tracing?.flush(LAST_FLUSH_MS)]);
  if (started) log.info({}, "stopped");
  return { started };
}
