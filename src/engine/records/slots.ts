import { isDeepStrictEqual } from "node:util";
import * as z from "zod";
import { type ObjectRef, objectId, objectRefSchema } from "../../../events/request.ts";
import type { Context } from "../../api/handler.ts";
import type { Json } from "../../base/json.ts";
import type { Address } from "../engine.ts";
import type { ActiveHandler } from "../settings.ts";
import type { Store } from "../store.ts";
import { type RecordKey, readRecord, type Storage, updateRecord } from "./record.ts";
import { storedObject } from "./schemas.ts";

// Waiters past this find a free slot by their own timer.
const MAX_WAITERS = 100;

/** The write for which a slot was taken, for as long as it is not known to have been made. */
const firstWriteSchema = storedObject({
  /** Hashes of the action, and of the version of the object that it was for. */
  action: z.string(),
  version: z.string(),
  /** An earlier try may still land until then. */
  inFlightUntil: z.number(),
  /** Stands for the reconcile that tried it last. */
  token: z.string().optional(),
});

const poolSchema = storedObject({
  holders: z.array(
    storedObject({
      object: objectRefSchema,
      since: z.number(),
      note: z.custom<Json>().optional(),
      firstWrite: firstWriteSchema.optional(),
    }),
  ),
  waiters: z.array(storedObject({ object: objectRefSchema, shard: z.string() })),
});

export type FirstWrite = z.infer<typeof firstWriteSchema>;
export type SlotPool = z.infer<typeof poolSchema>;

const EMPTY: SlotPool = { holders: [], waiters: [] };

function poolKey(handler: string): RecordKey<SlotPool> {
  return { partition: "slots", id: handler, schema: poolSchema };
}

function isFor(object: ObjectRef): (member: { object: ObjectRef }) => boolean {
  return (member) => objectId(member.object) === objectId(object);
}

function without<T extends { object: ObjectRef }>(members: readonly T[], object: ObjectRef): T[] {
  return members.filter((member) => !isFor(object)(member));
}

export async function readSlots(store: Store, handler: string): Promise<SlotPool> {
  return (await readRecord(store, poolKey(handler))) ?? EMPTY;
}

export function slotsSeenBy(object: ObjectRef, { holders }: SlotPool = EMPTY): Context["slots"] {
  const seen = holders.map(({ firstWrite: _, ...holder }) => holder);
  return { own: seen.find(isFor(object)), others: without(seen, object) };
}

export function firstWriteOf(object: ObjectRef, { holders }: SlotPool): FirstWrite | undefined {
  return holders.find(isFor(object))?.firstWrite;
}

export function hasSlot(object: ObjectRef, { holders }: SlotPool = EMPTY): boolean {
  return holders.some(isFor(object));
}

/** Undefined, at no cost, for a handler with no slots or where there is no store. */
export async function slotsOf(
  store: Store | undefined,
  { definition }: ActiveHandler,
): Promise<SlotPool | undefined> {
  return store && definition.slots && readSlots(store, definition.name);
}

export function isInPool(object: ObjectRef, { holders, waiters }: SlotPool): boolean {
  return [...holders, ...waiters].some(isFor(object));
}

/** Takes or keeps a slot, or else joins the waiters. Says whether the object now holds one. */
export async function takeSlot(
  storage: Storage,
  address: Address,
  limit: number,
  note?: Json,
  firstWrite?: FirstWrite,
): Promise<boolean> {
  const { handler, object, shard } = address;
  const { result } = await updateRecord(storage, poolKey(handler), (pool) => {
    const { holders, waiters } = pool ?? EMPTY;
    const held = holders.find(isFor(object));
    if (held !== undefined && isDeepStrictEqual([held.note, held.firstWrite], [note, firstWrite]))
      return { result: true };
    if (held !== undefined || holders.length < limit) {
      const holder = { ...held, object, since: held?.since ?? storage.clock.now(), note, firstWrite };
      return {
        write: { ...pool, holders: [...without(holders, object), holder], waiters: without(waiters, object) },
        result: true,
      };
    }
    if (waiters.length >= MAX_WAITERS || waiters.some(isFor(object))) return { result: false };
    return { write: { ...pool, holders, waiters: [...waiters, { object, shard }] }, result: false };
  });
  return result;
}

/** A reconcile that has timed out may still get to the pool after the next one has begun to write. */
function isTakenOver(object: ObjectRef, pool: SlotPool, { token }: FirstWrite): boolean {
  return hasSlot(object, pool) && firstWriteOf(object, pool)?.token !== token;
}

/** Stores what a reconcile has learnt of its first write, while the slot is still that reconcile's. */
export async function amendFirstWrite(
  storage: Storage,
  { handler, object }: Address,
  firstWrite: FirstWrite,
): Promise<void> {
  await updateRecord(storage, poolKey(handler), (pool = EMPTY) => {
    if (!hasSlot(object, pool) || isTakenOver(object, pool, firstWrite)) return { result: undefined };
    const holders = pool.holders.map((holder) =>
      isFor(object)(holder) ? { ...holder, firstWrite } : holder,
    );
    return { write: { ...pool, holders }, result: undefined };
  });
}

/** Gives up the object's slot or its place in line. Returns the waiters for which there is now room. */
export async function leavePool(
  storage: Storage,
  { handler, object }: Address,
  limit: number,
  onlyAfter?: FirstWrite,
): Promise<Address[]> {
  const { result } = await updateRecord(storage, poolKey(handler), (pool = EMPTY) => {
    if (onlyAfter && isTakenOver(object, pool, onlyAfter)) return { result: [] };
    const write = { ...pool, holders: without(pool.holders, object), waiters: without(pool.waiters, object) };
    return { write, result: write.waiters.slice(0, Math.max(limit - write.holders.length, 0)) };
  });
  return result.map((waiter) => ({ ...waiter, handler }));
}
