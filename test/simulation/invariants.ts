import { isDeepStrictEqual } from "node:util";
import type { ReconcileRequest } from "../../events/request.ts";
import type { ReconcileReport } from "../../src/engine/observer.ts";
import { listCheckpoints } from "../../src/engine/records/checkpoint.ts";
import { readSlots } from "../../src/engine/records/slots.ts";
import type { ItemKey, Store } from "../../src/engine/store.ts";
import type { ApiServer, Change, WriteHooks } from "./api-server.ts";
import { linesOf, POLL_MS, SECTIONS, sumOf } from "./handler.ts";
import type { Process } from "./process.ts";
import type { Queues } from "./queues.ts";
import { EXCLUDED_NAMESPACE } from "./users.ts";
import type { World } from "./world.ts";

const HOUR_MS = 3_600_000;

export interface Rules {
  deletesPerHour: number;
  skewMs: number;
}

function isManaged(ledger: any): boolean {
  return (
    ledger !== undefined &&
    ledger.metadata.namespace !== EXCLUDED_NAMESPACE &&
    ledger.metadata.labels.shard !== "none"
  );
}

/** Watches from outside, on true time. Each message starts with the name of the broken promise. */
export class Invariants implements WriteHooks {
  /** Processes that wrote after losing their claim, and have yet to ask for a new reconcile. */
  readonly staleWriters = new Set<Process>();
  readonly observing = new Set<Process>();
  readonly #world: World;
  readonly #server: ApiServer;
  readonly #rules: Rules;
  readonly #claims = new Map<string, { token: string; expiresAt: number }>();
  readonly #savedManifests = new Set<string>();
  readonly #lastLedgerChange = new Map<string, number>();
  readonly #deletedAt: number[] = [];
  #undelivered: { version: number; resource: string; ledger: string }[] = [];
  #quiet: { writes: number; reconciles: Map<string, number> } | undefined;

  constructor(world: World, server: ApiServer, rules: Rules) {
    this.#world = world;
    this.#server = server;
    this.#rules = rules;
  }

  changed({ type, version, object, before }: Change): void {
    if (object.metadata.namespace !== "books") return;
    const isLedger = object.kind === "Ledger";
    const relevant = (of: any) => [of?.spec, isLedger && of?.metadata.labels];
    if (type === "MODIFIED" && isDeepStrictEqual(relevant(object), relevant(before))) return;
    if (isLedger) this.#lastLedgerChange.set(object.metadata.name, version);
    for (const ledger of isLedger ? [object.metadata.name] : [object.spec.ledger, before?.spec.ledger]) {
      this.#undelivered.push({ version, resource: isLedger ? "ledgers" : "lines", ledger });
    }
  }

  accepted(process: Process, { object, cause }: ReconcileRequest): void {
    if (cause === "lost-claim") this.staleWriters.delete(process);
    if (cause !== "timer")
      this.#undelivered = this.#undelivered.filter(({ ledger }) => ledger !== object.name);
  }

