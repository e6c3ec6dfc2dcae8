import type { ReconcileRequest } from "../../../../events/request.ts";
import { systemClock } from "../../../base/clock.ts";
import { isInNamespaces, type Settings, type Shard, SMOKE_HANDLER } from "../../../engine/index.ts";
import { type HandlerLimit, Scheduler } from "../../scheduler/scheduler.ts";
import { standInFor, subqueueOf } from "./subqueue.ts";

/** How long a request for a cluster, shard, handler or namespace that this config lacks is left to replicas with another. */
export const STRANGER_WAIT_MS = 60_000;

export type Work = (shard: string, draining: AbortSignal) => Promise<void>;

export interface TicketOptions {
  /** All of the config's. */
  readonly shards: readonly Pick<Shard, "name" | "concurrency">[];
  /** Those that this replica works on. Default: all. */
  readonly only?: readonly string[];
  /** Default: it takes any handler's requests, with no limit. */
  readonly handlers?: readonly HandlerLimit[];
  /** Default: all. */
  readonly namespaces?: Settings["namespaces"];
  /** Whether it has this cluster of a fleet. Default: all. */
  serves?(cluster: string): boolean;
}

interface Ticket {
  readonly request: ReconcileRequest;
  readonly subqueue: string;
  /** In place of a visit to the subqueue. */
  work?: Work;
}

/**
 * Decides which subqueue a free worker visits. The backlog stays in the database, where any replica can take
 * it. The scheduler holds only a ticket or a few for each subqueue that has something, and shares the workers
 * among those by the same rules as for requests.
 */
export class Tickets {
  readonly #options: TicketOptions;
  readonly #scheduler: Scheduler<Ticket>;
  /** By subqueue: the tickets that have no worker yet. */
  readonly #waiting = new Map<string, number>();
  readonly #alarms = new Map<string, { at: number; cancel(): void }>();
  #issued = 0;
  #stopped = false;

  constructor(options: TicketOptions, visit: (subqueue: string) => Work) {
    this.#options = options;
    this.#scheduler = new Scheduler({
      shards: options.shards.filter(({ name }) => this.#worksOn(name)),
      handlers: options.handlers ?? [],
      merge: (earlier) => earlier,
      work: (ticket, shard, draining) => {
        const work = ticket.work ?? visit(ticket.subqueue);
        ticket.work = undefined;
        this.#count(ticket.subqueue, -1);
        return work(shard, draining);
      },
    });
  }

  /** Tells it that the subqueue has a message after each of these waits. One that is ready has a wait below zero. */
  expect(subqueue: string, waitsMs: readonly number[]): void {
    const request = standInFor(subqueue);
    if (request === undefined || this.#stopped) return;
    const isStranger = this.#isStranger(request);
    if (!isStranger && !this.#worksOn(request.shard)) return;
    const ready = waitsMs.filter((waitMs) => waitMs <= (isStranger ? -STRANGER_WAIT_MS : 0)).length;
    for (let missing = ready - (this.#waiting.get(subqueue) ?? 0); missing > 0; missing--)
      this.#issue(request, subqueue);
    const next = waitsMs[ready];
    if (next !== undefined && !isStranger) this.#setAlarm(subqueue, next);
  }

  /** Does the work at once if a worker is free for the request and nothing waits ahead of it. Says whether it did. */
  startNow(request: ReconcileRequest, work: Work): boolean {
    const subqueue = subqueueOf(request);
    const standIn = standInFor(subqueue);
    if (standIn === undefined || this.#stopped || this.#waiting.has(subqueue)) return false;
    if (this.#isStranger(request) || !this.#worksOn(request.shard)) return false;
    const ticket = this.#issue(standIn, subqueue, work);
    const started = ticket.work === undefined;
    ticket.work = undefined;
    return started;
  }

  /** Starts nothing more, and waits for what has started. */
  drain(): Promise<void> {
    this.#stopped = true;
    for (const { cancel } of this.#alarms.values()) cancel();
    return this.#scheduler.drain();
  }

  #worksOn(shard: string): boolean {
    return this.#options.only?.includes(shard) ?? true;
  }

  #isStranger({ cluster, fleet, shard, handler, object }: ReconcileRequest): boolean {
    const { shards, handlers, namespaces = {} } = this.#options;
    // A worker here would take such an object for gone, and drop its state. A subqueue names no namespace as "".
    const isOutside = Boolean(object.namespace) && !isInNamespaces(namespaces, object);
    return (
      (fleet !== undefined && this.#options.serves?.(cluster) === false) ||
      (isOutside && this.#worksOn(shard)) ||
      !shards.some(({ name }) => name === shard) ||
      (handler !== SMOKE_HANDLER && handlers?.some(({ definition }) => definition.name === handler) === false)
    );
  }

  #issue(standIn: ReconcileRequest, subqueue: string, work?: Work): Ticket {
    const request = { ...standIn, object: { ...standIn.object, name: String(this.#issued++) } };
    const ticket = { request, subqueue, work };
    this.#count(subqueue, 1);
    this.#scheduler.add(ticket);
    return ticket;
  }

  #count(subqueue: string, change: 1 | -1): void {
    const count = (this.#waiting.get(subqueue) ?? 0) + change;
    if (count === 0) this.#waiting.delete(subqueue);
    else this.#waiting.set(subqueue, count);
  }

  #setAlarm(subqueue: string, waitMs: number): void {
    const at = systemClock.monotonic() + waitMs;
    const other = this.#alarms.get(subqueue);
    if (other !== undefined && other.at <= at) return;
    other?.cancel();
    const cancel = systemClock.after(Math.ceil(waitMs), () => {
      this.#alarms.delete(subqueue);
      this.expect(subqueue, [0]);
    });
    this.#alarms.set(subqueue, { at, cancel });
  }
}
