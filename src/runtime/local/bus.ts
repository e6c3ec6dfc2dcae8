import { clusterPrefix, mergeRequests, objectId, type ReconcileRequest } from "../../../events/request.ts";
import { backoff, systemClock } from "../../base/clock.ts";
import { messageOf } from "../../base/errors.ts";
import type { Bus, Delivery, Logger, Shard } from "../../engine/index.ts";
import { type Consumer, REDELIVERY_BACKOFF } from "../in-process.ts";
import { type HandlerLimit, Scheduler } from "../scheduler/scheduler.ts";
import type { Journal } from "./journal.ts";

const INBOX_POLL_MS = 200;

/** A delivery, with the journal entries that it stands for. */
interface Message extends Delivery {
  readonly entries: readonly string[];
  readonly failures: number;
}

function mergeMessages(earlier: Message, later: Message): Message {
  return {
    request: mergeRequests(earlier.request, later.request),
    redelivered: earlier.redelivered || later.redelivered,
    entries: [...new Set([...earlier.entries, ...later.entries])],
    failures: Math.max(earlier.failures, later.failures),
  };
}

/** The queues of `shardloop run`: in memory, with each request journalled until it is done. */
export class LocalBus implements Bus {
  readonly #journal: Journal;
  readonly #log: Logger;
  readonly #scheduler: Scheduler<Message>;
  /** One for each object: a newer timer makes the one before it stale. */
  readonly #timers = new Map<string, () => void>();
  readonly #chores = new Set<() => void>();
  readonly #writes = new Set<Promise<void>>();
  #startConsuming = (_consumerFor: (shard: string) => Consumer): void => {};
  #stopped = false;

  constructor(
    journal: Journal,
    shards: readonly Pick<Shard, "name" | "concurrency">[],
    log: Logger,
    handlers: readonly HandlerLimit[] = [],
  ) {
    this.#journal = journal;
    this.#log = log;
    const started = new Promise<(shard: string) => Consumer>((resolve) => {
      this.#startConsuming = resolve;
    });
    const consumers = new Map(
      shards.map(({ name }) => [name, started.then((consumerFor) => consumerFor(name))]),
    );
    this.#scheduler = new Scheduler({
      shards,
      handlers,
      merge: mergeMessages,
      work: async (message, shard, draining) => this.#process(message, await consumers.get(shard), draining),
    });
  }

  /** Requests waiting or being worked on, without timers. */
  get backlog(): number {
    return this.#scheduler.size;
  }

  /** Begins delivering, first what an earlier process left in the journal. */
  async start(consumerFor: (shard: string) => Consumer): Promise<void> {
    this.#startConsuming(consumerFor);
    await this.#adopt("queued");
    await this.#pollInbox();
  }

  /** Work may begin before the journal has the request: only the cursor must wait for that. */
  publish(requests: readonly ReconcileRequest[]): Promise<void> {
    const entries = requests.map((request) => {
      const waiting = this.#scheduler.waitingFor(request);
      const key = waiting?.entries[0] ?? this.#journal.newKey(request.shard);
      this.#scheduler.add({ request, redelivered: false, entries: [key], failures: 0 });
      return [key, waiting ? mergeRequests(waiting.request, request) : request] as const;
    });
    return this.#journal.write(entries);
  }

  /** Timers need no journal: the checkpoints say what is due, and a new process sets them again. */
  async schedule(request: ReconcileRequest, delayMs: number): Promise<void> {
    if (this.#stopped) return;
    const key = `${clusterPrefix(request)}${request.handler} ${objectId(request.object)} ${request.shard}`;
    this.#timers.get(key)?.();
    const fire = (): void => {
      this.#timers.delete(key);
      this.#scheduler.add({ request, redelivered: false, entries: [], failures: 0 });
    };
    this.#timers.set(key, systemClock.after(delayMs, fire));
  }

  /** Waits for the reconciles under way. What has not started stays in the journal. */
  async drain(): Promise<void> {
    this.#stopped = true;
    this.#startConsuming(() => async () => "unstarted");
    for (const cancel of [...this.#timers.values(), ...this.#chores]) cancel();
    await this.#scheduler.drain();
    await Promise.all(this.#writes);
  }

  async #process(message: Message, consume: Consumer | undefined, draining: AbortSignal): Promise<void> {
    const outcome = await consume?.(message, draining);
    if (outcome === "done") {
      if (message.entries.length > 0) this.#inBackground(this.#journal.remove(message.entries));
    } else if (outcome === "rejected") this.#inBackground(this.#journal.move(message.entries, "dead"));
    else {
      const failures = message.failures + 1;
      this.#later(backoff(systemClock, failures, REDELIVERY_BACKOFF), () =>
        this.#scheduler.add({ ...message, redelivered: true, failures }),
      );
    }
  }

  async #adopt(tray: "queued" | "inbox"): Promise<void> {
    await Promise.all(
      this.#journal.read(tray).map(async ({ key, request }) => {
        if (request === undefined) {
          this.#log.error(
            { key },
            "a queued request cannot be read by this version; it is now a dead letter",
          );
          return void (await this.#journal.move([key], "dead"));
        }
        const entries = tray === "queued" ? [key] : await this.#journal.move([key], "queued");
        this.#scheduler.add({ request, redelivered: tray === "queued", entries, failures: 0 });
      }),
    );
  }

  async #pollInbox(): Promise<void> {
    try {
      await this.#adopt("inbox");
    } finally {
      this.#later(INBOX_POLL_MS, () => this.#inBackground(this.#pollInbox()));
    }
  }

  #later(delayMs: number, chore: () => void): void {
    if (this.#stopped) return;
    const cancel = systemClock.after(delayMs, () => {
      this.#chores.delete(cancel);
      chore();
    });
    this.#chores.add(cancel);
  }

  /** A journal write that fails only means a request is handled once more after a restart. */
  #inBackground(work: Promise<unknown>): void {
    const write: Promise<void> = work
      .catch((error: unknown) =>
        this.#log.warn({ error: messageOf(error) }, "could not update the request journal"),
      )
      .then(() => void this.#writes.delete(write));
    this.#writes.add(write);
  }
}
