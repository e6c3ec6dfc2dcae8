import {
  type ActiveHandler,
  type Delivery,
  type DeliveryOutcome,
  type Engine,
  Forwarder,
  type ForwarderReport,
  type ItemKey,
  resync,
  type Settings,
  type Store,
  Worker,
} from "../../src/engine/index.ts";
import { parseSelector } from "../../src/kube/selector.ts";
import { EXCLUDED_NAMESPACE } from "./kinds.ts";
import { NO_FAULTS, Process } from "./process.ts";
import { Queues } from "./queues.ts";
import type { Scene } from "./scene.ts";

export const RECONCILE_TIMEOUT_MS = 20_000;
const MINUTE_MS = 60_000;

const SHARDS = ["one", "two"].map((name) => ({
  name,
  selectorText: `shard=${name}`,
  selector: parseSelector(`shard=${name}`),
  concurrency: 5,
}));

/** Hosts the real engine as a serverless platform would: it starts processes, and replaces those that die. */
export class Installation {
  readonly queues: Queues;
  readonly #scene: Scene;
  readonly #processes = new Set<Process>();
  readonly #forwarders = new Set<Process>();
  readonly #idleWorkers: { shard: string; process: Process; worker: Worker }[] = [];
  #settings: Settings;
  #leaseHolder: { process: Process; report: ForwarderReport } | undefined;
  #started = 0;

