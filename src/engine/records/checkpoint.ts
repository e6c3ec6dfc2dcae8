import * as z from "zod";
import { evidenceSchema } from "../../../events/evidence.ts";
import { type ObjectRef, objectId, objectRefSchema } from "../../../events/request.ts";
import { isAhead } from "../../base/clock.ts";
import { traitsOf } from "../outcomes.ts";
import type { Store } from "../store.ts";
import { exactStatesSchema, exactStatesText, withExactStates } from "./exact-state.ts";
import { listRecords, type RecordKey, readRecord } from "./record.ts";
import { droppedIfDamaged, storedObject, storedWord } from "./schemas.ts";
import { storedSummary, summarySchema } from "./summary.ts";

/** Merged requests. */
const workSchema = storedObject({
  causes: z.array(z.string()),
  /** When the oldest and the newest of them were made. */
  since: z.number(),
  until: z.number(),
  parts: droppedIfDamaged(z.array(z.string())),
  evidence: droppedIfDamaged(evidenceSchema),
  changes: droppedIfDamaged(z.array(z.string())),
});

/** Reconciles that follow each other at once and get nowhere. */
const loopSchema = storedObject({
  count: z.number(),
  /** The loop is over if nothing adds to it by then. */
  quietAt: z.number(),
  /** Someone undoes its writes; its own writes wake it; or it asks to run again at once. */
  why: storedWord<"undone" | "echo" | "requeue">().optional(),
  /** The object that it writes, and the other field managers of those fields. */
  object: objectRefSchema.optional(),
  managers: z.array(z.string()).optional(),
  /** Hashes of which fields it last wrote and of what they then held, and the own object's version then. */
  fields: z.string().optional(),
  values: z.string().optional(),
  version: z.string().optional(),
});

const checkpointSchema = storedObject({
  handler: z.string(),
  object: objectRefSchema,
  uid: z.string().optional(),
  /** Null when no shard matches. */
  shard: z.string().nullable(),
  /** Rises each time the claim is given up. A timer with an older one is stale. */
  version: z.int(),
  /** `since` and `expiresAt` are by one clock, so their difference outlives a step of it. */
  claim: storedObject({ token: z.string(), expiresAt: z.number(), since: z.number().optional() }).optional(),
  /** Arrived since the claim was taken. */
  pending: workSchema.optional(),
  /** Claimed, and not yet done. */
  taken: workSchema.optional(),
  /** Claims since the last success. */
  attempts: z.int(),
  /** Claims in a row that were never given up. */
  crashes: z.int(),
  due: storedObject({
    at: z.number(),
    since: z.number().optional(),
    reason: storedWord<"requeue" | "retry" | "crash" | "move" | "held" | "pending">(),
    /** Only a request by hand brings it forward. Any other waits. */
    firm: z.boolean().optional(),
    parts: droppedIfDamaged(z.array(z.string())),
  }).optional(),
  /** The last reconcile of the whole object, and its random draw towards the next. */
  full: storedObject({ at: z.number(), draw: z.number() }).optional(),
  /** Stands for the code and config of the last worker to claim it. */
  config: droppedIfDamaged(z.string()),
  /** The figures that were last used, and the time of the last request that was answered without one. */
  lastEvidence: droppedIfDamaged(
    storedObject({ figures: evidenceSchema.optional(), liveAt: z.number().optional() }),
  ),
  state: z.unknown().optional(),
  /** Observe mode's own state, so that it runs down no timer of apply mode. */
  observedState: z.unknown().optional(),
  exactStates: droppedIfDamaged(exactStatesSchema),
  /** Hashes of the notes whose Event has been recorded. */
  announced: z.array(z.string()).optional(),
  /** For each applied object that the server respelt: a hash of its fields afterwards, or its resourceVersion. */
  children: z.record(z.string(), z.string()).optional(),
  loop: droppedIfDamaged(loopSchema),
  last: droppedIfDamaged(summarySchema),
  /** Cleared by the next success. */
  error: droppedIfDamaged(storedObject({ at: z.number(), message: z.string() })),
}).transform((stored) => withExactStates(stored));

export type Work = z.infer<typeof workSchema>;
export type Checkpoint = z.infer<typeof checkpointSchema>;
export type Loop = z.infer<typeof loopSchema>;
export type Due = NonNullable<Checkpoint["due"]>;

