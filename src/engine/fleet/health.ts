import * as z from "zod";
import { type RecordKey, readRecord } from "../records/record.ts";
import { storedObject, storedWord } from "../records/schemas.ts";
import type { Store } from "../store.ts";

const healthSchema = storedObject({
  /** `catching-up`: it answers again, and what it is owed has yet to be requested. */
  state: storedWord<"up" | "down" | "catching-up">(),
  since: z.number(),
  /** Why it is down. */
  error: z.string().optional(),
  code: z.string().optional(),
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
