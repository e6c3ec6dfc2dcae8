import type { Engine } from "../../src/engine/engine.ts";
import { Forwarder } from "../../src/engine/forwarder/forwarder.ts";
import { silentLogger } from "../../src/engine/observer.ts";
import { resync } from "../../src/engine/resync/resync.ts";
import type { Mode, Settings } from "../../src/engine/settings.ts";
import type { Store } from "../../src/engine/store.ts";
import { Worker } from "../../src/engine/worker/worker.ts";
import { parseSelector } from "../../src/kube/selector.ts";
import { MemoryStore } from "../../src/testing/memory-store.ts";
import { ApiServer } from "./api-server.ts";
import { ledgers } from "./handler.ts";
import { Invariants } from "./invariants.ts";
import { Process, type Weather } from "./process.ts";
import { Queues } from "./queues.ts";
import { EXCLUDED_NAMESPACE, editSomething } from "./users.ts";
import { World } from "./world.ts";

const MINUTE_MS = 60_000;
const STORM_MS = 3 * MINUTE_MS;
/** Longer than any freeze, delay or redelivery that the storm leaves behind. */
const AFTERMATH_MS = 5 * MINUTE_MS;

export interface SimulationResult {
  violation: string | undefined;
  faults: Record<string, number>;
  /** Whether the run had to converge with no resync at all. */
  withoutResync: boolean;
}

class Simulation {
  readonly #world: World;
  readonly #weather: Weather;
  readonly #server: ApiServer;
  readonly #store: Store;
  readonly #queues: Queues;
  readonly #invariants: Invariants;
  readonly #deletesPerHour: number;
  readonly #processes = new Set<Process>();
  readonly #idleWorkers: { shard: string; process: Process; worker: Worker }[] = [];
  #resyncing: boolean;
  #mode: Mode;
  #started = 0;

