import { randomBytes } from "node:crypto";
import type { MatchCondition } from "../api/admission.ts";
import { ConfigMap } from "../api/kinds.ts";
import { sleep, systemClock } from "../base/clock.ts";
import { ShardloopError } from "../base/errors.ts";
import { isRecord } from "../base/json.ts";
import { type AdmissionEngine, Reviewer, type Settings, webhookEntries } from "../engine/index.ts";
import type { Cluster } from "../kube/cluster.ts";
import { hasStatus } from "../kube/errors.ts";
import { encodeBundle } from "../webhook/ca-bundle.ts";
import { makeCertificate } from "../webhook/certificate.ts";
import { MUTATING, VALIDATING } from "../webhook/configurations.ts";
import { type KeyPair, listen, type Responder } from "../webhook/listener.ts";

const HOST = "127.0.0.1";
const PROBE_LABEL = "shardloop.dev/probe";
const PROBE_PATIENCE_MS = 30_000;
const CONFIGURATIONS = { mutate: MUTATING, validate: VALIDATING };

let certificate: Promise<KeyPair> | undefined;

export interface LocalHooksOptions {
  /** Of the webhook configurations. Any of that name are replaced. */
  readonly name: string;
  /** May write webhook configurations. */
  readonly admin: Cluster;
  /** Added to each hook's own. */
  readonly matchConditions?: readonly MatchCondition[];
}

export interface LocalHooks {
  /** Resolves once the API server has stopped calling them. */
  close(): Promise<void>;
}

/** An API server hears of a webhook configuration a moment after it is stored. A hook of our own shows when. */
class Probe {
  readonly #token = randomBytes(6).toString("hex");
  #calls = 0;

  readonly respond: Responder = async ({ body }) => {
    this.#calls++;
    const review: unknown = JSON.parse(body);
    const uid = isRecord(review) && isRecord(review.request) ? review.request.uid : "";
    const answer = {
      apiVersion: "admission.k8s.io/v1",
      kind: "AdmissionReview",
      response: { uid, allowed: true },
    };
    return { status: 200, body: JSON.stringify(answer) };
  };

  get webhook(): object {
    return {
      name: "probe.local.shardloop.dev",
      admissionReviewVersions: ["v1"],
      rules: [{ apiGroups: [""], apiVersions: ["v1"], resources: ["configmaps"], operations: ["CREATE"] }],
      objectSelector: { matchLabels: { [PROBE_LABEL]: this.#token } },
      failurePolicy: "Ignore",
      sideEffects: "None",
    };
  }

  /** Waits until one request makes this many calls. */
  async until(cluster: Cluster, calls: number): Promise<void> {
    // No hook sees this namespace, so none can refuse the probe.
    const metadata = {
      generateName: "probe-",
      namespace: "kube-system",
      labels: { [PROBE_LABEL]: this.#token },
    };
    const start = systemClock.monotonic();
    while (systemClock.monotonic() - start < PROBE_PATIENCE_MS) {
      this.#calls = 0;
      await cluster.create(ConfigMap, { apiVersion: "v1", kind: "ConfigMap", metadata }, { dryRun: true });
      if (this.#calls === calls) return;
      await sleep(systemClock, 10);
    }
    throw new ShardloopError(
      "ADMISSION_UNREACHED",
      `The API server does not follow the webhook configurations. It must run on this machine, with webhook admission on.`,
    );
  }
}

/** For 127.0.0.1. The API server is told to trust it. */
export function localCertificate(): Promise<KeyPair> {
  certificate ??= makeCertificate([HOST]);
  return certificate;
}

/** Serves the engine's hooks on loopback, to a throwaway control plane. It resolves once they are in force. */
export async function serveLocalHooks(
  engine: AdmissionEngine,
  options: LocalHooksOptions,
): Promise<LocalHooks> {
  const reviewer = new Reviewer(engine);
  const listener = await listen({
    host: HOST,
    port: 0,
    certificate: await localCertificate(),
    log: engine.log,
    route: (path) => (call) => reviewer.answer({ ...call, path }),
  });
  const stop = (): Promise<void> => listener.close().finally(() => reviewer.stop());
  try {
    reviewer.start();
    const hooks = await callHooksAt(listener.url, engine.settings, options);
    return { close: () => hooks.close().finally(stop) };
  } catch (error) {
    await stop();
    throw error;
  }
}

/** Points the control plane at whatever serves the hooks there with `localCertificate`, and waits until it follows. */
export async function callHooksAt(
  url: string,
  settings: Settings,
  { name, admin, matchConditions = [] }: LocalHooksOptions,
): Promise<LocalHooks> {
  const pair = await localCertificate();
  const probe = new Probe();
  const listener = await listen({ host: HOST, port: 0, certificate: pair, route: () => probe.respond });
  const clientConfig = (to: string): object => ({ url: to, caBundle: encodeBundle([pair.cert]) });
  const unlessGone = (error: unknown): void => {
    if (!hasStatus(error, 404)) throw error;
  };

  async function close(): Promise<void> {
    try {
      await Promise.all(
        Object.values(CONFIGURATIONS).map((type) => admin.delete(type, { name }).catch(unlessGone)),
      );
      await probe.until(admin, 0);
    } finally {
      await listener.close();
    }
  }

  try {
    for (const [hookType, type] of Object.entries(CONFIGURATIONS)) {
      const webhooks = webhookEntries(settings)
        .filter(({ hook }) => hook.type === hookType)
        .map(({ hook, webhook }) => ({
          ...webhook,
          matchConditions: [...matchConditions, ...(webhook.matchConditions ?? [])],
          clientConfig: clientConfig(url + hook.path),
        }));
      const manifest = {
        apiVersion: `${type.group}/${type.version}`,
        kind: type.kind,
        metadata: { name },
        webhooks: [...webhooks, { ...probe.webhook, clientConfig: clientConfig(`${listener.url}/probe`) }],
      };
      await admin.patch(type, { name }, manifest, { type: "apply", force: true, fieldManager: "shardloop" });
    }
    await probe.until(admin, Object.keys(CONFIGURATIONS).length);
  } catch (error) {
    await close().catch(() => {});
    throw error;
  }
  return { close };
}
