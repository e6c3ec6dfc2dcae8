import { ShardloopError } from "../../../src/base/errors.ts";
import {
  type Delivery,
  type DeliveryOutcome,
  Fleet,
  FleetWorker,
  Forwarder,
  keepCatchingUp,
  resyncCluster,
  type Settings,
  type Store,
  superviseFleet,
} from "../../../src/engine/index.ts";
import type { Cluster } from "../../../src/kube/cluster.ts";
import { ApiError } from "../../../src/kube/errors.ts";
import { ApiServer } from "../api-server.ts";
import { Process } from "../process.ts";
import { Queues } from "../queues.ts";
import type { Scene } from "../scene.ts";
import type { World } from "../world.ts";

export const SHARD = "only";

export const OUTAGES = {
  hangs: () => new Promise<never>(() => {}),
  refuses: () => Promise.reject(new ShardloopError("KUBE_UNREACHABLE", "connection refused")),
  "has lost its credentials": () => Promise.reject(new ApiError(401, "unauthorized")),
};

/** One cluster. Its open watches outlast an outage, so that requests go on arriving for it. */
export class SimulatedCluster {
  readonly name: string;
  readonly server: ApiServer;
  outage: keyof typeof OUTAGES | undefined;

  constructor(world: World, name: string, position: number) {
    this.name = name;
    this.server = new ApiServer(world);
    // Each new kube-system has another uid.
    for (let count = 0; count < position; count++) {
      const { metadata, ...type } = this.server.remove(
        this.server.find("Namespace", { name: "kube-system" }),
      );
      this.server.put({ ...type, metadata: { name: metadata.name } });
    }
  }

  clientFor(process: Process): Cluster {
    const client: any = this.server.clientFor(process);
    const calls = ["get", "list", "create", "patch", "delete"].map((verb) => [
      verb,
      (...args: unknown[]) => (this.outage ? process.call(OUTAGES[this.outage]) : client[verb](...args)),
    ]);
    return { ...client, ...Object.fromEntries(calls) };
  }
}

/** Hosts a fleet as functions would: one forwarder for all clusters, and workers that share nothing but the store. */
export class FleetHosts {
  readonly queues: Queues;
  onOutcome = (_outcome: DeliveryOutcome): void => {};
  readonly #scene: Scene;
  readonly #settings: Settings;
  readonly #clusters: readonly SimulatedCluster[];
  readonly #idle: { process: Process; worker: FleetWorker }[] = [];
  #started = 0;

  constructor(scene: Scene, settings: Settings, clusters: readonly SimulatedCluster[]) {
    this.#scene = scene;
    this.#settings = settings;
    this.#clusters = clusters;
    this.queues = new Queues(scene.world, scene.chances, (_, batch) => this.#work(batch));
    this.#keepForwarding();
    if (scene.config.resync) this.#keepResyncing();
  }

  #start(role: string): { process: Process; fleet: Fleet } {
    const { world, chances, store: whole } = this.#scene;
    const process = new Process(world, `${role}-${this.#started++}`, chances);
    const log = (fields: object, message: string) =>
      world.trace(() => `${process.name} logs: ${message} ${JSON.stringify(fields)}`);
    const store: Store = {
      get: (...args) => process.call(() => whole.get(...args)),
      list: (...args) => process.call(() => whole.list(...args)),
      put: (...args) => process.call(() => whole.put(...args)),
      delete: (...args) => process.call(() => whole.delete(...args)),
    };
    const fleet = new Fleet({
      settings: this.#settings,
      store,
      bus: this.queues.busFor(process, SHARD),
      clock: process.clock,
      log: { debug() {}, info: log, warn: log, error: log },
      observer: {},
      connect: async (entry) => this.#clusters.find(({ name }) => name === entry?.name)!.clientFor(process),
    });
    return { process, fleet };
  }

  async #work(deliveries: Delivery[]): Promise<DeliveryOutcome[]> {
    const warm = this.#idle.findIndex(({ process }) => process.alive && !process.frozen);
    const cold = () => {
      const { process, fleet } = this.#start("worker");
      return { process, worker: new FleetWorker(fleet, SHARD) };
    };
    const instance = warm === -1 ? cold() : this.#idle.splice(warm, 1)[0]!;
    const outcomes = await instance.worker.handleBatch(deliveries);
    for (const outcome of outcomes) this.onOutcome(outcome);
    this.#idle.push(instance);
    return outcomes;
  }

  #keepForwarding(): void {
    const { world } = this.#scene;
    const { process, fleet } = this.#start("forwarder");
    process.onDeath = () => void world.after(world.between(100, 20_000), () => this.#keepForwarding());
    void superviseFleet(
      fleet,
      {
        whileUp(cluster, signal) {
          const forwarder = new Forwarder(cluster.engine, { takeOver: "when-indexed", heartbeatMs: 15_000 });
          void forwarder.active.then(() => keepCatchingUp(cluster, signal));
          return forwarder.run(signal);
        },
      },
      new AbortController().signal,
    );
  }

  #keepResyncing(): void {
    this.#scene.world.after(60_000, async () => {
      this.#keepResyncing();
      const clusters = await this.#start("resync")
        .fleet.clusters()
        .catch(() => undefined);
      for (const cluster of clusters?.values() ?? []) resyncCluster(cluster).catch(() => {});
    });
  }
}
