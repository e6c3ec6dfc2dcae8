import { listMembers } from "../../../engine/index.ts";
import { FunctionCluster } from "../host/cluster.ts";
import { configFingerprint, type Host } from "../host/host.ts";
import type { SelfCheck } from "../host/self-check.ts";
import type { FunctionKind } from "../names.ts";
import { BATCH_SOCKETS, type FleetDeployment, unknownCluster } from "./host.ts";

const CONNECT_MS = 10_000;

/** The answer to a doctor event: about one cluster, or without a name about what the fleet shares. */
export async function fleetSelfCheck(
  host: Host,
  { connect }: FleetDeployment,
  kind: FunctionKind,
  name: string | undefined,
  deadline: number,
): Promise<SelfCheck> {
  const { engine } = host;
  const config = configFingerprint(engine.settings);
  const { checkStackAccess, checkClusterAccess } = await import("../doctor/self-check.ts");
  if (name === undefined) return { config, checks: await checkStackAccess(host, kind) };
  const members = await listMembers({ ...engine, connect: (entry) => connect(entry, BATCH_SOCKETS) });
  const member = members.find((one) => one.name === name && !one.removed);
  if (member === undefined) throw unknownCluster(name);
  const { settings, store } = member;
  // Not through the breaker, which would only repeat what the store says.
  const cluster = new FunctionCluster(
    () => member.connect({ signal: AbortSignal.timeout(CONNECT_MS) }),
    engine.clock,
    engine.log,
  );
  try {
    const own = { ...host, cluster, engine: { ...engine, settings, store, cluster } };
    return { config, checks: await checkClusterAccess(own, kind, deadline) };
  } finally {
    await cluster.close();
  }
}
