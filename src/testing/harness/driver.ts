import type { ObjectRef, ReconcileRequest } from "../../../events/request.ts";
import { CoreEvent } from "../../api/declarations.ts";
import type { OutsideEvent } from "../../api/outside-events.ts";
import { type Clock, systemClock } from "../../base/clock.ts";
import { ShardloopError } from "../../base/errors.ts";
import type { Settings } from "../../engine/index.ts";
import {
  type Engine,
  linesOf,
  listCheckpoints,
  newRequest,
  plan,
  type ReconcileReport,
  reachableShard,
  readCheckpoint,
  resync,
  silentLogger,
  traitsOf,
  trigger,
} from "../../engine/index.ts";
import type { Cluster } from "../../kube/cluster.ts";
import type { KubeObject, ObjectKey, ResourceType } from "../../kube/objects.ts";
import { MemoryStore } from "../memory-store.ts";
import { Effects } from "./effects.ts";
import { Journal } from "./journal.ts";
import { ManualBus } from "./manual-bus.ts";
import { ManualTimers } from "./manual-timers.ts";
import { EngineProcess } from "./process.ts";
import { overriding, type RunScope } from "./run-scope.ts";
import type { Fault, Planned, SettleOptions, Write } from "./types.ts";

const RETRIES = 3;
const MAX_TIMERS = 2000;

