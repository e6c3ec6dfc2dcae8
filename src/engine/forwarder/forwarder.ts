import { atMost, sleep, sleptThrough } from "../../base/clock.ts";
import { messageOf } from "../../base/errors.ts";
import type { Engine } from "../engine.ts";
import { classifyError } from "../errors.ts";
import type { ForwarderReport } from "../observer.ts";
import { type Positions, readCursors, saveCursors } from "../records/cursors.ts";
import { bindCluster } from "../records/identity.ts";
import { type Lease, writeLease } from "../records/lease.ts";
import { HandlerWatches } from "./handler-watches.ts";
import { LeaseTimer } from "./lease-timer.ts";
import { Outbox } from "./outbox.ts";
import { buildReport } from "./report.ts";
import { SharedPages } from "./shared-pages.ts";
import { SharedWatches } from "./shared-watches.ts";
import { StoreScans } from "./store-scans.ts";

/** How long one slow list may hold up the other watches of its handler. */
const LIST_WAIT_MS = 10_000;
const FLUSH_WAIT_MS = 5000;

export interface ForwarderOptions {
  /**
   * - `when-free`: stand by, with a current index, until the lease lapses.
   * - `when-indexed`: relieve a live holder, once the index is built.
   * - `now`: no other forwarder can be alive.
   */
  readonly takeOver: "when-free" | "when-indexed" | "now";
  /** When this forwarder will be stopped, if that is known. Others read it from the lease. */
  readonly endsAt?: number;
  /** How often the lease is renewed and the cursors are saved. Default: 5 s. */
  readonly heartbeatMs?: number;
  /** How long the others wait after a renewal. Default: 20 s. */
  readonly leaseMs?: number;
  /** For a bus that can accept requests and drop them. The cursors stay where they are until this gives true. */
  readonly confirmDelivery?: () => Promise<boolean>;
}

/** Turns changes in the cluster into requests. Each instance runs once. */
export class Forwarder {
  /** Resolves once it holds the lease and every handler's watches are causing requests. */
  readonly active: Promise<void>;
  /** Resolves if it finds the lease held once its index is built, and so could take over at once. */
  readonly standingBy: Promise<void>;
  readonly #engine: Engine;
  readonly #options: ForwarderOptions;
  readonly #heartbeatMs: number;
  readonly #leaseMs: number;
  readonly #holder: string;
  readonly #outbox: Outbox;
  readonly #saved = new Map<string, string>();
  #handlers: HandlerWatches[] = [];
  #markActive = (): void => {};
  #markStandingBy = (): void => {};

  constructor(engine: Engine, options: ForwarderOptions) {
    this.#engine = engine;
    this.#options = options;
    this.#heartbeatMs = options.heartbeatMs ?? 5000;
    this.#leaseMs = options.leaseMs ?? 20_000;
    this.#holder = engine.clock.token();
    this.#outbox = new Outbox(engine);
    this.active = new Promise((resolve) => {
      this.#markActive = resolve;
    });
    this.standingBy = new Promise((resolve) => {
      this.#markStandingBy = resolve;
    });
  }

  /** Requests that the bus has yet to accept. */
  get unsent(): number {
    return this.#outbox.size;
  }

