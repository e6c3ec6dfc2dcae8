import { outsideEventSchema } from "../../../events/outside-event.ts";
import type { ObjectRef } from "../../../events/request.ts";
import { CoreEvent } from "../../api/declarations.ts";
import { duration } from "../../api/duration.ts";
import type { Kind } from "../../api/kind.ts";
import type { OutsideEvent } from "../../api/outside-events.ts";
import type { Query } from "../../api/reader.ts";
import { UsageError } from "../../base/errors.ts";
import { ConfigError, check } from "../../config/problems.ts";
import { configSchema } from "../../config/schema.ts";
import { strayLimits, toSettings } from "../../config/settings.ts";
import type { ReviewReport, Settings } from "../../engine/index.ts";
import { listPages } from "../../kube/cluster.ts";
import type { KubeObject, Labels, ObjectKey, ResourceType } from "../../kube/objects.ts";
import type { ApplyOptions } from "../control-plane/apply.ts";
import { type Manifests, readManifests } from "../control-plane/manifests.ts";
import type { ControlPlane } from "../control-plane.ts";
import type { Driver } from "./driver.ts";
import type { EffectMatch, EffectRun } from "./effects.ts";
import type { ScenarioHooks } from "./hooks.ts";
import type { RunScope } from "./run-scope.ts";
import type {
  Configuration,
  Planned,
  Reconcile,
  RecordedEvent,
  ScenarioOptions,
  SettleOptions,
  Write,
} from "./types.ts";

/** A bare name is in the scenario's namespace. */
export type Name = string | ObjectKey;

export interface PatchOptions {
  readonly subresource?: string;
  /** Default: `test`. */
  readonly fieldManager?: string;
}

export function settingsFor({ handler, options = {}, config }: ScenarioOptions): Settings {
  const { value, problems } = check(configSchema, { ...config, handlers: { [handler.name]: options } });
  if (value === undefined) throw new ConfigError("config", problems);
  const stray = strayLimits(value, [handler]);
  if (stray.length > 0) throw new ConfigError("config", stray);
  // The cap on calls goes by the clock, which stands still here.
  return {
    ...toSettings(value, { [handler.name]: handler }),
    requestsPerSecond: Number.POSITIVE_INFINITY,
    allowHotLoops: true,
  };
}

export interface Stage {
  readonly plane: ControlPlane;
  readonly scope: RunScope;
  readonly driver: Driver;
  readonly hooks: ScenarioHooks;
}

/** What a test can do. The handler runs only within `settle`, `advance` and `resync`. */
export class Scenario {
  /** New for each run. */
  readonly namespace: string;
  /** Which fault this run has, if any. */
  readonly fault: string | undefined;
  readonly #stage: Stage;
  #options: ScenarioOptions;

  constructor(stage: Stage, options: ScenarioOptions, fault: string | undefined) {
    this.#stage = stage;
    this.#options = options;
    this.namespace = stage.scope.namespace;
    this.fault = fault;
  }

  /** The handler's clock, in epoch milliseconds. */
  get now(): number {
    return this.#stage.driver.now;
  }

