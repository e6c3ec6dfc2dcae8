import * as z from "zod";
import type { Store } from "../store.ts";
import { type RecordKey, readRecord, type Storage, writeRecord } from "./record.ts";

const cursorsSchema = z.object({ config: z.string(), positions: z.record(z.string(), z.string()) });

/** A resourceVersion for each of one handler's watches. They depend on each other, so they are one record. */
export type Positions = Readonly<Record<string, string>>;

function cursorsKey(handler: string): RecordKey<z.infer<typeof cursorsSchema>> {
  return { partition: "cursors", id: handler, schema: cursorsSchema };
}

/** Cursors saved under another config are no use: that forwarder requested other things. */
export async function readCursors(store: Store, handler: string, config: string): Promise<Positions> {
  const saved = await readRecord(store, cursorsKey(handler));
  return saved?.config === config ? saved.positions : {};
}

export function saveCursors(
  storage: Storage,
  handler: string,
  config: string,
  positions: Positions,
): Promise<void> {
  return writeRecord(storage, cursorsKey(handler), { config, positions });
}
