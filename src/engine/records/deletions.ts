import { gunzipSync, gzipSync } from "node:zlib";
import * as z from "zod";
import { describeObject, type ObjectRef, objectId, objectRefSchema } from "../../../events/request.ts";
import { TerminalError } from "../../api/handler.ts";
import { parseJson, stringifyJson, withBigInts } from "../../base/json.ts";
import { isSecret, type KubeObject } from "../../kube/objects.ts";
import { MAX_VALUE_BYTES, type Store } from "../store.ts";
import { listRecords, type RecordKey, type Storage, writeRecord } from "./record.ts";
import { droppedIfDamaged, storedObject, storedWord } from "./schemas.ts";

const KEEP_MS = 30 * 86_400_000;
// Leaves room for the rest of the record.
const MAX_PACKED_BYTES = MAX_VALUE_BYTES - 20_000;

const deletionSchema = storedObject({
  handler: z.string(),
  /** The object whose reconcile made the deletion. */
  owner: objectRefSchema,
  object: objectRefSchema,
  /** What it takes to create the object again. */
  type: storedObject({
    group: z.string(),
    version: z.string(),
    kind: z.string(),
    plural: z.string(),
    namespaced: z.boolean(),
  }),
  uid: z.string(),
  at: z.number(),
  reason: z.string().catch(""),
  event: droppedIfDamaged(
    storedObject({
      reason: z.string(),
      message: z.string(),
      type: storedWord<"Normal" | "Warning">().optional(),
    }),
  ),
  /** False from the saving of the manifest until the deletion is known to have happened. */
  confirmed: z.boolean(),
  /** A Secret: its data and annotations were not saved. */
  redacted: z.boolean(),
  /** The manifest as gzipped JSON in base64. Read it with `manifestOf`. */
  packed: z.string(),
});

export type Deletion = z.infer<typeof deletionSchema>;

const family: Omit<RecordKey<Deletion>, "id"> = {
  partition: "deletion",
  schema: deletionSchema,
  keepMs: KEEP_MS,
};

function prefixOf(handler: string, owner: ObjectRef): string {
  return `${handler}/${objectId(owner)}/`;
}

export function packManifest(object: KubeObject): Pick<Deletion, "packed" | "redacted"> {
  const redacted = isSecret(object);
  // Annotations go too: kubectl and others copy the data into them.
  const kept = redacted
    ? {
        ...object,
        data: undefined,
        stringData: undefined,
        metadata: { ...object.metadata, annotations: undefined },
      }
    : object;
  const packed = gzipSync(stringifyJson(kept)).toString("base64");
  if (packed.length > MAX_PACKED_BYTES) {
    throw new TerminalError(
      `${describeObject({ kind: object.kind, ...object.metadata })} is too large to save for a restore, ` +
        "so it was not deleted. Delete it by hand.",
    );
  }
  return { packed, redacted };
}

/** Its large integers are BigInts. */
export function manifestOf({ packed }: Deletion): KubeObject {
  return withBigInts(parseJson(gunzipSync(Buffer.from(packed, "base64")).toString())) as KubeObject;
}

export function saveDeletion(storage: Storage, deletion: Deletion): Promise<void> {
  return writeRecord(
    storage,
    { ...family, id: prefixOf(deletion.handler, deletion.owner) + deletion.uid },
    deletion,
  );
}

/** The last 30 days' deletions: all, or those made for one object. */
export function listDeletions(
  store: Store,
  madeFor?: { handler: string; object: ObjectRef },
): AsyncGenerator<Deletion> {
  return listRecords(store, family, madeFor && prefixOf(madeFor.handler, madeFor.object));
}
