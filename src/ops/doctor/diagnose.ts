import { messageOf } from "../../base/errors.ts";
import { modesOf, type Settings } from "../../engine/index.ts";
import type { Cluster } from "../../kube/cluster.ts";
import type { WebhookAddress } from "../../webhook/hooks.ts";
import type { RuntimeState } from "../operator.ts";
import type { Runtime } from "../runtime.ts";
import { attempt, type Check } from "./checks.ts";
import { checkCrds } from "./crds.ts";
import { type CheckTarget, checkCluster } from "./doctor.ts";

export interface Diagnosis {
  readonly checks: readonly Check[];
}

export interface DiagnoseOptions {
  readonly configFile: string;
  readonly settings: Settings;
  readonly runtime: Pick<Runtime, "check">;
  /** Of `run`. Without it, admission is not checked. */
  readonly webhooks?: WebhookAddress;
  connect(): Promise<Cluster>;
}

function isConnected(checks: readonly Check[]): boolean {
  return checks.some(({ name, status }) => name === "connection" && status === "ok");
}

/** What the config holds, then the runtime's own checks. It changes nothing and never rejects. */
export async function diagnose({
  configFile,
  settings,
  runtime,
  webhooks,
  connect,
}: DiagnoseOptions): Promise<Diagnosis> {
  const handlers = Object.entries(modesOf(settings)).map(([name, mode]) => `${name} (${mode})`);
  const shards = settings.shards.length === 1 ? "1 shard" : `${settings.shards.length} shards`;
  const config: Check = {
    name: "config",
    status: "ok",
    detail: `${configFile}: ${handlers.join(", ")}; ${shards}`,
  };
  const checks = [config, ...(await runtime.check(connect))];
  if (webhooks === undefined || !isConnected(checks)) return { checks };
  const admission = await attempt("admission", async () => {
    const cluster = await connect();
    return checkWebhooks(settings, webhooks, cluster).finally(() => cluster.close());
  });
  return { checks: [...checks, ...admission] };
}

/** Nothing without an address. It never rejects. */
export async function checkWebhooks(
  settings: Settings,
  webhooks: WebhookAddress | undefined,
  cluster: Cluster,
  isFirst?: boolean,
): Promise<Check[]> {
  if (webhooks === undefined) return [];
  return attempt("admission", async () =>
    (await import("./admission.ts")).checkAdmission(settings, webhooks, cluster, { isFirst }),
  );
}

/** Apart from checkCluster, which would otherwise bring the CRD generator into the functions' bundles. */
export async function checkWithCrds(target: CheckTarget): Promise<Check[]> {
  const found = await checkCluster(target);
  return isConnected(found) ? [...found, ...(await checkCrds(target.settings, target.cluster))] : found;
}

/** Nothing else can be checked without a config. */
export function diagnoseBrokenConfig(error: unknown): Diagnosis {
  return { checks: [{ name: "config", status: "failed", detail: messageOf(error) }] };
}

/** The checks of a runtime whose engine reaches the store and the cluster as this process does. */
export async function checkFromHere(
  settings: Settings,
  open: () => Promise<RuntimeState | undefined>,
  connect: () => Promise<Cluster>,
  checkStore: (state: RuntimeState | undefined) => Promise<Check[]> = async () => [],
): Promise<Check[]> {
  let state: RuntimeState | undefined;
  const opening = await attempt("store", async () => {
    state = await open();
    return checkStore(state);
  });
  const checks =
    settings.fleet !== undefined
      ? []
      : await attempt("kubeconfig", async () =>
          checkWithCrds({ settings, cluster: await connect(), store: state?.store }),
        );
  await state?.close();
  return [...opening, ...checks];
}
