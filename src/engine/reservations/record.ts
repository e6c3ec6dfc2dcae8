import * as z from "zod";
import type { RecordKey } from "../records/record.ts";

const DAY_MS = 86_400_000;

/** Nothing else removes the record of an object that is gone. Without a count there is no room to give. */
const KEEP_MS = 7 * DAY_MS;
/** A count that changes nothing is saved all the same after this long, to keep the record. */
export const REFRESH_MS = DAY_MS;

export const MAX_RESERVATIONS = 1000;
// Together they fit one stored value, so that a count can always be saved beside the reservations.
export const MAX_RESERVED_BYTES = 180_000;
export const MAX_COUNT_BYTES = 190_000;

const reservationSchema = z.looseObject({
  id: z.string(),
  /** By the clock of whoever reserved. */
  at: z.number(),
  value: z.unknown(),
});

const recordSchema = z.looseObject({
  /** `id` is new with each count that is saved. */
  count: z.looseObject({ id: z.string(), at: z.number(), value: z.unknown() }).optional(),
  reservations: z.array(reservationSchema),
});

export type StoredReservation = z.infer<typeof reservationSchema>;
export type ReservationRecord = z.infer<typeof recordSchema>;

export const EMPTY: ReservationRecord = { reservations: [] };

export function reservationsKey(handler: string, name: string): RecordKey<ReservationRecord> {
  return { partition: `reservations/${handler}`, id: name, schema: recordSchema, keepMs: KEEP_MS };
}
