import { fingerprint } from "../../base/fingerprint.ts";
import { namingCluster } from "../../base/suggested-commands.ts";
import type { Engine } from "../engine.ts";
import type { LogFields, Logger } from "../logger.ts";
import { Breaker } from "./breaker.ts";
import { HEALTH_CACHE_MS } from "./health.ts";
import { type Connector, type ListedMember, listedMembers } from "./members.ts";
import { readPins, servingName } from "./pins.ts";
import { FIRST_HOME, fleetStoreOf } from "./store-view.ts";

/** How long a process goes by what it last read of the discovered clusters. */
export const INVENTORY_CACHE_MS = 30_000;

/** The installation's settings and its whole store. */
export interface FleetEngineParts extends Omit<Engine, "cluster"> {
  readonly connect: Connector;
}

/** One cluster, as this process serves it. */
export interface ServedCluster {
  readonly name: string;
  readonly engine: Engine;
  readonly breaker: Breaker;
  /** Aborts when it has left the inventory, or its entry has changed. */
  readonly removed: AbortSignal;
}

export function logFor(log: Logger, cluster: string): Logger {
  const at = (level: keyof Logger) => (fields: LogFields, message: string) => {
    const { error } = fields;
    const named = typeof error === "string" && { error: namingCluster(error, cluster) };
    log[level]({ cluster, ...fields, ...named }, namingCluster(message, cluster));
  };
  return { debug: at("debug"), info: at("info"), warn: at("warn"), error: at("error") };
}

/** An ordinary engine for each of a fleet's clusters. Nothing connects until it is used. */
export class Fleet {
  readonly parts: FleetEngineParts;
  readonly #served = new Map<string, ServedCluster & { readonly entry: string; remove(): void }>();
  #listedAt: number | undefined;
  #listing: Promise<void> | undefined;
  #first: { readonly at: number; readonly name: Promise<string | null | undefined> } | undefined;

  constructor(parts: FleetEngineParts) {
    this.parts = parts;
  }

  /** By name. It reads the store once, and with discovery again when its list is older than `maxAgeMs`. */
  async clusters(maxAgeMs = INVENTORY_CACHE_MS): Promise<ReadonlyMap<string, ServedCluster>> {
    const { settings, clock } = this.parts;
    const at = clock.monotonic();
    if (this.#listedAt === undefined || (settings.fleet?.discovers && at - this.#listedAt >= maxAgeMs)) {
      this.#listing ??= this.#list(at).finally(() => {
        this.#listing = undefined;
      });
      await this.#listing;
    }
    return this.#served;
  }

  /** By the list as it was last read. */
  get known(): ServedCluster[] {
    return [...this.#served.values()];
  }

  has(name: string): boolean {
    return this.#served.has(name);
  }

  /**
   * The cluster that the installation served before it became a fleet. Null if that is no longer listed, and
   * undefined while no cluster that has answered is that one.
   */
  firstCluster(): Promise<string | null | undefined> {
    const { store, clock } = this.parts;
    const at = clock.monotonic();
    if (this.#first !== undefined && at - this.#first.at < HEALTH_CACHE_MS) return this.#first.name;
    const name = readPins(store).then((pins) => {
      const uid = pins.find(({ home }) => home === FIRST_HOME)?.uid;
      const entries = [...this.#served.keys()].map((served) => ({ name: served }));
      return uid === undefined ? undefined : (servingName(pins, entries, uid) ?? null);
    });
    this.#first = { at, name };
    return name;
  }

  async close(): Promise<void> {
    await Promise.all([...this.#served.values()].map(({ breaker }) => breaker.close()));
  }

  async #list(at: number): Promise<void> {
    const members = await listedMembers(this.parts);
    const entries = new Map(members.map(({ name, entry }) => [name, fingerprint(entry)]));
    for (const [name, served] of this.#served) {
      if (entries.get(name) === served.entry) continue;
      this.#served.delete(name);
      served.remove();
    }
    for (const member of members) if (!this.#served.has(member.name)) this.#add(member);
    this.#listedAt = at;
  }

  #add({ name, entry, settings, store, identify }: ListedMember): void {
    const { connect, ...shared } = this.parts;
    const own = {
      ...shared,
      settings,
      log: logFor(shared.log, name),
      observer: shared.observer.forCluster?.(name) ?? shared.observer,
    };
    const breaker = new Breaker({
      ...own,
      store: fleetStoreOf(shared.store),
      connect: async () => connect(entry),
      identify: (uid, server) => identify(uid, server, true),
    });
    const removed = new AbortController();
    this.#served.set(name, {
      name,
      entry: fingerprint(entry),
      engine: { ...own, store, cluster: breaker.cluster },
      breaker,
      removed: removed.signal,
      remove() {
        removed.abort();
        own.observer.clusterRemoved?.();
        breaker.close().catch(() => {});
      },
    });
  }
}
