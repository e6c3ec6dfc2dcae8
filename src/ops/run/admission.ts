import { whenAborted } from "../../base/abort.ts";
import { atMost, backoff, sleep, systemClock } from "../../base/clock.ts";
import { messageOf, UsageError } from "../../base/errors.ts";
import type { Settings } from "../../engine/index.ts";
import type { MetricsServer } from "../../telemetry/server.ts";
import { hostOf } from "../../webhook/configurations.ts";
import { type EndpointOptions, serveEndpoint } from "../../webhook/endpoint.ts";
import { clientConfigFor, type WebhookAddress } from "../../webhook/hooks.ts";
import { fromFiles, type IdentitySource, selfSigned } from "../../webhook/identity.ts";
import { unknownPathLog } from "../../webhook/paths.ts";
import type { RunningEngine } from "../runtime.ts";
import { Reviewers, type ReviewersParts } from "./reviewers.ts";

const RESTART = { firstMs: 200, maxMs: 5000 };
/** How long a new replica waits for the store, before it takes reviews without it. */
const STORE_WAIT_MS = 3000;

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

export interface AdmissionParts extends Omit<ReviewersParts, "address" | "running"> {
  readonly metrics?: Pick<MetricsServer, "url" | "servesAdmission">;
  /** Runs the engine until the signal. */
  reconcile(stop: AbortSignal, onStart: (engine: RunningEngine) => void): Promise<unknown>;
}

function identitySource({ address, certDir }: AdmissionOptions, settings: Settings): IdentitySource {
  const hosts = [hostOf(clientConfigFor(settings, address, ""))];
  // A fleet needs a URL, but the cluster that it grew from may still call the Service.
  const { service } = address;
  if (certDir === undefined)
    return selfSigned(settings.fleet && service ? [...hosts, hostOf({ service })] : hosts);
  // Behind a proxy that ends TLS, the API server never sees this certificate.
  return fromFiles(certDir, address.keepCaBundle ? hosts : []);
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
  const { address, drainMs } = options;
  const { settings, log, metrics } = parts;
  let running: RunningEngine["engine"];
  const reviewers = new Reviewers({ ...parts, address, running: () => running });
  const base = new URL(settings.admission?.url ?? "https://service").pathname.replace(/\/$/, "");
  const logUnknown = unknownPathLog(log, systemClock);
  const endpoint = await serveEndpoint({
    ...options,
    log,
    source: options.source ?? identitySource(options, settings),
    // A proxy may or may not pass on the path of `admission.url`.
    async route(path) {
      const responder =
        (await reviewers.route(path.slice(path.startsWith(base) ? base.length : 0))) ??
        (await reviewers.route(path));
      if (responder === undefined) logUnknown(path);
      return responder;
    },
  });
  metrics?.servesAdmission(() => (stop.aborted ? "stopping" : endpoint.problem()));
  await reviewers.refresh(endpoint);
  const hooks = Object.fromEntries(settings.admission?.hooks.map(({ path, mode }) => [path, mode]) ?? []);
  const under = settings.fleet && "/clusters/NAME";
  log.info({ admission: endpoint.url, metrics: metrics?.url, hooks, under }, "serving admission");

  // The engine stops last, since reviews need its store.
  const [tried, closing, closed] = [new AbortController(), new AbortController(), new AbortController()];
  const onChange = (engine: RunningEngine | undefined): void => {
    running = engine?.engine;
    if (running !== undefined && !closing.signal.aborted)
      void reviewers.refresh(endpoint).then(() => tried.abort());
    else tried.abort();
  };
  const reconciling = keepReconciling(parts, onChange, closed.signal);
  const serving = (async (): Promise<void> => {
    await atMost(systemClock, STORE_WAIT_MS, whenAborted(tried.signal), closing.signal);
    await reviewers.start(STORE_WAIT_MS);
    await endpoint.becomeReady();
    if (!closing.signal.aborted) log.info({}, "admission is ready");
  })();
  const refreshing = reviewers.keepRefreshing(endpoint, closing.signal);
  try {
    await Promise.race([reconciling, whenAborted(stop)]);
    log.info({ drainMs }, "answering the last reviews; signal again to stop at once");
  } finally {
    closing.abort();
    await Promise.all([endpoint.close(stop.aborted ? drainMs : 0), serving, refreshing]);
    await reviewers.close();
    closed.abort();
  }
  await reconciling;
}