  constructor(scene: Scene) {
    this.#scene = scene;
    this.#settings = this.#currentSettings();
    this.queues = new Queues(scene.world, scene.chances, (shard, batch) => this.#work(shard, batch));
    this.queues.onAccepted = (process, request) => scene.emit("published", process, request);
    scene.startCommand = () => this.#engineFor(new Process(scene.world, "command", NO_FAULTS));
    scene.on("redeployed", () => {
      this.#settings = this.#currentSettings();
      scene.world.trace(() => `redeployed with ${JSON.stringify(scene.config)}`);
      for (const process of [...this.#processes]) process.kill();
    });
    scene.on("rolledOut", () => {
      this.#settings = this.#currentSettings();
      scene.world.trace(() => `only code ${scene.config.code} is left`);
      for (const process of [...this.#processes])
        if (scene.codeOf.get(process) !== scene.config.code) process.kill();
    });
    for (let count = 0; count < scene.config.forwarders; count++) this.#keepForwarding();
    this.#keepResyncing();
  }

  /** One that the caller hosts, and replaces when it dies. */
  startProcess(role: string, mostSkewMs?: number): { process: Process; engine: Engine } {
    const process = this.#start(role, mostSkewMs);
    return { process, engine: this.#engineFor(process) };
  }

  /** What the faults have left that may still cause work. */
  whatIsUnderWay(): string | undefined {
    for (const process of this.#processes) {
      if (!process.alive) this.#processes.delete(process);
      else if (process.frozen) return `${process.name} is frozen`;
    }
    const { process, report } = this.#leaseHolder ?? {};
    if (!process?.alive || report === undefined) return "no forwarder holds the lease";
    const unwell = report.watches.find(({ state }) => state !== "watching" && state !== "missing");
    if (unwell) return `the watch of ${unwell.resource} is ${unwell.state}`;
    // One that only stands by would take most of the time of the rest of the run.
    for (const other of this.#forwarders) if (other !== process) other.kill();
    for (const { request, receives } of this.queues.messages) {
      if (this.#scene.hasLastingFault(request.handler, request.object.name)) continue;
      if (request.cause !== "timer" || receives > 0)
        return `a request for ${request.object.name} is still on its way`;
    }
    return undefined;
  }

  #currentSettings(code = this.#scene.config.code): Settings {
    const { handlers, config } = this.#scene;
    return {
      clusterName: "simulation",
      handlers: handlers.map(
        (handler): ActiveHandler => ({
          definition: handler.define(),
          codeFingerprint: String(code),
          options: { code },
          rawOptions: {},
          mode: config.mode,
          ...config.handlers[handler.name],
        }),
      ),
      shards: SHARDS,
      namespaces: { exclude: [EXCLUDED_NAMESPACE] },
      deletesPerHour: config.deletesPerHour,
      requestsPerSecond: config.requestsPerSecond,
      reconcileTimeoutMs: RECONCILE_TIMEOUT_MS,
      resyncPeriodMs: (config.rollsOut && !config.resync ? 24 * 60 : 5) * MINUTE_MS,
      watchTimeoutMs: config.watchTimeoutMs,
    };
  }

  /** A worker's role is its shard. */
  #start(role: string, mostSkewMs = this.#scene.config.skewMs): Process {
    const { world, chances } = this.#scene;
    const name = `${role}-${this.#started++}`;
    const skewMs = mostSkewMs && world.diceFor(`clock of ${name}`).between(-mostSkewMs, mostSkewMs);
    const process = new Process(world, name, chances, skewMs);
    this.#processes.add(process);
    return process;
  }

  #engineFor(process: Process, shard?: string): Engine {
    const scene = this.#scene;
    const log = (fields: object, message: string) =>
      scene.world.trace(() => `${process.name} logs: ${message} ${JSON.stringify(fields)}`);
    const { code, otherCode } = scene.config;
    const hasOther = otherCode !== undefined && scene.world.diceFor(`code of ${process.name}`).random() < 0.5;
    scene.codeOf.set(process, hasOther ? otherCode : code);
    // Whether resync has a period to speak of can change during the run.
    const isFresh = hasOther || scene.config.rollsOut;
    return {
      settings: isFresh ? this.#currentSettings(scene.codeOf.get(process)) : this.#settings,
      clock: process.clock,
      log: { debug() {}, info() {}, warn: log, error: log },
      observer: {
        reconcileStarted: (handler) => scene.emit("reconcileStarted", process, handler),
        reconciled: (report) => scene.emit("reconciled", process, report),
        forwarderReported: (report) => {
          this.#leaseHolder = { process, report };
        },
      },
      aroundEffect(_, run) {
        scene.effectCaller = process;
        return run();
      },
      cluster: scene.server.clientFor(process),
      bus: this.queues.busFor(process, shard),
      store: this.#storeFor(process),
    };
  }

  #storeFor(process: Process): Store {
    const scene = this.#scene;
    const { store, records } = scene;
    const stored = (key: ItemKey, value: unknown) => {
      const id = `${key.partition} ${key.id}`;
      const before = records.get(id);
      if (value === undefined) records.delete(id);
      else records.set(id, value);
      if (id !== "control forwarder" && !id.startsWith("history"))
        scene.world.trace(() => `${process.name} stores ${id} ${JSON.stringify(value, briefly)}`);
      scene.emit("stored", process, key, value, before);
    };
    return {
      get: (key) => process.call(() => store.get(key)),
      list: (partition, query) => process.call(() => store.list(partition, query)),
      put: (key, write) =>
        process.call(async () => {
          const result = await store.put(key, write);
          if (result.ok) stored(key, write.value);
          return result;
        }),
      delete: (key, revision) =>
        process.call(async () => {
          const result = await store.delete(key, revision);
          if (result.ok) stored(key, undefined);
          return result;
        }),
    };
  }

  async #work(shard: string, deliveries: Delivery[]): Promise<DeliveryOutcome[]> {
    const idle = this.#idleWorkers.findIndex(
      (warm) => warm.shard === shard && warm.process.alive && !warm.process.frozen,
    );
    const instance = idle === -1 ? this.#newWorker(shard) : this.#idleWorkers.splice(idle, 1)[0]!;
    for (const { request } of deliveries) this.#scene.emit("delivered", request);
    const outcomes = await instance.worker.handleBatch(deliveries);
    await instance.process.hop();
    this.#idleWorkers.push(instance);
    return outcomes;
  }

  #newWorker(shard: string) {
    const process = this.#start(shard);
    return { shard, process, worker: new Worker(this.#engineFor(process, shard), shard) };
  }

  #keepForwarding(): void {
    const { world, config } = this.#scene;
    const process = this.#start("forwarder");
    this.#forwarders.add(process);
    process.onDeath = () => {
      this.#forwarders.delete(process);
      world.after(world.between(100, 40_000), () => {
        if (world.faulty || this.#forwarders.size === 0) this.#keepForwarding();
      });
    };
    const stop = new AbortController();
    if (world.random() < config.handOver)
      process.clock.after(world.between(0, MINUTE_MS), () => world.strikes("hand-over", 1) && stop.abort());
    const takeOver = world.strikes("take-over", config.handOver) ? "when-indexed" : "when-free";
    const exit = () => process.kill();
    new Forwarder(this.#engineFor(process), { takeOver, heartbeatMs: 15_000 })
      .run(stop.signal)
      .then(exit, exit);
  }

  #keepResyncing(): void {
    const { world, config } = this.#scene;
    world.after(MINUTE_MS, () => this.#keepResyncing());
    if (!config.resync && !config.rollsOut) return;
    const engine = this.#engineFor(this.#start("resync"));
    const hurried = world.strikes("resync out of time", 0.3);
    resync(engine, { deadline: hurried ? engine.clock.now() : undefined }).catch(() => {});
  }
}

function briefly(key: string, value: any): unknown {
  if (key === "last") return value?.outcome;
  if (key === "object") return value?.name;
  return ["packed", "format", "handler", "full"].includes(key) ? undefined : value;
}
