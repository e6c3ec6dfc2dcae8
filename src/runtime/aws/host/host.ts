import { systemClock } from "../../../base/clock.ts";
import { fingerprint } from "../../../base/fingerprint.ts";
import { type Config, configSchema } from "../../../config/schema.ts";
import { type Definitions, toSettings } from "../../../config/settings.ts";
import type { Engine, Logger, Settings } from "../../../engine/index.ts";
import type { Cluster } from "../../../kube/cluster.ts";
import type { Tracing } from "../../../telemetry/traces/environment.ts";
import type { EventBus } from "../event-bus.ts";
import { ENV } from "../names.ts";
import type { SqsQueue } from "../queue.ts";
import { createStoreAndBus } from "../store-and-bus.ts";
import { Telemetry } from "../telemetry.ts";
import { FunctionCluster } from "./cluster.ts";
import { variable } from "./environment.ts";
import { countingFreezes } from "./function-clock.ts";

/** What a bundle's generated entry hands to `createHandler`. */
export interface Deployment {
  /** The config file as JSON. */
  readonly config: unknown;
  readonly handlers: Definitions;
  connect(): Promise<Cluster>;
  /** Only with `aws.tracing`. */
  createTracing?(log: Logger): Tracing | undefined;
}

/** What one instance of a function keeps between invocations: clients and connections. */
export interface Host {
  /** Of its `aws` and `forwarder` sections, only `aws.metrics` is as deployed. */
  readonly config: Config;
  readonly engine: Engine;
  readonly cluster: FunctionCluster;
  readonly events: EventBus;
  readonly telemetry: Telemetry;
  readonly tracing?: Tracing;
  /** How long an invocation may wait for its spans to be sent, if not as long as usual. */
  readonly flushMs?: number;
}

/** Makes no call, so that a cold start cannot fail on the network. */
export function createHost({ config, handlers, connect, createTracing }: Deployment, queue?: SqsQueue): Host {
  const clock = countingFreezes(systemClock);
  const parsed = configSchema.parse(config);
  const telemetry = new Telemetry({
    stack: variable(ENV.stack),
    level: process.env[ENV.logLevel],
    metrics: parsed.aws.metrics,
    // Lambda's console.log puts text in front of each line, which hides embedded metrics.
    write: (line) => process.stdout.write(line),
  });
  const { log } = telemetry;
  const settings = toSettings(parsed, handlers);
  const names = { table: variable(ENV.table), bus: variable(ENV.bus) };
  const { store, bus, events } = createStoreAndBus({ names, clock, queue, log });
  const cluster = new FunctionCluster(connect, clock, log);
  const tracing = createTracing?.(log);
  const engine = { settings, cluster, store, bus, clock, log, observer: tracing?.addTo({}) ?? {} };
  return { config: parsed, engine, cluster, events, telemetry, tracing };
}

/** Tells one deployed config from another. */
export function configFingerprint(settings: Settings): string {
  const handlers = settings.handlers.map(({ definition, rawOptions, mode }) => [
    definition.name,
    rawOptions,
    mode,
  ]);
  // The URL is known only after the first deploy, and no function reads it.
  const admission = settings.admission && {
    ...settings.admission,
    url: undefined,
    hooks: settings.admission.hooks.map(({ path, mode, rawOptions }) => [path, mode, rawOptions]),
  };
  // A kubeconfig's path is made absolute on the operator's machine, and means nothing to a function.
  const fleet = settings.fleet && {
    ...settings.fleet,
    clusters: settings.fleet.clusters.map(({ kubeconfig: _path, ...entry }) => entry),
  };
  return fingerprint({ ...settings, handlers, admission, ...(fleet && { fleet }) });
}
