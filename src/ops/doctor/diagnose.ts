import { messageOf } from "../../base/errors.ts";
import { modesOf, type Settings } from "../../engine/index.ts";
import type { Cluster } from "../../kube/cluster.ts";
import type { WebhookAddress } from "../../webhook/hooks.ts";
import type { RuntimeState } from "../operator.ts";
import type { Runtime } from "../runtime.ts";
import { attempt, type Check } from "./checks.ts";
import { checkCrds } from "./crds.ts";
import { checkCluster } from "./doctor.ts";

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
    const { checkAdmission } = await import("./admission.ts");
    const cluster = await connect();
    return checkAdmission(settings, webhooks, cluster).finally(() => cluster.close());
  });
  return { checks: [...checks, ...admission] };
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
  const checks = await attempt("kubeconfig", async () => {
    const cluster = await connect();
    const found = await checkCluster({ settings, cluster, store: state?.store });
    // Not in checkCluster, which would bring the CRD generator into the functions' bundles.
    return isConnected(found) ? [...found, ...(await checkCrds(settings, cluster))] : found;
  });
  await state?.close();
  return [...opening, ...checks];
}
