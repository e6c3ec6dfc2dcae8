import * as z from "zod";
import type { ReconcileRequest } from "../../../../events/request.ts";
import { isResync } from "../../scheduler/scheduler.ts";

/** No real namespace is longer, and the name of a subqueue must fit in an index and a notification. */
const MAX_NAMESPACE_LENGTH = 63;

const subqueueSchema = z.tuple(
  [z.string(), z.string(), z.string(), z.enum(["changed", "resync"])],
  z.unknown(),
);

/**
 * Names the requests that the scheduler does not tell apart: those of one cluster, shard, handler and namespace,
 * either changes or resync. Within a subqueue they go in order of arrival.
 */
export function subqueueOf(request: ReconcileRequest): string {
  const { shard, handler, object } = request;
  const namespace = (object.namespace ?? "").slice(0, MAX_NAMESPACE_LENGTH);
  const cluster = request.fleet === undefined ? [] : [request.cluster];
  return JSON.stringify([shard, handler, namespace, isResync(request) ? "resync" : "changed", ...cluster]);
}

/** For two requests for one object that are merged. It is resync only if both are. */
export function subqueueOfBoth(earlier: string, later: string): string {
  return standInFor(earlier)?.cause === "changed" ? earlier : later;
}

/** A request that the scheduler ranks as it would any in the subqueue. Undefined if this is no subqueue's name. */
export function standInFor(subqueue: string): ReconcileRequest | undefined {
  try {
    const [shard, handler, namespace, cause, cluster] = subqueueSchema.parse(JSON.parse(subqueue));
    const object = { group: "", kind: "", namespace, name: "" };
    const where = typeof cluster === "string" ? { cluster, fleet: "" } : { cluster: "" };
    return { format: 1, ...where, shard, handler, object, cause, at: 0 };
  } catch {
    return undefined;
  }
}
