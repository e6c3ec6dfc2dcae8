import { whenAborted } from "../../base/abort.ts";
import { atMost, backoff, sleep, systemClock } from "../../base/clock.ts";
import { messageOf, UsageError } from "../../base/errors.ts";
import { type AdmissionEngine, Reviewer } from "../../engine/index.ts";
import type { MetricsServer } from "../../telemetry/server.ts";
import { hostOf } from "../../webhook/configurations.ts";
import { type EndpointOptions, serveEndpoint } from "../../webhook/endpoint.ts";
import { clientConfigFor, configurationTypes, type WebhookAddress } from "../../webhook/hooks.ts";
import { fromFiles, type IdentitySource, selfSigned } from "../../webhook/identity.ts";
import type { RunningEngine } from "../runtime.ts";
import { lateClock, lateStore } from "./late-store.ts";

const RESTART = { firstMs: 200, maxMs: 5000 };
/** How long a new replica waits to learn the pauses, before it takes reviews without them. */
const PAUSES_WAIT_MS = 3000;

export interface AdmissionOptions
  extends Pick<EndpointOptions, "host" | "port" | "clientCaFile" | "clientNames" | "timing"> {
  readonly address: WebhookAddress;
  /** Default: certificates of its own. */
  readonly certDir?: string;
  /** In place of either. */
  readonly source?: IdentitySource;
  /** How long it goes on answering after the signal to stop. */
  readonly drainMs: number;
}

export interface AdmissionParts extends Omit<AdmissionEngine, "store" | "clock"> {
  readonly metrics?: Pick<MetricsServer, "url" | "servesAdmission">;
  /** Runs the engine until the signal. */
  reconcile(stop: AbortSignal, onStart: (engine: RunningEngine) => void): Promise<unknown>;
}

/** A process that exited would take admission with it, and the database's own pod might be waiting for that. */
async function keepReconciling(
  { reconcile, log }: AdmissionParts,
  onChange: (engine: RunningEngine | undefined) => void,
  stop: AbortSignal,
): Promise<void> {
  let lastFailure: string | undefined;
  for (let failures = 1; !stop.aborted; failures++) {
    let storeLost: AbortSignal | undefined;
    try {
      await reconcile(stop, (engine) => {
        ({ storeLost } = engine);
        onChange(engine);
      });
    } catch (error) {
      onChange(undefined);
      // Starting again would begin with an empty store, which is for an operator to decide.
      if (storeLost?.aborted) await whenAborted(stop);
      if (error instanceof UsageError || storeLost?.aborted) throw error;
      if (messageOf(error) !== lastFailure)
        log.error({ error: messageOf(error) }, "cannot reconcile, and will try again; admission goes on");
      lastFailure = messageOf(error);
      await sleep(systemClock, backoff(systemClock, failures, RESTART), stop);
    }
  }
}

/** Serves admission from before the engine starts until the signal, whatever becomes of the engine and its store. */
export async function runWithAdmission(
  options: AdmissionOptions,
  parts: AdmissionParts,
  stop: AbortSignal,
): Promise<void> {
  const { address, certDir, drainMs } = options;
  const { settings, cluster, log, observer, metrics } = parts;
  let running: RunningEngine["engine"];
  const [store, clock] = [lateStore(() => running?.store), lateClock(() => running?.clock)];
  const reviewer = new Reviewer({ settings, cluster, log, observer, store, clock });
  const paths = new Set(settings.admission?.hooks.map(({ path }) => path));
  const base = new URL(settings.admission?.url ?? "https://service").pathname.replace(/\/$/, "");
  const hosts = [hostOf(clientConfigFor(settings, address, ""))];
  const targets = address.keepCaBundle ? configurationTypes(settings) : [];
  const tried = new AbortController();
  const endpoint = await serveEndpoint({
    ...options,
    log,
    source:
      options.source ??
      (certDir === undefined
        ? selfSigned(hosts)
        : // Behind a proxy that ends TLS, the API server never sees this certificate.
          fromFiles(certDir, address.keepCaBundle ? hosts : [])),
    targets: targets.map((type) => ({ cluster, type, name: address.name, log })),
    prepare: async () => {
      await atMost(systemClock, PAUSES_WAIT_MS, whenAborted(tried.signal), stop);
      await reviewer.sync(PAUSES_WAIT_MS);
      reviewer.start();
    },
    route(whole) {
      // A proxy may or may not pass on the path of `admission.url`.
      const path = [whole.slice(whole.startsWith(base) ? base.length : 0), whole].find((one) =>
        paths.has(one),
      );
      return path === undefined ? undefined : (call) => reviewer.answer({ ...call, path });
    },
  });
  metrics?.servesAdmission(() => (stop.aborted ? "stopping" : endpoint.problem()));
  const hooks = settings.admission?.hooks.map(({ path, mode }) => [path, mode]) ?? [];
  log.info(
    { admission: endpoint.url, metrics: metrics?.url, hooks: Object.fromEntries(hooks) },
    "serving admission",
  );
  void endpoint.ready.then(() => endpoint.problem() ?? log.info({}, "admission is ready"));

  // The engine stops last, since reviews need its store.
  const drained = new AbortController();
  const onChange = (engine: RunningEngine | undefined): void => {
    running = engine?.engine;
    tried.abort();
  };
  const reconciling = keepReconciling(parts, onChange, drained.signal);
  try {
    await Promise.race([reconciling, whenAborted(stop)]);
    log.info({ drainMs }, "answering the last reviews; signal again to stop at once");
  } finally {
    tried.abort();
    await endpoint.close(stop.aborted ? drainMs : 0);
    await reviewer.stop();
    drained.abort();
  }
  await reconciling;
}