  /** A write that the store has applied. A deletion has no value. */
  stored(process: Process, { partition, id }: ItemKey, value: any): void {
    if (partition === "deletion") this.#savedManifests.add(value.uid);
    if (partition === "cursors") this.#checkCursors(value.positions);
    if (!partition.startsWith("checkpoint/")) return;
    if (id.includes(EXCLUDED_NAMESPACE)) this.#world.violate("namespaces: an excluded object was claimed");
    const name = id.split("/").at(-1)!;
    this.#world.trace(
      () =>
        `${process.name} stores ${name} ${JSON.stringify(value && { ...value, object: undefined, last: value.last?.outcome })}`,
    );
    const before = this.#claims.get(name);
    const stillValid = before !== undefined && before.expiresAt - 2 * this.#rules.skewMs > this.#world.now;
    if (stillValid && value?.claim?.token !== before.token && !this.#holds(process, name)) {
      this.#world.violate(`claim: ${process.name} ended the live claim ${before.token} on ${name}`);
    }
    if (value?.claim) this.#claims.set(name, value.claim);
    else this.#claims.delete(name);
  }

  sending(process: Process): void {
    if (this.observing.has(process)) this.#world.violate(`observe: ${process.name} wrote to the cluster`);
    if (![...this.#claims.keys()].some((name) => this.#holds(process, name))) {
      this.#world.violate(`claim: ${process.name} began a write while holding no claim`);
    }
  }

  landing(process: Process, verb: string, object: any): void {
    const world = this.#world;
    const { namespace, name, uid, labels } = object.metadata;
    world.trace(() => `${process.name} does ${verb} ${object.kind} ${name}`);
    if (this.#quiet) this.#quiet.writes++;
    if (namespace === EXCLUDED_NAMESPACE) world.violate("namespaces: an excluded namespace was written to");
    if (!this.#holds(process, verb === "patch" ? name : object.spec.ledger)) this.staleWriters.add(process);
    if (verb === "patch") {
      if (!process.name.startsWith(labels.shard))
        world.violate(`shard: ${process.name} wrote ${name} of ${labels.shard}`);
      return;
    }
    if (!object.spec.void) world.violate(`deletion: the line ${name} was not void`);
    if (!this.#savedManifests.has(uid)) world.violate(`manifest: the line ${name} was deleted unsaved`);
    this.#deletedAt.push(world.now);
    const inLastHour = this.#deletedAt.filter((at) => at > world.now - HOUR_MS).length;
    if (inLastHour > this.#rules.deletesPerHour) world.violate(`budget: ${inLastHour} deletions in an hour`);
  }

  reconciled({ object, causes }: ReconcileReport): void {
    const reconciles = this.#quiet?.reconciles;
    if (!causes.includes("resync")) reconciles?.set(object.name, (reconciles.get(object.name) ?? 0) + 1);
  }

  /** Undefined once the cluster and the store are as they should be. */
  async whatIsWrong(store: Store): Promise<string | undefined> {
    for (const ledger of this.#server.all("Ledger").filter(isManaged)) {
      const lines = linesOf(ledger, this.#server.all("Line"));
      const sums = Object.fromEntries(SECTIONS.map((section) => [section, sumOf(lines, section)]));
      if (!isDeepStrictEqual(ledger.status, { sums, title: ledger.spec.title })) {
        return `${ledger.metadata.name} has ${JSON.stringify(ledger.status)}, not ${JSON.stringify({ sums, ...ledger.spec })}`;
      }
      if (lines.some(({ spec }) => spec.void)) return `${ledger.metadata.name} still has a void line`;
    }
    for await (const { object, pending, taken, shard, claim } of listCheckpoints(store, "ledgers")) {
      const ledger = this.#server.find("Ledger", object);
      if (ledger === undefined) return `the checkpoint of ${object.name} outlives it`;
      // A worker can die on a second copy of a message whose first copy was finished and acknowledged.
      // Its claim then stays until resync or the next request, but the object above is already right.
      if (claim === undefined && shard !== null && (pending ?? taken) !== undefined)
        return `work is still owed for ${object.name}`;
    }
    return (await readSlots(store, "ledgers")).holders.length > 0 ? "a slot is still held" : undefined;
  }

  async expectQuietFor(durationMs: number, queues: Queues): Promise<void> {
    const quiet = { writes: 0, reconciles: new Map<string, number>() };
    this.#quiet = quiet;
    await this.#world.runFor(durationMs);
    if (quiet.writes > 0) this.#world.violate(`quiet: ${quiet.writes} writes to a settled cluster`);
    for (const { metadata, spec } of this.#server.all("Ledger")) {
      if (metadata.namespace === EXCLUDED_NAMESPACE) continue;
      const count = quiet.reconciles.get(metadata.name) ?? 0;
      const timers = [...queues.messages].filter(
        ({ request }) => request.object.name === metadata.name && request.cause === "timer",
      );
      if (count > (spec.polled ? durationMs / POLL_MS + 1 : 0) || timers.length > (spec.polled ? 3 : 0)) {
        this.#world.violate(
          `timers: ${metadata.name} had ${count} needless reconciles and has ${timers.length} timers`,
        );
      }
      if (spec.polled && isManaged({ metadata }) && count === 0)
        this.#world.violate(`timers: ${metadata.name} is no longer polled`);
    }
  }

  #holds(process: Process, ledger: string): boolean {
    return this.#claims.get(ledger)?.token.startsWith(`${process.name}#`) ?? false;
  }

  #checkCursors(positions: Record<string, string>): void {
    const cursorOf = (resource: string) =>
      Number(Object.entries(positions).find(([id]) => id.includes(resource))?.[1] ?? 0);
    for (const { version, resource, ledger } of this.#undelivered) {
      if (
        version > cursorOf(resource) ||
        !isManaged(this.#server.find("Ledger", { namespace: "books", name: ledger }))
      )
        continue;
      // A restart would replay the ledger's own change, and so request it whole.
      if (this.#lastLedgerChange.get(ledger)! > cursorOf("ledgers")) continue;
      this.#world.violate(`cursor: it passed the change of ${resource} at ${version}, unsent for ${ledger}`);
    }
  }
}
