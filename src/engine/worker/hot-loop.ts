import { fieldManagerOf } from "../../api/made-for.ts";
import { rebased } from "../../api/rebase.ts";
import { fingerprint } from "../../base/fingerprint.ts";
import { isRecord } from "../../base/json.ts";
import { isSecret, type KubeObject } from "../../kube/objects.ts";
import { fieldsNamed } from "../decide/drift.ts";
import type { Checkpoint, Loop } from "../records/checkpoint.ts";
import type { Made } from "./writer.ts";

/** So many rounds pass at full speed. After that the wait doubles with each. */
const FREE_ROUNDS = 20;
const SLOWDOWN = { firstMs: 200, maxMs: 30_000 };
/** A round that begins later than this after the last belongs to no loop. Workers' clocks may differ by 20 s. */
const QUIET_MS = 30_000;
/** A requeue sooner than this is one at once. */
const AT_ONCE_MS = 50;
/** Working through a long job in steps is fair, so such a round counts for little. */
const ROUND_WITH_PROGRESS = 0.02;
/** Admission raises a quota's usage as fast as it is lowered, and that is no fight. */
const ADMISSION = "kube-apiserver";
const MAX_MANAGERS = 5;

export interface Round {
  readonly handler: string;
  /** As claimed. */
  readonly checkpoint: Checkpoint;
  /** As read. */
  readonly object: KubeObject;
  readonly made: readonly Made[];
  readonly state: unknown;
  /** How long after its own start the decision asked to run again. */
  readonly requeueAfterMs: number | undefined;
  readonly startedAt: number;
  readonly now: number;
}

interface Change {
  readonly ref: NonNullable<Loop["object"]>;
  readonly named: object;
  readonly before: KubeObject | undefined;
  readonly after: KubeObject;
}

function changesOf(made: readonly Made[]): Change[] {
  return made.flatMap(({ action, written }) => {
    if (written === undefined || (action.verb !== "patch" && action.verb !== "apply")) return [];
    const named = action.verb === "patch" ? rebased(action.patch, action.object) : action.manifest;
    return [{ ref: action.ref, named, before: action.object, after: written }];
  });
}

function keysOf(named: unknown): unknown {
  return isRecord(named) ? Object.entries(named).map(([key, value]) => [key, keysOf(value)]) : 0;
}

function valuesOf(object: KubeObject | undefined, named: object): unknown {
  // A Secret's content is never hashed, since a hash of a weak value gives it away.
  return object && isSecret(object) ? object.metadata.resourceVersion : fieldsNamed(object, named);
}

function managesAny(managed: unknown, named: unknown): boolean {
  if (!isRecord(managed)) return false;
  if (!isRecord(named) || Object.keys(managed).length === 0) return true;
  return Object.entries(named).some(([key, value]) => managesAny(managed[`f:${key}`], value));
}

function otherManagers({ before, named }: Change, handler: string): string[] {
  return (before?.metadata.managedFields ?? [])
    .filter(({ manager, fieldsV1 }) => manager !== fieldManagerOf(handler) && managesAny(fieldsV1, named))
    .flatMap(({ manager }) => manager ?? []);
}

/** Why these writes continue a loop, if they do. */
function loopOfWrites(
  round: Round,
  changes: readonly Change[],
  previous: Loop | undefined,
): Omit<Loop, "count" | "quietAt"> {
  const { handler, checkpoint, object } = round;
  const { uid, resourceVersion } = object.metadata;
  const causes = checkpoint.taken?.causes ?? [];
  const own = changes.findLast(({ after }) => after.metadata.uid === uid);
  const contested = changes.find((change) => otherManagers(change, handler).length > 0) ?? changes[0];
  const managers = [...new Set(contested && otherManagers(contested, handler))].slice(0, MAX_MANAGERS);
  const fields = fingerprint(changes.map(({ ref, named }) => [ref, keysOf(named)]));
  const valuesIn = (when: "before" | "after"): string =>
    fingerprint(changes.map((change) => valuesOf(change[when], change.named)));

  // A change of the own object's fields by someone else has the cause `changed`. Any other cause is real news.
  const couldBeUndone = causes.includes("changed") || changes.some(({ after }) => after.metadata.uid !== uid);
  const isUndone =
    couldBeUndone &&
    fields === previous?.fields &&
    valuesIn("before") !== previous.values &&
    !managers.includes(ADMISSION);
  const isEcho =
    resourceVersion === previous?.version && causes.includes("changed") && !causes.includes("related");
  return {
    why: isUndone ? "undone" : isEcho ? "echo" : undefined,
    object: contested?.ref,
    managers: managers.length > 0 ? managers : undefined,
    fields,
    values: valuesIn("after"),
    version: own?.after.metadata.resourceVersion,
  };
}

/** The loop after one more reconcile, and how long the next must wait. */
export function afterRound(round: Round): { loop: Loop | undefined; waitMs: number } {
  const { checkpoint, made, requeueAfterMs, startedAt, now } = round;
  const stored = checkpoint.loop;
  const isRecent =
    stored !== undefined &&
    startedAt <= stored.quietAt &&
    stored.quietAt <= now + 2 * SLOWDOWN.maxMs + QUIET_MS;
  const previous = isRecent ? stored : undefined;
  const changes = changesOf(made);
  const atOnce = requeueAfterMs !== undefined && requeueAfterMs < AT_ONCE_MS;
  if (changes.length === 0 && !atOnce) return { loop: previous, waitMs: 0 };

  const writes =
    changes.length > 0 ? loopOfWrites(round, changes, previous) : { ...previous, why: undefined };
  const progressed =
    made.length > 0 || fingerprint(round.state) !== fingerprint(checkpoint.state ?? checkpoint.observedState);
  const why = writes.why ?? (atOnce ? "requeue" : undefined);
  const count =
    why === undefined
      ? 0
      : (previous?.count ?? 0) + (why === "requeue" && progressed ? ROUND_WITH_PROGRESS : 1);
  const waitMs =
    count < FREE_ROUNDS
      ? 0
      : Math.round(Math.min(SLOWDOWN.firstMs * 2 ** (count - FREE_ROUNDS), SLOWDOWN.maxMs));
  return { loop: { ...writes, why, count, quietAt: now + waitMs + QUIET_MS }, waitMs };
}

/** Whether the object is being slowed. */
export function isHot(loop: Loop | undefined, now: number): loop is Loop {
  return loop !== undefined && loop.count >= FREE_ROUNDS && loop.quietAt > now;
}

/** Whether this loop's writes can be the other side of a hot one. */
export function isRecentLoop(loop: Loop | undefined, now: number): loop is Loop {
  return loop !== undefined && loop.quietAt + 2 * SLOWDOWN.maxMs > now;
}
