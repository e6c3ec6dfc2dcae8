import * as z from "zod";
import { evidenceSchema, mergeEvidence } from "./evidence.ts";

export const REQUEST_FORMAT = 1;

/** Past this many parts a request asks for the whole object, so that it stays small. */
const MAX_PARTS = 200;
const MAX_PART_LENGTH = 320;

const MAX_CHANGES = 10;

export const objectRefSchema = z.object({
  group: z.string(),
  kind: z.string().min(1),
  namespace: z.string().min(1).optional(),
  name: z.string().min(1),
});

export type ObjectRef = z.infer<typeof objectRefSchema>;

/** The causes that this version sends. A reader takes any string, since a newer sender may add more. */
export type Cause =
  | "changed"
  | "related"
  | "listed"
  | "timer"
  | "moved"
  | "overdue"
  | "resync"
  | "manual"
  | "outside-event"
  | "slot"
  | "lost-claim"
  | "smoke";

/** A hint that one object needs a look. Unknown keys are ignored, so a format can gain optional ones. */
export const requestSchema = z.object({
  format: z.literal(REQUEST_FORMAT),
  cluster: z.string().min(1),
  /** The installation's name, if `cluster` is one of a fleet. */
  fleet: z.string().optional(),
  shard: z.string().min(1),
  handler: z.string().min(1),
  object: objectRefSchema,
  cause: z.string().min(1),
  /** When the cause was first seen, in epoch milliseconds. */
  at: z.number(),
  /** On merged requests: when the newest was made. */
  latestAt: z.number().optional(),
  /** What changed. Absent means everything. */
  parts: z.array(z.string()).optional(),
  /** What the forwarder has seen, for the whole or for some of the parts. A request is whole without it. */
  evidence: evidenceSchema.optional().catch(undefined).optional(),
  /** The ids of the changes that led to it, for logs and traces. Nothing depends on them. */
  changes: z.array(z.string()).optional().catch(undefined).optional(),
  /** On a timer: the checkpoint version that set it. */
  version: z.int().optional(),
  /** On a timer that does not come early: the time that it has waited for, whatever the clock then says. */
  dueAt: z.number().optional(),
  /** On a resync: only a worker with this config takes it, and only if the object was last reconciled under another. */
  config: z.string().optional(),
  /** On a move: how many workers have passed it on. */
  hops: z.int().optional(),
});

export type ReconcileRequest = z.infer<typeof requestSchema>;

/** Unique among one handler's objects. */
export function objectId({ group, kind, namespace, name }: ObjectRef): string {
  return `${group}/${kind}/${namespace ?? ""}/${name}`;
}

/** For people: `Canary/shop/web`. */
export function describeObject({ kind, namespace, name }: Omit<ObjectRef, "group">): string {
  return namespace === undefined ? `${kind}/${name}` : `${kind}/${namespace}/${name}`;
}

/** The parts without repeats, or undefined (everything) if they would make a request large. */
export function boundedParts(parts: readonly string[] | undefined): string[] | undefined {
  const unique = parts && [...new Set(parts)];
  return unique &&
    unique.length <= MAX_PARTS &&
    unique.every((part) => typeof part === "string" && part.length <= MAX_PART_LENGTH)
    ? unique
    : undefined;
}

export function mergeParts(a?: readonly string[], b?: readonly string[]): string[] | undefined {
  return a && b && boundedParts([...a, ...b]);
}

/** Begins every key that must tell a fleet's clusters apart. It is empty outside a fleet. */
export function clusterPrefix({ cluster, fleet }: Pick<ReconcileRequest, "cluster" | "fleet">): string {
  return fleet === undefined ? "" : `${cluster}/`;
}

/** Of a long burst it keeps the first ids and the last, so that a request stays small. */
export function mergeChanges(
  { changes: earlier = [] }: Pick<ReconcileRequest, "changes">,
  { changes: later = [] }: Pick<ReconcileRequest, "changes">,
): Pick<ReconcileRequest, "changes"> {
  const changes = [...new Set([...earlier, ...later])];
  changes.splice(MAX_CHANGES / 2, changes.length - MAX_CHANGES);
  return changes.length === 0 ? {} : { changes };
}

/** Equal for requests that may be merged. A timer merges only with its own duplicates. */
export function mergeKey(request: ReconcileRequest): string {
  return `${clusterPrefix(request)}${request.handler} ${request.version ?? ""} ${objectId(request.object)}`;
}

/** Whether a cause only repeats what the store already knows, and so brings no news. */
export function isReminder(cause: string): boolean {
  return cause === "timer" || cause === "overdue" || cause === "resync";
}

export function mergeRequests(earlier: ReconcileRequest, later: ReconcileRequest): ReconcileRequest {
  return {
    ...later,
    cause: isReminder(earlier.cause) ? later.cause : earlier.cause,
    at: Math.min(earlier.at, later.at),
    latestAt: Math.max(earlier.latestAt ?? earlier.at, later.latestAt ?? later.at),
    parts: mergeParts(earlier.parts, later.parts),
    evidence: mergeEvidence(earlier, later),
    ...mergeChanges(earlier, later),
    ...(earlier.config !== later.config && { config: undefined }),
  };
}