  constructor(world: World) {
    this.#world = world;
    // Each seed leaves some faults out, so that one kind does not always mask another.
    const sometimes = (most: number) => (world.random() < 0.3 ? 0 : world.random() * most);
    this.#resyncing = world.random() < 0.35;
    this.#mode = world.random() < 0.1 ? "observe" : "apply";
    this.#deletesPerHour = world.random() < 0.1 ? 3 : 1000;
    this.#weather = {
      crash: sometimes(0.03),
      pause: sometimes(0.006),
      throttle: sometimes(0.1),
      lostReply: sometimes(0.1),
      slow: sometimes(0.1),
      duplicate: sometimes(0.3),
      drop: this.#resyncing ? sometimes(0.3) : 0,
      skewMs: Math.round(sometimes(10_000)),
    };
    world.trace(() => JSON.stringify([this.#weather, this.#resyncing, this.#mode, this.#deletesPerHour]));
    this.#server = new ApiServer(world);
    this.#store = new MemoryStore({ now: () => world.now });
    this.#invariants = new Invariants(world, this.#server, {
      ...this.#weather,
      deletesPerHour: this.#deletesPerHour,
    });
    this.#queues = new Queues(world, this.#weather, async (shard, deliveries) => {
      const idle = this.#idleWorkers.findIndex(
        (warm) => warm.shard === shard && warm.process.alive && !warm.process.frozen,
      );
      const instance = idle === -1 ? this.#newWorker(shard) : this.#idleWorkers.splice(idle, 1)[0]!;
      const outcomes = await instance.worker.handleBatch(deliveries);
      await instance.process.hop();
      this.#idleWorkers.push(instance);
      return outcomes;
    });
    this.#server.onChange = (change) => this.#invariants.changed(change);
    this.#queues.onAccepted = (process, request) => this.#invariants.accepted(process, request);
  }

  async run(): Promise<SimulationResult> {
    const world = this.#world;
    for (let edits = 0; edits < 16; edits++) editSomething(world, this.#server, 0.4);
    // A ledger's own change repairs all of it, and would hide the loss of a part.
    const ledgerShare = world.pick([0, 0.1, 0.35]);
    const burstMs = world.pick([20, 150, 600]);
    for (let edits = world.between(10, 50); edits > 0; edits--) {
      // In bursts, so that changes arrive while their object is being reconciled.
      const at = world.between(0, 5) * (STORM_MS / 6) + 15_000 + world.between(0, burstMs);
      world.after(at, () => editSomething(world, this.#server, ledgerShare));
    }
    if (world.strikes("compaction", 0.3))
      world.after(world.between(0, STORM_MS), () => this.#server.compact());
    if (this.#mode === "observe") world.after(world.between(0, STORM_MS), () => this.#redeployInApplyMode());
    this.#keepForwarding();
    if (world.strikes("second forwarder", 0.6)) this.#keepForwarding();
    this.#keepResyncing();

    await world.runFor(STORM_MS);
    world.stormy = false;
    await world.runFor(AFTERMATH_MS);
    // The one case besides a dropped message that the design leaves to resync.
    if ([...this.#invariants.staleWriters].some(({ alive }) => !alive)) this.#resyncing = true;
    await this.#expectConvergence(this.#deletesPerHour < 1000 ? 12 * 60 : 40);
    await world.runFor(3 * MINUTE_MS);
    await this.#invariants.expectQuietFor(3 * MINUTE_MS, this.#queues);
    await this.#expectConvergence(0);
    return { violation: world.violation, faults: world.faults, withoutResync: !this.#resyncing };
  }

  async #expectConvergence(minutes: number): Promise<void> {
    for (let left = minutes; this.#world.violation === undefined; left--) {
      const wrong = await this.#invariants.whatIsWrong(this.#store);
      if (wrong === undefined) return;
      if (left === 0) return this.#world.violate(`convergence: ${wrong}`);
      await this.#world.runFor(MINUTE_MS);
    }
  }

  #redeployInApplyMode(): void {
    this.#mode = "apply";
    for (const process of this.#processes) process.kill();
  }

  #settings(): Settings {
    return {
      clusterName: "simulation",
      handlers: [{ definition: ledgers, options: undefined, rawOptions: {}, mode: this.#mode }],
      shards: ["one", "two"].map((name) => ({
        name,
        selectorText: `shard=${name}`,
        selector: parseSelector(`shard=${name}`),
        concurrency: 5,
      })),
      namespaces: { exclude: [EXCLUDED_NAMESPACE] },
      deletesPerHour: this.#deletesPerHour,
      requestsPerSecond: 500,
      reconcileTimeoutMs: 20_000,
      resyncPeriodMs: 5 * MINUTE_MS,
      watchTimeoutMs: 2 * MINUTE_MS,
    };
  }

  #start(role: string, shard?: string): { process: Process; engine: Engine } {
    const process = new Process(this.#world, this.#weather, `${role}-${this.#started++}`);
    const [store, invariants] = [this.#store, this.#invariants];
    this.#processes.add(process);
    if (this.#mode === "observe") invariants.observing.add(process);
    const engine: Engine = {
      settings: this.#settings(),
      clock: process.clock,
      log: silentLogger,
      observer: { reconciled: (report) => invariants.reconciled(report) },
      cluster: this.#server.clientFor(process, invariants),
      bus: this.#queues.busFor(process, shard),
      store: {
        get: (key) => process.call(() => store.get(key)),
        list: (partition, query) => process.call(() => store.list(partition, query)),
        put: (key, write) =>
          process.call(async () => {
            const result = await store.put(key, write);
            if (result.ok) invariants.stored(process, key, write.value);
            return result;
          }),
        delete: (key, revision) =>
          process.call(async () => {
            const result = await store.delete(key, revision);
            if (result.ok) invariants.stored(process, key, undefined);
            return result;
          }),
      },
    };
    return { process, engine };
  }

  #newWorker(shard: string) {
    const { process, engine } = this.#start(shard, shard);
    return { shard, process, worker: new Worker(engine, shard) };
  }

  #keepForwarding(): void {
    const world = this.#world;
    const { process, engine } = this.#start("forwarder");
    process.onDeath = () => world.after(world.between(100, 40_000), () => this.#keepForwarding());
    const stop = new AbortController();
    if (world.strikes("hand-over", 0.3)) process.clock.after(world.between(0, MINUTE_MS), () => stop.abort());
    const takeOver = world.strikes("take-over", 0.4) ? "when-indexed" : "when-free";
    const exit = () => process.kill();
    new Forwarder(engine, { takeOver, heartbeatMs: 12_000 }).run(stop.signal).then(exit, exit);
  }

  #keepResyncing(): void {
    this.#world.after(MINUTE_MS, () => this.#keepResyncing());
    if (!this.#resyncing) return;
    const { engine } = this.#start("resync");
    const hurried = this.#world.strikes("resync out of time", 0.3);
    resync(engine, { deadline: hurried ? engine.clock.now() : undefined }).catch(() => {});
  }
}

/** Runs the real engine through a storm of faults on a virtual clock, and then through the calm after it. */
export function simulate(seed: number, trace?: (line: string) => void): Promise<SimulationResult> {
  return new Simulation(new World(seed, trace)).run();
}
