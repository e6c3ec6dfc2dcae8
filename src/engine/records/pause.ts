import * as z from "zod";
import { PAUSE_ANNOTATION } from "../../api/pause.ts";
import type { Store } from "../store.ts";
import { type RecordKey, readRecord, type Storage, updateRecord } from "./record.ts";
import { storedObject } from "./schemas.ts";
import type { Summary } from "./summary.ts";

/** Stands for every handler, in place of a name. */
export const ALL_HANDLERS = "*";

/** How long a worker trusts what it last read of the pauses. */
export const PAUSE_CACHE_MS = 2000;

/** The code of a reconcile that the object's own annotation blocked. */
export const PAUSED_BY_ANNOTATION = "PAUSED_BY_ANNOTATION";

/** The reason of the pause that `release` leaves. */
export const RELEASED = "released, for uninstalling";

const pauseSchema = storedObject({
  at: z.number(),
  reason: z.string().optional(),
  /** The command that made it: `pause` or `release`. Older records have none. */
  by: z.string().optional(),
  /** Added in reading, if it is the whole fleet's. */
  fleet: z.boolean().optional(),
});
const pausesSchema = storedObject({ handlers: z.record(z.string(), pauseSchema) });

export type Pause = z.infer<typeof pauseSchema>;
/** By handler name, or ALL_HANDLERS. */
export type Pauses = Readonly<Record<string, Pause>>;

const key: RecordKey<z.infer<typeof pausesSchema>> = {
  partition: "control",
  id: "pauses",
  schema: pausesSchema,
};

/** Only a `resume` that names the handler lifts such a pause. */
export function isReleased({ by, reason }: Pause): boolean {
  return by === undefined ? reason === RELEASED : by === "release";
}

export function wasPausedByAnnotation({ outcome, code, message }: Summary): boolean {
  if (code !== undefined) return code === PAUSED_BY_ANNOTATION;
  return outcome === "paused" && (message?.includes(PAUSE_ANNOTATION) ?? false);
}

/** A cluster of a fleet has the fleet's pauses as well as its own. */
export async function readPauses(store: Store): Promise<Pauses> {
  if (store.fleet === undefined) return (await readRecord(store, key))?.handlers ?? {};
  const [own, shared] = await Promise.all([readRecord(store, key), readPauses(store.fleet)]);
  const marked = Object.entries(shared).map(([name, pause]) => [name, { ...pause, fleet: true }]);
  return { ...Object.fromEntries(marked), ...own?.handlers };
}

export function pauseOf(pauses: Pauses, handler: string): Pause | undefined {
  return Object.hasOwn(pauses, handler) ? pauses[handler] : pauses[ALL_HANDLERS];
}

/** Changes the pauses atomically, and returns them. Workers see it within PAUSE_CACHE_MS. */
export async function changePauses(storage: Storage, change: (pauses: Pauses) => Pauses): Promise<Pauses> {
  const { result } = await updateRecord(storage, key, (current) => {
    const handlers = change(current?.handlers ?? {});
    return { write: { ...current, handlers }, result: handlers };
  });
  return result;
}
