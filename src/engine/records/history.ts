import * as z from "zod";
import { type ObjectRef, objectId } from "../../../events/request.ts";
import { jsonBytes } from "../../base/json.ts";
import type { Store } from "../store.ts";
import { type RecordKey, readRecord, type Storage, updateRecord } from "./record.ts";
import { droppedIfDamaged, storedObject } from "./schemas.ts";
import { type Summary, storedSummary, summarySchema } from "./summary.ts";

export const HISTORY_LENGTH = 20;
const HISTORY_BYTES = 32 * 1024;
const KEEP_MS = 30 * 86_400_000;

const historySchema = storedObject({
  decisions: z
    .array(droppedIfDamaged(summarySchema))
    .transform((all) => all.filter((one) => one !== undefined)),
});

function historyKey(handler: string, object: ObjectRef): RecordKey<z.infer<typeof historySchema>> {
  return {
    partition: `history/${handler}`,
    id: objectId(object),
    schema: historySchema,
    keepMs: KEEP_MS,
    toStored: (history) => ({ ...history, decisions: history.decisions.map(storedSummary) }),
  };
}

/** The recent reconciles that wrote something or decided differently, newest first. */
export async function readHistory(store: Store, handler: string, object: ObjectRef): Promise<Summary[]> {
  return (await readRecord(store, historyKey(handler, object)))?.decisions ?? [];
}

export async function appendHistory(
  storage: Storage,
  handler: string,
  object: ObjectRef,
  summary: Summary,
): Promise<void> {
  await updateRecord(storage, historyKey(handler, object), (history) => {
    const decisions = [summary, ...(history?.decisions ?? [])].slice(0, HISTORY_LENGTH);
    while (decisions.length > 1 && jsonBytes(decisions) > HISTORY_BYTES) decisions.pop();
    return { write: { ...history, decisions }, result: undefined };
  });
}