function toStored(checkpoint: Checkpoint): object {
  const exactStates = exactStatesText(checkpoint);
  return {
    ...checkpoint,
    last: checkpoint.last && storedSummary(checkpoint.last),
    ...(exactStates && { exactStates }),
  };
}

export function checkpointFamily(handler: string): Omit<RecordKey<Checkpoint>, "id"> {
  return { partition: `checkpoint/${handler}`, schema: checkpointSchema, toStored };
}

export function checkpointKey(handler: string, object: ObjectRef): RecordKey<Checkpoint> {
  return { ...checkpointFamily(handler), id: objectId(object) };
}

export function readCheckpoint(
  store: Store,
  handler: string,
  object: ObjectRef,
): Promise<Checkpoint | undefined> {
  return readRecord(store, checkpointKey(handler, object));
}

/** `prefix` is a beginning of an `objectId`. */
export function listCheckpoints(store: Store, handler: string, prefix?: string): AsyncGenerator<Checkpoint> {
  return listRecords(store, checkpointFamily(handler), prefix);
}

/** Where an object stands between workers. */
export type ClaimState =
  /** Nobody has the claim, and no time is set. */
  | { readonly name: "idle" }
  /** Nobody has the claim, and someone must look at `due.at`. */
  | { readonly name: "waiting" | "due"; readonly due: Due }
  /** A worker has it. Once it has expired, that worker is taken to have died. */
  | { readonly name: "claimed" | "expired"; readonly token: string; readonly expiresAt: number };

export function claimStateOf({ claim, due }: Pick<Checkpoint, "claim" | "due">, now: number): ClaimState {
  if (claim !== undefined) return { ...claim, name: claim.expiresAt > now ? "claimed" : "expired" };
  return due === undefined ? { name: "idle" } : { name: due.at > now ? "waiting" : "due", due };
}

/** When someone must look again: the claim's expiry, a back-off or a requeue. */
export function dueAt({ claim, due }: Checkpoint): number | undefined {
  return claim?.expiresAt ?? due?.at;
}

/** When that time was set. */
function setAt({ claim, due, last }: Checkpoint): number | undefined {
  return (claim ?? due)?.since ?? (due && last?.at);
}

/** How long until then. It is never longer than when it was set, wherever the clock has stepped since. */
export function dueIn(checkpoint: Checkpoint, now: number): number {
  const from = Math.max(now, setAt(checkpoint) ?? now);
  return Math.max((dueAt(checkpoint) ?? Number.POSITIVE_INFINITY) - from, 0);
}

/** If the clock has stepped back since that time was set: the checkpoint with the same wait, begun now. */
export function redated(checkpoint: Checkpoint, now: number): Checkpoint | undefined {
  if (!isAhead(setAt(checkpoint) ?? now, now)) return undefined;
  const { claim, due } = checkpoint;
  const at = now + dueIn(checkpoint, now);
  return claim === undefined
    ? { ...checkpoint, due: due && { ...due, since: now, at } }
    : { ...checkpoint, claim: { ...claim, since: now, expiresAt: at } };
}

/** Between one and two periods after the last full reconcile. A tenth is left for resync to notice. */
export function resyncAt({ full }: Checkpoint, periodMs: number): number {
  return full === undefined ? 0 : full.at + periodMs * (1 + 0.9 * full.draw);
}

/** A first look leaves no date behind, so the later ones follow `resyncAt` at this fixed distance. */
export const PERIODS_BETWEEN_LOOKS = 1.55;

/** For a handler with no side effects: the time of resync's first request that is later than `after`. */
export function nextLookAt(checkpoint: Checkpoint, periodMs: number, after: number): number {
  const [first, gapMs] = [resyncAt(checkpoint, periodMs), PERIODS_BETWEEN_LOOKS * periodMs];
  return first + Math.max(Math.floor((after - first) / gapMs) + 1, 0) * gapMs;
}

/** Nobody has the claim, the last reconcile went well, and nothing is owed but a requeue that is still to come. */
export function isAtRest(checkpoint: Checkpoint, now: number): boolean {
  const { claim, pending, taken, error, due, full, last } = checkpoint;
  return (
    (claim ?? pending ?? taken ?? error) === undefined &&
    last !== undefined &&
    traitsOf(last.outcome).next === "requeue" &&
    (due === undefined || (due.reason === "requeue" && !due.firm && due.at > now)) &&
    full !== undefined &&
    !isAhead(Math.max(full.at, setAt(checkpoint) ?? 0), now)
  );
}
