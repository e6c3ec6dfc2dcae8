export interface ItemKey {
  /** A family of items that can be listed together. Neither part holds a NUL. */
  readonly partition: string;
  /** It may be far longer than a database's own keys. */
  readonly id: string;
}

export interface Item {
  readonly id: string;
  /** Anything that survives JSON. */
  readonly value: unknown;
  /** Random, and new with each write. */
  readonly revision: string;
}

export interface Write {
  readonly value: unknown;
  /** Chosen by the writer, so that a write that is sent twice recognises itself and succeeds. */
  readonly revision: string;
  /** The revision to replace; null if there must be no item; absent to write regardless. */
  readonly ifRevision?: string | null;
  /** Epoch milliseconds after which the item reads as absent and may be discarded. */
  readonly expiresAt?: number;
}

export type WriteResult = { readonly ok: true } | { readonly ok: false; readonly current: Item | undefined };

export interface PageQuery {
  readonly prefix?: string;
  /** The `next` of the page before. */
  readonly after?: string;
}

export interface ItemPage {
  /** In the byte order of the first 900 bytes of their ids. A page may be empty and still have a next. */
  readonly items: readonly Item[];
  readonly next?: string;
}

/** The largest value, as UTF-8 JSON, that every back end holds. */
export const MAX_VALUE_BYTES = 380_000;

/**
 * One cluster's key-value store, with compare-and-set on single items. Reads see every finished
 * write. A call that rejects may still have been applied.
 */
export interface Store {
  get(key: ItemKey): Promise<Item | undefined>;
  put(key: ItemKey, write: Write): Promise<WriteResult>;
  /** Succeeds, too, when the item is already gone. */
  delete(key: ItemKey, ifRevision: string): Promise<WriteResult>;
  list(partition: string, query?: PageQuery): Promise<ItemPage>;
  /** On the view that one cluster of a fleet has: the records that all of them share. */
  readonly fleet?: Store;
}

export async function* listItems(store: Store, partition: string, prefix?: string): AsyncGenerator<Item> {
  let after: string | undefined;
  do {
    const page: ItemPage = await store.list(partition, { prefix, after });
    yield* page.items;
    after = page.next;
  } while (after !== undefined);
}
