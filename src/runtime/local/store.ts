import type { Database, RangeIterable, RootDatabase } from "lmdb";
import * as z from "zod";
import { delayingExit } from "../../base/exit.ts";
import type { Item, ItemKey, ItemPage, PageQuery, Store, Write, WriteResult } from "../../engine/index.ts";
import { storedId, storedPrefix } from "../long-ids.ts";
import { requireStorable } from "../value-size.ts";
import type { DirectoryGuard } from "./directory-guard.ts";
import { explainFailure } from "./failures.ts";

export const ITEMS_DATABASE = "items";

const PAGE_SIZE = 500;

const MAX_KEY_BYTES = 1978;

const rowSchema = z.object({
  value: z.unknown(),
  revision: z.string(),
  expiresAt: z.number().optional(),
  /** Only when it is too long for the key. */
  id: z.string().optional(),
});

function maxIdBytes(partition: string): number {
  return MAX_KEY_BYTES - Buffer.byteLength(partition) - 1;
}

function keyBytes(partition: string, id: string): Buffer {
  return Buffer.from(`${partition}\0${storedId(id, maxIdBytes(partition))}`);
}

/** The Store in an LMDB file. Several processes may use it at once. */
export class LmdbStore implements Store {
  readonly #directory: string;
  readonly #guard: DirectoryGuard;
  readonly #rows: Database<string, Buffer>;

  constructor(root: RootDatabase, directory: string, guard: DirectoryGuard) {
    this.#directory = directory;
    this.#guard = guard;
    this.#rows = root.openDB({ name: ITEMS_DATABASE, keyEncoding: "binary", encoding: "string" });
  }

  get({ partition, id }: ItemKey): Promise<Item | undefined> {
    return this.#guarded(() => {
      // Another process may have written since this one's snapshot was taken.
      this.#rows.resetReadTxn();
      return this.#decode(id, this.#rows.get(keyBytes(partition, id)));
    });
  }

  async put(key: ItemKey, { value, revision, ifRevision, expiresAt }: Write): Promise<WriteResult> {
    requireStorable(key, JSON.stringify(value));
    const id = Buffer.byteLength(key.id) > maxIdBytes(key.partition) ? key.id : undefined;
    const row = JSON.stringify({ value, revision, expiresAt, id });
    return this.#change(key, (current, bytes) => {
      if (ifRevision !== undefined && ifRevision !== (current?.revision ?? null))
        return current?.revision === revision;
      this.#rows.putSync(bytes, row);
      return true;
    });
  }

  delete(key: ItemKey, ifRevision: string): Promise<WriteResult> {
    return this.#change(
      key,
      (current, bytes) =>
        current === undefined || (current.revision === ifRevision && this.#rows.removeSync(bytes)),
    );
  }

  list(partition: string, { prefix = "", after }: PageQuery = {}): Promise<ItemPage> {
    return this.#guarded(() => {
      this.#rows.resetReadTxn();
      const keyPrefix = storedPrefix(prefix, maxIdBytes(partition));
      const start = keyBytes(partition, after ?? keyPrefix);
      // No UTF-8 text holds this byte, so it sorts after every id with the prefix.
      const end = Buffer.concat([keyBytes(partition, keyPrefix), Buffer.of(0xff)]);
      const idAt = Buffer.byteLength(partition) + 1;
      const rows = [
        ...this.#rows
          .getRange({ start, exclusiveStart: after !== undefined, end, limit: PAGE_SIZE })
          .map(({ key, value }) => ({ id: key.toString("utf8", idAt), value })),
      ];
      const items = rows
        .flatMap(({ id, value }) => this.#decode(id, value) ?? [])
        .filter(({ id }) => id.startsWith(prefix));
      return { items, next: rows.length === PAGE_SIZE ? rows.at(-1)?.id : undefined };
    });
  }

  /** Every item of every partition, as the write that would make it. A damaged one stays damaged. */
  everything(): RangeIterable<{ key: ItemKey; write: Write }> {
    return this.#rows.getRange().flatMap(({ key, value: text }) => {
      const idAt = key.indexOf(0) + 1;
      const item = this.#decode(key.toString("utf8", idAt), text);
      if (item === undefined) return [];
      const { id, value = null, revision } = item;
      const expiresAt = item.value === undefined ? undefined : rowSchema.parse(JSON.parse(text)).expiresAt;
      return [
        { key: { partition: key.toString("utf8", 0, idAt - 1), id }, write: { value, revision, expiresAt } },
      ];
    });
  }

  /** Frees the space of expired items. */
  discardExpired(): Promise<void> {
    return this.#guarded(async () => {
      const isExpired = (row: string | undefined): boolean =>
        row?.includes('"expiresAt":') === true && !this.#decode("", row);
      const keys = [
        ...this.#rows
          .getRange()
          .filter(({ value }) => isExpired(value))
          .map(({ key }) => Buffer.from(key)),
      ];
      await this.#transact(() => {
        for (const key of keys) if (isExpired(this.#rows.get(key))) this.#rows.removeSync(key);
      });
    });
  }

  #change(
    { partition, id }: ItemKey,
    apply: (current: Item | undefined, bytes: Buffer) => boolean,
  ): Promise<WriteResult> {
    const bytes = keyBytes(partition, id);
    return this.#guarded(async () => {
      const result = await this.#transact((): WriteResult => {
        const current = this.#decode(id, this.#rows.get(bytes));
        return apply(current, bytes) ? { ok: true } : { ok: false, current };
      });
      // A commit to a file that was removed meanwhile is no commit.
      this.#guard.checkDatabase();
      return result;
    });
  }

  #transact<T>(work: () => T): Promise<T> {
    return delayingExit(() => this.#rows.transaction(work));
  }

  #decode(id: string, text: string | undefined): Item | undefined {
    if (text === undefined) return undefined;
    try {
      const row = rowSchema.parse(JSON.parse(text));
      const { value, revision, expiresAt = Number.POSITIVE_INFINITY } = row;
      return expiresAt <= Date.now() ? undefined : { id: row.id ?? id, value, revision };
    } catch {
      // Reported by whoever reads it as a record, which can name it and decide whether to go on.
      return { id, value: undefined, revision: "damaged" };
    }
  }

  async #guarded<T>(work: () => T | Promise<T>): Promise<T> {
    try {
      this.#guard.checkDatabase();
      return await work();
    } catch (error) {
      throw await explainFailure(error, this.#directory);
    }
  }
}
