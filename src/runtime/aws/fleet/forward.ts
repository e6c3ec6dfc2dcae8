import { sleptThrough } from "../../../base/clock.ts";
import { messageOf } from "../../../base/errors.ts";
import {
  type Engine,
  type Forwarder,
  fleetStoreOf,
  isAlive,
  readLease,
  type ServedCluster,
  updateRecord,
} from "../../../engine/index.ts";
import { lambdaCapacity, reportCapacity } from "../host/capacity.ts";
import { deploymentOf, type ForwardResult, LIST_MS, reasonToRelieve, WRAP_UP_MS } from "../host/forward.ts";
import type { Host } from "../host/host.ts";
import { forwardFleet, HEARTBEAT_MS, LEASE_MS } from "./forwarders.ts";
import { FEW_SOCKETS, type FleetDeployment, fleetOf } from "./host.ts";
import { readTenure, TENURE, type Tenure } from "./tenure.ts";

/** One cluster's bound. A function of 256 MB holds 10,000 pods with room to spare. */
const OBJECTS_PER_MB = 50;

/** With no forwarder by then, every cluster is down or has a pod. */
const CONNECTED_BY_MS = 10_000;

type ForwardHost = Pick<Host, "engine" | "events" | "telemetry">;

function reasonToRun(
  tenure: Tenure | undefined,
  own: Pick<Tenure, "config">,
  now: number,
): string | undefined {
  if (tenure === undefined || tenure.expiresAt <= now) return "no invocation watches the fleet";
  return (
    reasonToRelieve(tenure.endsAt, now) ??
    (tenure.config === own.config ? undefined : "the holder has another config")
  );
}

/** Writes the tenure if `accepts` gives anything for the stored one, and gives that. */
async function writeTenure<T>(
  { store, clock }: Engine,
  tenure: Tenure,
  accepts: (stored: Tenure | undefined) => T | undefined,
): Promise<T | undefined> {
  const { result } = await updateRecord({ store: fleetStoreOf(store), clock }, TENURE, (stored) => {
    const result = accepts(stored);
    return { write: result === undefined ? undefined : tenure, result };
  });
  return result;
}

/**
 * One of the minutely invocations. Most find another at work and return at once. A successor takes each cluster
 * over as soon as it has listed that one, and its predecessor ends when it has none left.
 */
export async function forwardFleetOnSchedule(
  host: ForwardHost,
  deployment: Pick<FleetDeployment, "connect">,
  deadline: number,
): Promise<ForwardResult> {
  const { engine, events, telemetry } = host;
  const { clock, log, settings } = engine;
  const endsAt = deadline - WRAP_UP_MS;
  const own = { holder: clock.token(), endsAt, config: deploymentOf(settings) };
  const lasting = (ms: number): Tenure => ({ ...own, expiresAt: clock.now() + ms });
  const reason = await writeTenure(engine, lasting(LEASE_MS), (stored) =>
    reasonToRun(stored, own, clock.now()),
  );
  if (reason === undefined) return { outcome: "not-needed" };
  log.info({ reason }, "becoming the forwarder");

  const over = new AbortController();
  const forwarders = new Map<ServedCluster, Forwarder>();
  let isRelieved = false;
  const endIfIdle = (): void => void (isRelieved && forwarders.size === 0 && over.abort());
  /** A successor that has died gives the fleet back. */
  const isOurs = (stored: Tenure | undefined): true | undefined =>
    stored === undefined || stored.holder === own.holder || stored.expiresAt <= clock.now() || undefined;
  async function renew(lastsMs: number): Promise<void> {
    try {
      isRelieved = (await writeTenure(engine, lasting(lastsMs), isOurs)) === undefined;
    } catch (error) {
      log.warn({ error: messageOf(error) }, "could not renew the tenure");
    }
    endIfIdle();
  }
  async function keepTenure(): Promise<void> {
    while (await sleptThrough(clock, HEARTBEAT_MS, over.signal)) await renew(LEASE_MS);
  }
  async function mayStart({ engine: { store } }: ServedCluster): Promise<boolean> {
    const lease = await readLease(store);
    if (lease === undefined || !isAlive(lease, clock.now())) return !isRelieved;
    // A pod has no end, and is never relieved.
    if (lease.endsAt === undefined) return false;
    // The holder is a predecessor or a successor, and only the tenure says which.
    isRelieved = !isOurs(await readTenure(engine.store));
    endIfIdle();
    return !isRelieved;
  }
  function onChange(cluster: ServedCluster, forwarder: Forwarder | undefined): void {
    if (forwarder === undefined) forwarders.delete(cluster);
    else forwarders.set(cluster, forwarder);
    endIfIdle();
  }

  const startedAt = clock.monotonic();
  const capacity = lambdaCapacity(LIST_MS);
  const fleet = fleetOf(host, deployment, FEW_SOCKETS);
  const cancel = clock.after(endsAt - clock.now(), () => over.abort());
  const stopReporting = reportCapacity(clock, telemetry, capacity, () => {
    const watches = [...forwarders.values()].flatMap((forwarder) => forwarder.report().watches);
    return forwarders.size === 0 && clock.monotonic() - startedAt > CONNECTED_BY_MS ? undefined : { watches };
  });
  const keeping = keepTenure();
  try {
    const mostObjects = capacity.memoryMb * OBJECTS_PER_MB;
    await forwardFleet(
      fleet,
      events,
      { takeOver: "when-indexed", endsAt, mostObjects, mayStart, onChange },
      over.signal,
    );
    return { outcome: isRelieved ? "replaced" : "stopped" };
  } finally {
    over.abort();
    cancel();
    stopReporting();
    await keeping;
    await renew(0);
  }
}