  report(): ForwarderReport {
    return buildReport(this.#engine, this.#handlers, this.unsent);
  }

  /**
   * Runs until the signal aborts or another forwarder takes the lease. It rejects if the cluster
   * cannot be reached at the start, or if the store is another cluster's, damaged or too new.
   */
  async run(stop: AbortSignal): Promise<"stopped" | "replaced"> {
    const engine = this.#engine;
    await bindCluster(engine);
    const connections = {
      pages: new SharedPages(engine.cluster),
      watches: new SharedWatches(engine, this.#outbox),
      scans: new StoreScans(),
    };
    this.#handlers = engine.settings.handlers.map(
      (handler) => new HandlerWatches(engine, this.#outbox, connections, handler),
    );
    const ending = new AbortController();
    try {
      const cursors = await this.#acquire(stop);
      if (cursors === undefined) return "stopped";
      const activations = this.#handlers.map(async (handler, position) => {
        await atMost(engine.clock, LIST_WAIT_MS, handler.tried(), ending.signal);
        handler.activate(cursors[position] ?? {});
      });
      void Promise.all(activations).then(this.#markActive);
      void this.#keepSavingCursors(ending.signal);
      if (!(await this.#keepLease(stop))) return "replaced";
      await this.#handOver();
      return "stopped";
    } finally {
      for (const handler of this.#handlers) handler.stop();
      ending.abort();
      this.#outbox.close();
    }
  }

  /** Returns each handler's cursors once the lease is ours, or undefined if stopped first. */
  async #acquire(stop: AbortSignal): Promise<Positions[] | undefined> {
    const { clock, store } = this.#engine;
    const { takeOver } = this.#options;
    let indexed = false;
    const indexing = Promise.all(this.#handlers.map((handler) => handler.tried())).then(() => {
      indexed = true;
    });
    const timer = new LeaseTimer(clock);
    const mayReplace = (other: Lease): boolean =>
      timer.hasLapsed(other) || takeOver === "now" || (takeOver === "when-indexed" && indexed);
    while (!stop.aborted) {
      try {
        if (await this.#writeLease(this.#leaseMs, mayReplace)) {
          return await Promise.all(
            this.#handlers.map(({ name, config }) => readCursors(store, name, config)),
          );
        }
        if (indexed) this.#markStandingBy();
        if (takeOver === "when-indexed" && !indexed) {
          await atMost(clock, this.#heartbeatMs, indexing, stop);
          continue;
        }
      } catch (error) {
        this.#tolerate(error, "could not take the lease");
      }
      await sleep(clock, this.#heartbeatMs / 2, stop);
    }
    return undefined;
  }

  /** False if another forwarder took it. While the store is down this one carries on: two only make duplicates. */
  async #keepLease(stop: AbortSignal): Promise<boolean> {
    const { clock, log } = this.#engine;
    while (await sleptThrough(clock, this.#heartbeatMs, stop)) {
      try {
        if (await this.#writeLease(this.#leaseMs, (other) => other.expiresAt <= clock.now())) continue;
        log.info({}, "another forwarder has taken over");
        return false;
      } catch (error) {
        this.#tolerate(error, "could not renew the lease");
      }
    }
    return true;
  }

  async #writeLease(lastsMs: number, mayReplace: (other: Lease) => boolean): Promise<boolean> {
    const report = this.report();
    const lease = {
      holder: this.#holder,
      expiresAt: report.at + lastsMs,
      endsAt: this.#options.endsAt,
      report,
    };
    const held = await writeLease(this.#engine, lease, mayReplace);
    if (held) this.#engine.observer.forwarderReported?.(report);
    return held;
  }

  async #keepSavingCursors(signal: AbortSignal): Promise<void> {
    while (!signal.aborted) {
      await sleep(this.#engine.clock, this.#heartbeatMs, signal);
      await this.#saveCursors();
    }
  }

  /** The positions are noted first, so every change before them is in the outbox by then. */
  async #saveCursors(): Promise<void> {
    const noted = this.#handlers.map((handler) => ({ handler, positions: handler.positions() }));
    if (!(await this.#outbox.delivered())) return;
    try {
      const { confirmDelivery } = this.#options;
      if (confirmDelivery !== undefined && !(await confirmDelivery())) return;
      for (const { handler, positions } of noted) {
        if (positions === undefined || this.#saved.get(handler.name) === JSON.stringify(positions)) continue;
        await saveCursors(this.#engine, handler.name, handler.config, positions);
        this.#saved.set(handler.name, JSON.stringify(positions));
      }
    } catch (error) {
      this.#engine.log.warn({ error: messageOf(error) }, "could not save the cursors");
    }
  }

  async #handOver(): Promise<void> {
    const saving = this.#saveCursors();
    for (const handler of this.#handlers) handler.stop();
    await atMost(this.#engine.clock, FLUSH_WAIT_MS, saving);
    await this.#writeLease(0, () => false).catch((error: unknown) =>
      this.#tolerate(error, "could not give up the lease"),
    );
  }

  #tolerate(error: unknown, what: string): void {
    if (classifyError(error).is === "store-unusable") throw error;
    this.#engine.log.warn({ error: messageOf(error) }, what);
  }
}
