import { onAbort, whenAborted } from "../../base/abort.ts";
import { messageOf } from "../../base/errors.ts";
import type { Logger, Settings } from "../../engine/index.ts";
import type { KubeconfigCluster } from "../../kube/auth/kubeconfig.ts";
import type { MetricsServer } from "../../telemetry/server.ts";
import { requireAccess } from "../doctor/preflight.ts";
import type { RunningEngine, Runtime } from "../runtime.ts";
import type { AdmissionOptions } from "./admission.ts";

export interface RunOptions {
  readonly settings: Settings;
  readonly runtime: Pick<Runtime, "start" | "logFields">;
  readonly log: Logger;
  readonly metricsAddr?: string;
  /** Only for a config that has hooks. */
  readonly admission?: AdmissionOptions;
  /** Default: all. */
  readonly shards?: readonly string[];
  connect(): Promise<KubeconfigCluster>;
  /** Wraps a step that may be slow, so that the caller can show it. */
  during(label: string, step: () => Promise<void>): Promise<void>;
}

export interface RunResult {
  /** False if the signal came before the engine was started. */
  readonly started: boolean;
}

async function reconcileUntil(
  stop: AbortSignal,
  options: RunOptions & { readonly cluster: KubeconfigCluster; readonly metrics?: MetricsServer },
  onStart: (engine: RunningEngine) => void,
): Promise<void> {
  const { settings, runtime, log, metrics, shards, cluster, during } = options;
  await during(`Connecting to ${cluster.server}`, () => requireAccess(settings, cluster, stop)).catch(
    (error) => {
      if (!stop.aborted) throw error;
    },
  );
  if (stop.aborted) return;

  const engine = await runtime.start({
    cluster,
    log,
    observer: metrics?.observer ?? {},
    shards,
    onStandby: metrics?.standingBy,
  });
  onStart(engine);
  log.info(
    {
      server: cluster.server,
      context: cluster.context,
      handlers: Object.fromEntries(settings.handlers.map(({ definition, mode }) => [definition.name, mode])),
      shards: shards ?? settings.shards.map(({ name }) => name),
      selector: settings.watchSelector?.text,
      ...runtime.logFields,
      metrics: metrics?.url,
    },
    "starting",
  );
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
      : await (await import("../../telemetry/server.ts")).serveMetrics(metricsAddr, settings);
  const cluster = await connect();
  let started = false;
  const reconcile = (until: AbortSignal, onStart?: (engine: RunningEngine) => void): Promise<void> =>
    reconcileUntil(until, { ...options, cluster, metrics }, (engine) => {
      started = true;
      onStart?.(engine);
    });
  if (admission === undefined) await reconcile(stop);
  else {
    const { runWithAdmission } = await import("./admission.ts");
    const observer = metrics?.observer ?? {};
    await runWithAdmission(admission, { settings, cluster, log, observer, metrics, reconcile }, stop);
  }
  await Promise.all([cluster.close(), metrics?.close()]);
  if (started) log.info({}, "stopped");
  return { started };
}
