import { onAbort } from "../../base/abort.ts";
import { sleep } from "../../base/clock.ts";
import { messageOf } from "../../base/errors.ts";
import {
  bindCluster,
  classifyError,
  type Engine,
  type Forwarder,
  type ForwarderOptions,
  type ForwarderReport,
  type Settings,
} from "../../engine/index.ts";
import type { FleetAccess, RunningEngine, RunningFleet, StartParts } from "../../ops/runtime.ts";
import {
  type InProcessHost,
  type Running,
  runInProcess,
  runningUntil,
  type Service,
  workerFor,
} from "../in-process.ts";
import { PostgresBus } from "./bus/bus.ts";
import type { Connection } from "./connection.ts";
import { DatabaseHealth } from "./health.ts";
import { openPostgres } from "./open.ts";
import { warnOfOtherConfigs } from "./other-configs.ts";

const FORWARDER: ForwarderOptions = { takeOver: "when-free", heartbeatMs: 1000, leaseMs: 10_000 };
const RESTART_MS = 1000;

export interface ReplicaOptions extends StartParts {
  readonly settings: Settings;
  readonly connection: Connection;
  /** The shards that its workers take. Default: all. */
  readonly shards?: readonly string[];
  /** Replaces parts of the engine, to inject faults. */
  readonly intercept?: (engine: Engine) => Engine;
}

export interface Replica extends RunningEngine {
  readonly engine: Engine;
  report(): ForwarderReport | undefined;
}

export type FleetReplicaOptions = Omit<ReplicaOptions, "cluster" | "intercept"> & FleetAccess;

async function hostReplica<S extends Service>(
  options: Omit<ReplicaOptions, "cluster" | "intercept">,
  serve: (parts: Omit<Engine, "cluster">) => S,
): Promise<RunningEngine & { readonly service: S }> {
  const { settings, connection, observer } = options;
  const state = await openPostgres(connection, settings.clusterName);
  const { store, clock } = state;
  const health = new DatabaseHealth(state, options.log);
  const log = health.withoutRepeats();
  const { shards, handlers, namespaces } = settings;
  const serves = (cluster: string): boolean => service.serves(cluster);
  const bus = new PostgresBus(
    state.database,
    { shards, handlers, namespaces, only: options.shards, serves },
    log,
  );
  const service = serve({ settings, store, bus, clock, log, observer });
  await service.prepare().catch(async (error: unknown) => {
    await state.close();
    throw error;
  });

  const stopped = new AbortController();
  void health.watch(stopped.signal);
  bus.start((shard) => service.consumerFor(shard));
  const running = service.run({
    forwarder: FORWARDER,
    beside: (engine, signal) => void warnOfOtherConfigs(engine, signal),
    discardExpired: () => store.discardExpired(),
    stopDelivering: () => void bus.drain(),
    async close() {
      await bus.drain();
      stopped.abort();
      await state.close();
    },
  });
  return { ...running, service, queues: state.queues, storeProblem: () => health.problem() };
}

/** Stands by, and then forwards until another replica takes the lease, again and again. The workers go on throughout. */
function runInTerms(
  engine: Engine,
  host: InProcessHost,
  { onTerm, onStandby }: { onTerm(forwarder: Forwarder): void; onStandby?(): void },
): Running {
  const { clock, log } = engine;
  const stopping = new AbortController();
  host.beside?.(engine, stopping.signal);
  // At once, so that nothing new starts while the forwarder saves its cursors.
  onAbort(stopping.signal, () => host.stopDelivering());
  let markReady = (): void => {};
  const indexed = new Promise<void>((resolve) => {
    markReady = resolve;
  });

  async function serveOneTerm(): Promise<void> {
    const term = runInProcess(engine, { ...host, stopDelivering() {}, async close() {} });
    const { forwarder } = term;
    onTerm(forwarder);
    void Promise.race([forwarder.active, forwarder.standingBy]).then(markReady);
    void forwarder.standingBy.then(() => log.info({}, "standing by: another replica forwards"));
    void forwarder.active.then(() => log.info({}, "this replica forwards"));
    // The failure is heard below.
    await term.done.finally(onAbort(stopping.signal, () => void term.stop().catch(() => {})));
  }

  const done = (async (): Promise<void> => {
    try {
      while (!stopping.signal.aborted) {
        await serveOneTerm().catch((error: unknown) => {
          if (classifyError(error).is === "store-unusable") throw error;
          log.warn({ error: messageOf(error) }, "the forwarder could not start; trying again");
        });
        onStandby?.();
        await sleep(clock, RESTART_MS, stopping.signal);
      }
    } finally {
      await host.close();
    }
  })();
  return runningUntil(stopping, indexed, done);
}

/**
 * Runs one of any number of replicas. All of them work, and the one with the lease also forwards and
 * resyncs. It rejects, with nothing left running, if the database or the cluster cannot be reached.
 */
export async function startReplica(options: ReplicaOptions): Promise<Replica> {
  const { cluster, onStandby, intercept = (engine) => engine } = options;
  let forwarder: Forwarder | undefined;
  const onTerm = (started: Forwarder): void => {
    forwarder = started;
  };
  const { service, ...running } = await hostReplica(options, (parts) => {
    const engine = intercept({ ...parts, cluster });
    return {
      engine,
      prepare: () => bindCluster(engine),
      serves: () => false,
      consumerFor: (shard: string) => workerFor(engine, shard),
      run: (host: InProcessHost) => runInTerms(engine, host, { onTerm, onStandby }),
    };
  });
  return { ...running, engine: service.engine, report: () => forwarder?.report() };
}

/** Likewise for a fleet. Each cluster has a lease of its own, and none need be reachable. */
export async function startFleetReplica(options: FleetReplicaOptions): Promise<RunningFleet> {
  const { connect, discover } = options;
  const { fleetService } = await import("../fleet-in-process.ts");
  const { service, ...running } = await hostReplica(options, (parts) =>
    fleetService({ ...parts, connect }, discover),
  );
  return { ...running, fleet: service.fleet, engine: service.fleet.parts };
}
