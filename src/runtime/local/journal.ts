import { randomUUID } from "node:crypto";
import type { Database, RootDatabase } from "lmdb";
import { type ReconcileRequest, requestSchema } from "../../../events/request.ts";
import { delayingExit } from "../../base/exit.ts";
import type { Bus, QueueDepth, Queues } from "../../engine/index.ts";
import type { DirectoryGuard } from "./directory-guard.ts";
import { explainFailure } from "./failures.ts";

export const REQUESTS_DATABASE = "requests";

/** `inbox` holds what other processes have published, until the running one takes it. */
type Tray = "inbox" | "queued" | "dead";

export interface JournalEntry {
  readonly key: string;
  /** Undefined if it cannot be read. */
  readonly request: ReconcileRequest | undefined;
}

function parse(text: string): ReconcileRequest | undefined {
  try {
    return requestSchema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

function range(tray: Tray, shard?: string): { start: string; end: string } {
  const start = shard === undefined ? `${tray}/` : `${tray}/${shard}/`;
  return { start, end: `${start}\uffff` };
}

/** The durable side of the local queues. On its own it is the Bus and Queues of an operator's command. */
export class Journal implements Bus, Queues {
  readonly #directory: string;
  readonly #guard: DirectoryGuard;
  readonly #rows: Database<string, string>;

  constructor(root: RootDatabase, directory: string, guard: DirectoryGuard) {
    this.#directory = directory;
    this.#guard = guard;
    this.#rows = root.openDB({ name: REQUESTS_DATABASE, encoding: "string" });
  }

  newKey(shard: string, tray: Tray = "queued"): string {
    return `${tray}/${shard}/${Date.now().toString(36)}-${randomUUID()}`;
  }

  write(entries: readonly (readonly [key: string, request: ReconcileRequest])[]): Promise<void> {
    return this.#transact(() => {
      for (const [key, request] of entries) this.#rows.putSync(key, JSON.stringify(request));
    });
  }

  remove(keys: readonly string[]): Promise<void> {
    return this.#transact(() => {
      for (const key of keys) this.#rows.removeSync(key);
    });
  }

  /** Returns the new keys. */
  move(keys: readonly string[], tray: Tray, shard?: string): Promise<string[]> {
    return this.#transact(() =>
      keys.flatMap((key) => {
        const text = this.#rows.get(key);
        if (text === undefined) return [];
        const [, from, id] = key.split("/");
        const moved = `${tray}/${shard ?? from}/${id}`;
        this.#rows.removeSync(key);
        this.#rows.putSync(moved, text);
        return [moved];
      }),
    );
  }

  read(tray: Tray, shard?: string): JournalEntry[] {
    this.#guard.checkDatabase();
    this.#rows.resetReadTxn();
    return [
      ...this.#rows.getRange(range(tray, shard)).map(({ key, value }) => ({ key, request: parse(value) })),
    ];
  }

  publish(requests: readonly ReconcileRequest[]): Promise<void> {
    return this.write(requests.map((request) => [this.newKey(request.shard, "inbox"), request]));
  }

  /** Comes at once: the worker sets it again for the remainder. */
  schedule(request: ReconcileRequest): Promise<void> {
    return this.publish([request]);
  }

  async depth(shard: string): Promise<QueueDepth> {
    this.#guard.checkDatabase();
    this.#rows.resetReadTxn();
    const count = (tray: Tray): number => this.#rows.getKeysCount(range(tray, shard));
    return { backlog: count("inbox") + count("queued"), deadLetters: count("dead") };
  }

  async redrive(shard: string, cluster?: string): Promise<number> {
    const letters = this.read("dead", shard).filter(
      ({ request }) => cluster === undefined || request?.cluster === cluster,
    );
    return (
      await this.move(
        letters.map(({ key }) => key),
        "inbox",
      )
    ).length;
  }

  async #transact<T>(work: () => T): Promise<T> {
    try {
      this.#guard.checkDatabase();
      const result = await delayingExit(() => this.#rows.transaction(work));
      this.#guard.checkDatabase();
      return result;
    } catch (error) {
      throw await explainFailure(error, this.#directory);
    }
  }
}
