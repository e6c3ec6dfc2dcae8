import { sleep, systemClock } from "../../../base/clock.ts";
import { stackTarget } from "../../../config/aws.ts";
import { loadConfig } from "../../../config/load.ts";
import { toSettings } from "../../../config/settings.ts";
import type { Engine, Logger } from "../../../engine/index.ts";
import { bindCluster } from "../../../engine/index.ts";
import { serveMetrics } from "../../../telemetry/server.ts";
import { connectorFor } from "../../connect.ts";
import { openAws } from "../open.ts";
import { runForwarder } from "./forward.ts";

const RESTART_MS = 1000;

export interface ReplicaOptions {
  /** The config's path. */
  readonly config: string;
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly stage?: string;
  readonly region?: string;
  readonly metricsAddr?: string;
  readonly log: Logger;
}

/** `shardloop forward`: forwards while it holds the lease, and otherwise stands by, until the signal. */
export async function runReplica(options: ReplicaOptions, stop: AbortSignal): Promise<void> {
  const { metricsAddr, log } = options;
  const { config, definitions } = await loadConfig(options.config, {
    onWarning: (message) => log.warn({}, message),
  });
  const settings = toSettings(config, definitions);
  const target = stackTarget(config.aws, options);
  const opened: { close(): unknown }[] = [];
  try {
    const metrics = metricsAddr === undefined ? undefined : await serveMetrics(metricsAddr, settings);
    if (metrics) {
      opened.push(metrics);
      log.info({ url: metrics.url }, "serving metrics and probes");
    }
    const cluster = settings.fleet ? undefined : await connectorFor(options, { config, settings })(undefined);
    if (cluster) opened.push(cluster);
    const stack = await openAws(settings, target, log);
    opened.push(stack);

    const { store, bus, events } = stack;
    const observer = metrics?.observer ?? {};
    const parts = { settings, store, bus, clock: systemClock, log, observer };
    const engine: Engine | undefined = cluster && { ...parts, cluster };
    if (engine) await bindCluster(engine);
    // A standby counts as ready, or a rollout could never get past its first pod.
    metrics?.started();
    stop.addEventListener("abort", () => metrics?.stopping());
    if (engine === undefined) {
      const { forwardAsReplica } = await import("../fleet/replica.ts");
      log.info({ ...target }, "standing by for each cluster's lease");
      return await forwardAsReplica(options, { config, settings }, { ...parts, events }, stop);
    }
    while (!stop.aborted) {
      log.info({ ...target }, "standing by for the lease");
      await runForwarder({ engine, events }, { takeOver: "when-free" }, stop);
      metrics?.standingBy();
      await sleep(engine.clock, RESTART_MS, stop);
    }
  } finally {
    await Promise.all(opened.map((resource) => resource.close()));
  }
}
