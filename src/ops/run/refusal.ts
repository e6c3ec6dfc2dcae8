import { type Logger, refusalToStart, type Settings } from "../../engine/index.ts";
import type { Cluster } from "../../kube/cluster.ts";
import { MUTATING, readConfiguration, VALIDATING } from "../../webhook/configurations.ts";

/** Admission waits for this, so an API server that is slow means that it cannot tell. */
const PATIENCE_MS = 3000;

interface Start {
  readonly settings: Settings;
  readonly cluster: Cluster;
  readonly log: Logger;
  /** The name of the webhook configurations that this process is to serve. */
  readonly webhooks: string | undefined;
}

async function mayBeCalled(
  { cluster, settings }: Start,
  name: string,
  signal: AbortSignal,
): Promise<boolean> {
  const types = new Set(
    settings.admission?.hooks.map(({ type }) => (type === "mutate" ? MUTATING : VALIDATING)),
  );
  const reads = [...types].map((type) => readConfiguration(cluster, type, name, signal));
  return Promise.all(reads).then(
    (all) => all.some(({ configuration }) => configuration !== undefined),
    () => true,
  );
}

/** Rejects if a handler's `preflight` refuses the cluster, unless an exit could leave a webhook unanswered. */
export async function refuseUnfitCluster(start: Start): Promise<void> {
  const { settings, cluster, log, webhooks } = start;
  const signal = AbortSignal.timeout(PATIENCE_MS);
  const refusal = await refusalToStart(settings, cluster, signal);
  if (refusal === undefined) return;
  if (webhooks === undefined || !(await mayBeCalled(start, webhooks, signal))) throw refusal;
  log.error(
    { error: refusal.message, webhooks },
    "a handler refuses this cluster, and will not reconcile; staying up, since the API server may call these webhooks",
  );
}
