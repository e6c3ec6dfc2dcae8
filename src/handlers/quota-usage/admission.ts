import type { KubeObject } from "../../api/index.ts";

// Admission charges a quota first and stores the object afterwards. A recount in between finds no
// such object and would erase its charge, and no resourceVersion notices.

/** The time that an admitted object is given to reach storage. */
export const IN_FLIGHT_MS = 1000;

/** After lowering usage, count again this much later, in case an object took longer. */
export const RECHECK_MS = 3000;

/** The server cuts the times of managed fields to the second. */
const TIME_PRECISION_MS = 1000;

/** Whether another writer changed the status so lately that what it charged may not be stored yet. */
export function mayHaveObjectsInFlight({ metadata }: KubeObject, now: number): boolean {
  return (metadata.managedFields ?? []).some(
    ({ manager, subresource, time = "" }) =>
      subresource === "status" &&
      manager !== "shardloop" &&
      now < Date.parse(time) + TIME_PRECISION_MS + IN_FLIGHT_MS,
  );
}