/** Runs the engine by hand, one request at a time, on a clock that stands still while it works. */
export class Driver {
  readonly journal = new Journal();
  readonly effects = new Effects();
  readonly #scope: RunScope;
  readonly #cluster: Cluster;
  readonly #fault: Fault | undefined;
  readonly #clock: Clock = {
    ...systemClock,
    now: () => this.#now,
    monotonic: () => this.#now,
    random: () => 0,
  };
  readonly #store = new MemoryStore(this.#clock);
  readonly #bus = new ManualBus(this.#clock.now);
  readonly #checks = new ManualTimers(this.#clock.now);
  readonly #reports: ReconcileReport[] = [];
  /** The last error that the engine logged. */
  #trouble: unknown;
  #settings: Settings;
  #process: EngineProcess | undefined;
  #now = Date.now();

  constructor(scope: RunScope, cluster: Cluster, settings: Settings, fault: Fault | undefined) {
    this.#scope = scope;
    this.#cluster = cluster;
    this.#settings = settings;
    this.#fault = fault;
  }

  get now(): number {
    return this.#now;
  }

  async settle(options: SettleOptions, { resync = false } = {}): Promise<void> {
    // The API server's timestamps must not lie in the handler's future.
    this.#now = Math.max(this.#now, Date.now());
    await (await this.#running()).catchUp();
    await this.#converge(options, resync || this.#fault?.events === "lost");
  }

  async advance(ms: number, options: SettleOptions): Promise<void> {
    await this.settle(options);
    const end = this.#now + ms;
    const nextAt = (): number => Math.min(this.#bus.nextTimerAt(), this.#checks.nextAt());
    for (let timers = 0; nextAt() <= end; timers++) {
      if (timers === MAX_TIMERS) {
        throw new ShardloopError(
          "NEVER_SETTLES",
          `${MAX_TIMERS} timers fired in one advance(). Advance by less.`,
        );
      }
      const at = nextAt();
      this.#fireTimersAt(at);
      if (this.#checks.fire(at)) await (await this.#running()).catchUp();
      await this.#converge(options, false);
    }
    this.#now = Math.max(this.#now, end);
  }

  async plan(): Promise<Planned[]> {
    this.#now = Math.max(this.#now, Date.now());
    const { objects, skipped } = await plan(this.engine());
    const refused = skipped.find(({ missing }) => !missing);
    if (refused !== undefined) throw new ShardloopError("PLAN_FAILED", refused.error);
    return objects.map(({ object, shard, decision, error = decision?.failure }) => ({
      object,
      shard,
      entries: linesOf(decision),
      error,
      blocked: decision?.blocked?.message,
    }));
  }

  async trigger(event: OutsideEvent): Promise<ObjectRef[]> {
    const { requested } = await trigger(this.engine(), event, {
      dryRun: this.#fault?.events === "lost",
    });
    return requested.map(({ object }) => object);
  }

  /** The next `settle` starts another process on the same store. */
  async kill(nextSettings: Settings = this.#settings): Promise<void> {
    this.#settings = nextSettings;
    await this.#process?.kill();
  }

  engine(): Engine {
    return {
      settings: this.#settings,
      cluster: this.#recording(this.#scope.view(this.#cluster)),
      store: this.#store,
      bus: this.#bus,
      clock: this.#clock,
      checkTimers: this.#checks,
      log: { ...silentLogger, error: (fields) => (this.#trouble = fields.error) },
      observer: { reconciled: (report) => this.#reports.push(report) },
      aroundEffect: async (effect, run) => {
        const crashes = await this.effects.run(effect, run);
        if (crashes || this.effects.done.length === this.#fault?.crashAfterEffect) await this.kill();
      },
    };
  }

  async #running(): Promise<EngineProcess> {
    if (this.#process?.isDead === false) return this.#process;
    this.#process = new EngineProcess(this.engine(), { loseEvents: this.#fault?.events === "lost" });
    await this.#process.start();
    return this.#process;
  }

  #fireTimersAt(at: number): void {
    this.#now = Math.max(this.#now, at);
    this.#bus.fireTimers(at);
  }

  async #converge({ allowFailures }: SettleOptions, resyncFirst: boolean): Promise<void> {
    await this.#drain(resyncFirst);
    if (allowFailures) return;
    for (let retry = 0; retry < RETRIES; retry++) {
      const failed = this.journal.failing().filter(({ outcome }) => outcome === "failed");
      const at = this.#bus.nextTimerAt(failed.map(({ object }) => object));
      if (!Number.isFinite(at)) break;
      this.#fireTimersAt(at);
      await this.#drain(false);
    }
    this.journal.requireNoFailures();
  }

  /** Delivers requests until neither they nor the writes that they cause bring any more. */
  async #drain(resyncFirst: boolean): Promise<void> {
    const { journal } = this;
    const since = journal.reconciles.length;
    if (resyncFirst) await this.#requestEverything();
    for (let requests = this.#bus.take(); requests.length > 0; requests = this.#bus.take()) {
      const writesBefore = journal.writes.length;
      const twice = this.#fault?.events === "duplicated";
      for (const request of twice ? [...requests.toReversed(), ...requests] : requests) {
        await this.#deliver(request);
        journal.requireProgress(since);
      }
      if (journal.writes.length === writesBefore) continue;
      await (await this.#running()).catchUp();
      if (this.#fault?.events === "lost") await this.#requestEverything();
    }
  }

  /** What resync does in the course of a period: every object, and every checkpoint, whose object may be gone. */
  async #requestEverything(): Promise<void> {
    const { engine } = await this.#running();
    await resync(engine, { force: true });
    for (const { definition } of engine.settings.handlers) {
      for await (const checkpoint of listCheckpoints(this.#store, definition.name)) {
        const shard = reachableShard(engine.settings, checkpoint.shard);
        await this.#bus.publish([newRequest(engine, { ...checkpoint, shard }, "resync")]);
      }
    }
  }

  async #deliver(request: ReconcileRequest, redelivered = false): Promise<void> {
    const process = await this.#running();
    const done = await process.deliver({ request, redelivered });
    const reports = this.#reports.splice(0);
    if (process.isDead) return this.#deliver(request, true);
    if (!done)
      throw new ShardloopError("ENGINE_FAILED", `The engine could not take a request: ${this.#trouble}`);
    for (const { handler, object, shard, outcome, causes, gauges } of reports) {
      const { last, error } = (await readCheckpoint(this.#store, handler, object)) ?? {};
      const entries = last?.entries ?? [];
      this.journal.reconciles.push({
        object,
        shard,
        outcome,
        causes,
        gauges,
        entries,
        error: error?.message,
        blocked: traitsOf(outcome).next === "blocked" ? last?.message : undefined,
      });
    }
  }

  #recording(cluster: Cluster): Cluster {
    const record = async <T>(
      type: ResourceType,
      key: ObjectKey,
      { verb, subresource }: Pick<Write, "verb" | "subresource">,
      send: () => Promise<T>,
    ): Promise<T> => {
      await this.#scope.touch(type, key);
      const result = await send();
      const { namespace, name } = key;
      const write = {
        verb,
        kind: type.kind,
        name,
        ...(namespace && { namespace }),
        ...(subresource && { subresource }),
      };
      if (this.journal.writes.push(write) === this.#fault?.crashAfterWrite) await this.kill();
      return result;
    };
    return overriding(cluster, {
      patch: (type, key, body, options = {}) => {
        const verb = options.type === "apply" ? "apply" : "patch";
        return record(type, key, { ...options, verb }, () => cluster.patch(type, key, body, options));
      },
      create: (type, manifest, options) => {
        const send = (): Promise<KubeObject> => cluster.create(type, manifest, options);
        const { name = "", namespace } = manifest.metadata;
        return type === CoreEvent || options?.dryRun
          ? send()
          : record(type, { name, namespace }, { verb: "create" }, send);
      },
      delete: (type, key, options) =>
        record(type, key, { verb: "delete" }, () => cluster.delete(type, key, options)),
    });
  }
}