  /** The handler's writes so far, without Events. */
  get writes(): Write[] {
    return [...this.#stage.driver.journal.writes];
  }

  /** The effects that have run so far, stubbed or not, without those that failed. */
  get effects(): EffectRun[] {
    return [...this.#stage.driver.effects.done];
  }

  /** From now on, `run` is called in place of each effect whose reason matches. By default nothing is. */
  stubEffect(reason: EffectMatch, run: (effect: EffectRun) => unknown = () => {}): void {
    this.#stage.driver.effects.stubs.push({ match: reason, run });
  }

  /** The next effect whose reason matches throws, and does not run. */
  failEffect(reason: EffectMatch, error: unknown = new Error("The test failed this effect.")): void {
    this.#stage.driver.effects.failures.push({ match: reason, error });
  }

  /** The engine dies just after the next effect whose reason matches, and starts again. */
  crashAfterEffect(reason: EffectMatch): void {
    this.#stage.driver.effects.crashes.push({ match: reason });
  }

  get reconciles(): Reconcile[] {
    return [...this.#stage.driver.journal.reconciles];
  }

  /** What the admission hooks have answered so far. */
  get reviews(): ReviewReport[] {
    return [...this.#stage.hooks.reviews];
  }

  /** Runs the handler until it has nothing left to do now. Throws if it never gets there, or keeps failing. */
  settle(options: SettleOptions = {}): Promise<void> {
    return this.#stage.driver.settle(options);
  }

  /** Settles, then moves the handler's clock by a duration such as `15m`, settling at each timer on the way. */
  async advance(by: string | number, options: SettleOptions = {}): Promise<void> {
    const ms = typeof by === "number" ? by : duration.safeParse(by).data;
    if (ms !== undefined && ms >= 0 && Number.isFinite(ms)) return this.#stage.driver.advance(ms, options);
    throw new UsageError(
      "DURATION_INVALID",
      `Cannot advance by ${by}. Give milliseconds, or text such as "15m".`,
    );
  }

  /** Reconciles every object in full, and settles. */
  resync(options: SettleOptions = {}): Promise<void> {
    return this.#stage.driver.settle(options, { resync: true });
  }

  /** Gives the objects that an outside event affects, which the next `settle` reconciles. Throws if no pattern matches. */
  async trigger<Event extends Omit<OutsideEvent, "resources">>(event: Event): Promise<ObjectRef[]> {
    const { value, problems } = check(outsideEventSchema, event);
    if (value === undefined) throw new ConfigError("event", problems, "event");
    return this.#stage.driver.trigger(value);
  }

  /** What the handler would do now. Nothing is written. */
  plan(): Promise<Planned[]> {
    return this.#stage.driver.plan();
  }

  /** Kills the engine. The next `settle` starts it on the same store, with these options or config if given. */
  async restart(changes: Configuration = {}): Promise<void> {
    this.#options = { ...this.#options, ...changes };
    const { driver, hooks } = this.#stage;
    await driver.kill(settingsFor(this.#options));
    await hooks.serve(driver.engine(), this.#options);
  }

  /** Creates another namespace for this run, and returns its name. */
  async createNamespace(suffix: string, labels: Labels = {}): Promise<string> {
    const name = `${this.namespace}-${suffix}`;
    await this.apply({ apiVersion: "v1", kind: "Namespace", metadata: { name, labels } });
    return name;
  }

  /** Server-side applies YAML or objects, with their `status` if they have one. */
  async apply(manifests: Manifests, options: ApplyOptions = {}): Promise<KubeObject[]> {
    const { plane, scope } = this.#stage;
    const applied: KubeObject[] = [];
    for (const manifest of await readManifests(manifests)) {
      const { name = "", namespace = options.namespace ?? this.namespace } = manifest.metadata;
      await scope.touch(await plane.typeOf(manifest), { name, namespace });
      applied.push(...(await plane.apply(manifest, { ...options, namespace })));
    }
    return applied;
  }

  /** A JSON merge patch. */
  async patch<T extends KubeObject>(
    kind: Kind<T>,
    name: Name,
    changes: object,
    options?: PatchOptions,
  ): Promise<T> {
    const { plane, scope } = this.#stage;
    const key = this.#keyOf(kind, name);
    await scope.touch(kind, key);
    return (await plane.cluster.patch(kind, key, changes, { fieldManager: "test", ...options })) as T;
  }

  /** A Pod goes at once, as there is no kubelet to wait for. Dependants stay: there is no garbage collector. */
  async delete(kind: ResourceType, name: Name): Promise<void> {
    const { plane, scope } = this.#stage;
    const key = this.#keyOf(kind, name);
    await scope.touch(kind, key);
    await plane.cluster.delete(kind, key, { gracePeriodSeconds: 0 });
  }

  async get<T extends KubeObject>(kind: Kind<T>, name: Name): Promise<T | undefined> {
    return (await this.#stage.plane.cluster.get(kind, this.#keyOf(kind, name))) as T | undefined;
  }

  /** By default, in all of this run's namespaces. */
  async list<T extends KubeObject>(kind: Kind<T>, query: Query = {}): Promise<T[]> {
    const items: KubeObject[] = [];
    for await (const page of listPages(this.#stage.scope.view(), kind, query)) items.push(...page.items);
    return items as T[];
  }

  /** The Events that the handler recorded, oldest first. */
  async events(): Promise<RecordedEvent[]> {
    const { plane, scope } = this.#stage;
    const fieldSelector = `source=shardloop/${this.#options.handler.name}`;
    const events: (KubeObject & RecordedEvent)[] = [];
    for await (const page of listPages(plane.cluster, CoreEvent, { fieldSelector })) {
      events.push(...(page.items as typeof events));
    }
    const version = ({ metadata }: KubeObject): number => Number(metadata.resourceVersion);
    // Events about cluster-scoped objects share the default namespace with other runs'.
    return events
      .filter((event) => scope.contains(CoreEvent, event.involvedObject) && version(event) > scope.since)
      .sort((a, b) => version(a) - version(b));
  }

  #keyOf(type: ResourceType, name: Name): ObjectKey {
    const key: ObjectKey = typeof name === "string" ? { name } : name;
    return { name: key.name, namespace: type.namespaced ? (key.namespace ?? this.namespace) : undefined };
  }
}
