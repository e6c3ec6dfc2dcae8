import * as z from "zod";
import { type RecordKey, readRecord } from "../records/record.ts";
import { storedObject, storedWord } from "../records/schemas.ts";
import type { Store } from "../store.ts";
import { clip } from "../worker/summary.ts";

/** How long a worker trusts what it last read of a cluster's health. */
export const HEALTH_CACHE_MS = 2000;

const healthSchema = storedObject({
  /** `catching-up`: it answers again, and what it is owed has yet to be requested. */
  state: storedWord<"up" | "down" | "catching-up">(),
  since: z.number(),
  /** Why it is down. */
  error: z.string().optional(),
  code: z.string().optional(),
  /** The handlers that missed an outside event, and those whose objects are being requested for that. */
  missedEvents: z.array(z.string()).optional(),
  makingUp: z.array(z.string()).optional(),
});

/** It is written only when it changes. The forwarder's lease says whether anyone still looks. */
export type ClusterHealth = z.infer<typeof healthSchema>;

/** In the fleet's store, and by name: a cluster that has never answered has no records of its own. */
export function healthKey(name: string): RecordKey<ClusterHealth> {
  return { partition: "health", id: name, schema: healthSchema };
}

/** Undefined without `clusters`, and for a cluster that nothing has tried to reach yet. */
export async function readHealth({
  name,
  store,
}: {
  readonly name: string;
  readonly store: Store;
}): Promise<ClusterHealth | undefined> {
  return store.fleet && readRecord(store.fleet, healthKey(name));
}

/** Undefined if the check brings no news. A cluster's first answer also leads to catching up. */
export function afterCheck(
  health: ClusterHealth | undefined,
  failure: { readonly error: string; readonly code: string | undefined } | undefined,
  now: number,
): ClusterHealth | undefined {
  const wasDown = health?.state === "down";
  if (failure === undefined) {
    if (health !== undefined && !wasDown) return undefined;
    return { ...health, state: "catching-up", since: now, error: undefined, code: undefined };
  }
  if (wasDown && health.code === failure.code && health.error !== undefined) return undefined;
  return {
    ...health,
    state: "down",
    since: wasDown ? health.since : now,
    error: clip(failure.error),
    code: failure.code,
  };
}

export function afterMissedEvents(
  health: ClusterHealth | undefined,
  handlers: readonly string[],
  now: number,
): ClusterHealth | undefined {
  const missedEvents = [...new Set([...(health?.missedEvents ?? []), ...handlers])];
  if (health === undefined) return { state: "down", since: now, missedEvents };
  if (missedEvents.length === health.missedEvents?.length) return undefined;
  return { ...health, missedEvents, ...(health.state === "up" && { state: "catching-up", since: now }) };
}
