import { onAbort } from "../../base/abort.ts";
import { systemClock } from "../../base/clock.ts";
import { UsageError } from "../../base/errors.ts";
import {
  bindCluster,
  type Connector,
  type Engine,
  type Forwarder,
  type ForwarderReport,
  type Logger,
  type Observer,
  recoverAlone,
  type Settings,
  silentLogger,
} from "../../engine/index.ts";
import type { Cluster } from "../../kube/cluster.ts";
import type { FleetAccess, RunningEngine, RunningFleet } from "../../ops/runtime.ts";
import { runInProcess, type Service, workerFor } from "../in-process.ts";
import { LocalBus } from "./bus.ts";
import { refuseIfCopied } from "./copied.ts";
import type { DirectoryGuard } from "./directory-guard.ts";
import { lockDirectory } from "./lock.ts";
import { openLocalState } from "./open.ts";

const HEARTBEAT_MS = 1000;

export interface LocalOptions {
  readonly settings: Settings;
  /** The caller closes it. */
  readonly cluster: Cluster;
  readonly stateDir: string;
  readonly log?: Logger;
  readonly observer?: Observer;
  /** Replaces parts of the engine, to inject faults. */
  readonly intercept?: (engine: Engine) => Engine;
}

export interface LocalEngine extends RunningEngine {
  readonly engine: Engine;
  report(): ForwarderReport;
  /** Requests that are unsent, waiting or being worked on. Timers do not count. */
  backlog(): number;
}

export type LocalFleetOptions = Omit<LocalOptions, "cluster" | "intercept"> & FleetAccess;

type Parts = Omit<Engine, "cluster">;

async function hostLocally<S extends Service>(
  options: Omit<LocalOptions, "cluster" | "intercept">,
  serve: (parts: Parts, guard: DirectoryGuard) => S & { readonly parts: Parts },
): Promise<RunningEngine & { readonly service: S; readonly bus: LocalBus }> {
  const { settings, stateDir, log = silentLogger, observer = {} } = options;
  const state = await openLocalState(stateDir);
  const { guard } = state;
  const bus = new LocalBus(state.journal, settings.shards, log, settings.handlers);
  const service = serve({ settings, store: state.store, bus, clock: systemClock, log, observer }, guard);
  let unlock = async (): Promise<void> => {};
  const close = async (): Promise<void> => {
    await bus.drain();
    await state.close();
    await unlock();
  };
  try {
    unlock = await lockDirectory(state.store, stateDir, guard);
    // Under the lock, which `copy` holds until it has left its mark.
    refuseIfCopied(stateDir);
    await service.prepare();
    await recoverAlone(service.parts);
    await bus.start((shard) => service.consumerFor(shard));
  } catch (error) {
    await close();
    throw error;
  }

  const running = service.run({
    forwarder: { takeOver: "now", heartbeatMs: HEARTBEAT_MS },
    discardExpired: () => state.store.discardExpired(),
    stopDelivering: () => void bus.drain(),
    close,
  });
  onAbort(guard.lost, () => void running.stop().catch(() => {}));
  const checking = setInterval(() => guard.poll(), HEARTBEAT_MS);
  const done = running.done.finally(() => {
    clearInterval(checking);
    guard.lost.throwIfAborted();
  });
  // Callers need not await it.
  done.catch(() => {});
  return {
    ready: running.ready,
    stop: running.stop,
    done,
    storeLost: guard.lost,
    queues: state.journal,
    service,
    bus,
  };
}

/**
 * Runs the whole system in this process. It rejects, with nothing left running, if the state
 * directory is in use, copied, unusable or another cluster's, or if the cluster cannot be reached.
 */
export async function startLocal(options: LocalOptions): Promise<LocalEngine> {
  const { cluster, intercept = (engine) => engine } = options;
  // A fleet's settings name no one cluster, and have none's ceiling on the mode.
  if (options.settings.fleet !== undefined && options.settings.clusterLabels === undefined)
    throw new UsageError(
      "FLEET_NEEDS_CLUSTER",
      "This works on one cluster, and the config has a fleet. Choose one with --cluster.",
    );
  let forwarder!: Forwarder;
  const { service, bus, ...running } = await hostLocally(options, (parts, guard) => {
    const engine = intercept({ ...parts, cluster: guard.protect(cluster) });
    return {
      parts: engine,
      prepare: () => bindCluster(engine),
      serves: () => false,
      consumerFor: (shard) => workerFor(engine, shard),
      run(host) {
        const started = runInProcess(engine, host);
        ({ forwarder } = started);
        return started;
      },
    };
  });
  return {
    ...running,
    engine: service.parts,
    report: () => forwarder.report(),
    backlog: () => forwarder.unsent + bus.backlog,
  };
}

/** Likewise for a fleet, which starts whether or not its clusters can be reached. */
export async function startLocalFleet(options: LocalFleetOptions): Promise<RunningFleet> {
  const { fleetService } = await import("../fleet-in-process.ts");
  const {
    service,
    bus: _bus,
    ...running
  } = await hostLocally(options, (parts, guard) => {
    const connect: Connector = async (entry) => guard.protect(await options.connect(entry));
    return { ...fleetService({ ...parts, connect }, options.discover), parts };
  });
  return { ...running, fleet: service.fleet, engine: service.fleet.parts };
}
