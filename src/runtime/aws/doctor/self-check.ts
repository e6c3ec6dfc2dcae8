import { readLease, readPauses } from "../../../engine/index.ts";
import { attempt, type Check } from "../../../ops/doctor/checks.ts";
import { type CheckTarget, checkCluster } from "../../../ops/doctor/doctor.ts";
import { checkGrants } from "../../../ops/doctor/permissions.ts";
import { requireConnection } from "../../../ops/doctor/preflight.ts";
import { engineGrants, handlerGrants, hookGrants, READS } from "../../../ops/grants.ts";
import type { Host } from "../host/host.ts";
import type { FunctionKind } from "../names.ts";

const LONGEST_MS = 45_000;
const ANSWER_MS = 3000;

/** The forwarder and resync only read whole objects. */
async function checkReading(target: CheckTarget): Promise<Check> {
  const { settings, cluster, signal } = target;
  await requireConnection(cluster, signal);
  const grants = [
    ...engineGrants(),
    ...settings.handlers.flatMap((handler) => handlerGrants(handler, settings)),
  ];
  const reads = grants.filter(({ verb, resource }) => READS.includes(verb) && !resource.includes("/"));
  return checkGrants("permissions", reads, target);
}

async function checkReviewing(target: CheckTarget): Promise<Check> {
  const { settings, cluster, signal } = target;
  await requireConnection(cluster, signal);
  const grants = (settings.admission?.hooks ?? []).flatMap((hook) => hookGrants(hook, settings));
  return checkGrants("permissions", grants, target);
}

export async function checkStackAccess(
  { engine: { store }, events }: Host,
  kind: FunctionKind,
): Promise<Check[]> {
  const reaches = (name: string, call: () => Promise<unknown>): Promise<Check[]> =>
    attempt(name, async () => {
      await call();
      return { name, status: "ok", detail: "The function's role and network reach it" };
    });
  const checks = [
    kind === "admission" ? [] : reaches("bus access", () => events.assertExists()),
    reaches("table access", () => (kind === "admission" ? readPauses(store) : readLease(store))),
  ];
  return (await Promise.all(checks)).flat();
}

export function checkClusterAccess(host: Host, kind: FunctionKind, deadline: number): Promise<Check[]> {
  const { settings, store, clock } = host.engine;
  const signal = AbortSignal.timeout(Math.max(Math.min(deadline - clock.now() - ANSWER_MS, LONGEST_MS), 0));
  return attempt("connection", async () => {
    // Afresh, so that a secret which has just been mended is seen.
    await host.cluster.close();
    const target = { settings, store, signal, cluster: await host.cluster.connected() };
    if (kind === "admission") return checkReviewing(target);
    return kind === "reconcile" ? checkCluster(target) : checkReading(target);
  });
}

/** What a function finds with its own role and network. It changes nothing and never rejects. */
export async function checkFromInside(host: Host, kind: FunctionKind, deadline: number): Promise<Check[]> {
  return (await Promise.all([checkStackAccess(host, kind), checkClusterAccess(host, kind, deadline)])).flat();
}
