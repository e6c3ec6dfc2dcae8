import { mergeEvidence } from "../../../events/evidence.ts";
import { isReminder, mergeChanges, mergeParts } from "../../../events/request.ts";
import { backoff, type Moment } from "../../base/clock.ts";
import type { Delivery } from "../bus.ts";
import {
  type Checkpoint,
  claimStateOf,
  type Due,
  dueAt,
  redated,
  resyncAt,
  type Work,
} from "../records/checkpoint.ts";
import type { Change } from "../records/record.ts";
import { admitEvidence } from "./evidence.ts";

// A claim's transitions, each a pure function of the checkpoint:
//
//   idle, waiting, due ──receive──> claimed ──afterReconcile, endClaim──> idle, waiting, due
//                                      └──time passes──> expired ──afterCrash──> waiting

/** How long a claim outlives the last moment at which its worker may write. It covers skewed clocks. */
export const CLAIM_MARGIN_MS = 30_000;

const CRASH_BACKOFF = { firstMs: 2000, maxMs: 15 * 60_000 };

export interface Claimant {
  readonly shard: string;
  readonly token: string;
  readonly timeoutMs: number;
  readonly resyncPeriodMs: number;
  /** Stands for this worker's code and config of the handler. */
  readonly config: string | undefined;
  /** Resync's looks at this handler's objects are not recorded, so the last whole reconcile may be newer than it seems. */
  readonly looksFirst?: boolean;
  /** Set while the handler hangs: what would be claimed is put off by this long instead. */
  readonly postponeMs?: number;
}

/**
 * - `claimed`: reconcile it.
 * - `wake-later`: the checkpoint knows what is owed; see that a timer is on its way.
 * - `drop`: nothing is owed, or a timer is on its way already.
 * - `isolate`: it may crash the process, so come back when nothing else is at stake.
 */
export type Reception = "claimed" | "wake-later" | "drop" | "isolate";

export function mergeWork(...all: (Work | undefined)[]): Work | undefined {
  return all.reduce((a, b) =>
    a === undefined || b === undefined
      ? (a ?? b)
      : {
          causes: [...new Set([...a.causes, ...b.causes])],
          since: Math.min(a.since, b.since),
          until: Math.max(a.until, b.until),
          parts: mergeParts(a.parts, b.parts),
          evidence: mergeEvidence(a, b),
          ...mergeChanges(a, b),
        },
  );
}

/** Claims the checkpoint, or renews the claim, and takes all that is owed. */
export function claim(
  checkpoint: Checkpoint,
  claimant: Claimant,
  { now }: Moment,
  brought?: Work,
): Checkpoint {
  const { shard, token, timeoutMs, resyncPeriodMs } = claimant;
  const { due } = checkpoint;
  // Every other reason for being due leaves its work in `taken` or `pending`.
  const requeued =
    due?.reason === "requeue" && due.at <= now
      ? { causes: ["timer"], since: due.at, until: due.at, parts: due.parts }
      : undefined;
  const work = mergeWork(checkpoint.taken, checkpoint.pending, brought, requeued) ?? {
    causes: ["timer"],
    since: now,
    until: now,
  };
  // Resync leaves a retry alone, so that has to cover everything by itself.
  const isLeftToResync =
    claimant.looksFirst && checkpoint.full !== undefined && checkpoint.taken === undefined;
  // Parts and evidence build on the last whole reconcile, which other code may have done differently.
  const isOutdated = checkpoint.config !== claimant.config;
  const needsWhole = isOutdated || (!isLeftToResync && resyncAt(checkpoint, resyncPeriodMs) <= now);
  return {
    ...checkpoint,
    shard,
    config: claimant.config,
    claim: { token, since: now, expiresAt: now + timeoutMs + CLAIM_MARGIN_MS },
    ...admitEvidence(checkpoint, needsWhole ? { ...work, parts: undefined, evidence: undefined } : work, now),
    pending: undefined,
    due: undefined,
    attempts: checkpoint.attempts + 1,
  };
}

/** Ends the claim of a worker that died. `graceful` retries at once the first time. */
export function afterCrash(checkpoint: Checkpoint, moment: Moment, graceful = false): Checkpoint {
  const crashes = checkpoint.crashes + 1;
  const { now } = moment;
  return {
    ...checkpoint,
    claim: undefined,
    version: checkpoint.version + 1,
    crashes,
    due: {
      at: graceful && crashes === 1 ? now : now + backoff(moment, crashes, CRASH_BACKOFF),
      since: now,
      reason: "crash",
    },
    error: {
      at: now,
      message: "A worker stopped while reconciling this object. If it recurs, look for a crash in the logs.",
    },
  };
}

export function firstCheckpoint({ handler, object }: Delivery["request"], shard: string): Checkpoint {
  return { handler, object, shard, version: 0, attempts: 0, crashes: 0 };
}

/** Undefined for a request that only recalls what the checkpoint says. */
export function workOf(request: Delivery["request"]): Work | undefined {
  const { cause, at, latestAt = at, parts, evidence } = request;
  if (isReminder(cause) && cause !== "resync") return undefined;
  return { causes: [cause], since: at, until: latestAt, parts, evidence, ...mergeChanges({}, request) };
}

/** What a request does to its checkpoint. It is applied atomically, and is safe to repeat. */
export function receive(
  stored: Checkpoint | undefined,
  { request, redelivered }: Delivery,
  claimant: Claimant,
  moment: Moment,
  alone: boolean,
): Change<Checkpoint, Reception> {
  const { cause, version } = request;
  if (stored?.claim?.token === claimant.token) return { result: "claimed" };
  const isStaleTimer = version !== undefined && version !== stored?.version;
  const isAnswered = request.config !== undefined && request.config === stored?.config;
  if (isStaleTimer || isAnswered) {
    // The worker that had this request before may have died between releasing and setting the next timer.
    return { result: redelivered || claimant.postponeMs !== undefined ? "wake-later" : "drop" };
  }

  // After the clock steps back, a timer that comes early or is lost would leave the object waiting out the step.
  const afterStep = stored && redated(stored, moment.now);
  const checkpoint = afterStep ?? stored ?? firstCheckpoint(request, claimant.shard);
  const work = workOf(request);
  const joined = work ? { ...checkpoint, pending: mergeWork(checkpoint.pending, work) } : afterStep;
  // After a lost reply this request's own postponement is found here, and its timer is still to be set.
  const mayLackTimer =
    cause === "lost-claim" || version !== undefined || redelivered || claimant.postponeMs !== undefined;
  const later: Change<Checkpoint, Reception> = {
    write: joined,
    result: mayLackTimer ? "wake-later" : "drop",
  };

  // A timer that has waited its whole time knows better than a clock that has stepped back meanwhile.
  const hasWaited = request.dueAt !== undefined && request.dueAt === dueAt(stored ?? checkpoint);
  const state = claimStateOf(checkpoint, hasWaited ? Number.POSITIVE_INFINITY : moment.now);
  switch (state.name) {
    case "claimed":
      return { write: joined, result: "wake-later" };
    case "expired":
      return { write: afterCrash(joined ?? checkpoint, moment), result: "wake-later" };
    case "idle":
      if (work === undefined) return later;
      break;
    case "waiting":
      if (work === undefined || ((state.due.firm || state.due.reason === "crash") && cause !== "manual"))
        return later;
      break;
    case "due":
      break;
  }
  if (checkpoint.crashes > 0 && !alone) return { result: "isolate" };
  const due =
    state.name === "due" ? { ...state.due, at: Math.min(state.due.at, moment.now) } : checkpoint.due;
  const claimed = claim({ ...checkpoint, due }, claimant, moment, work);
  if (claimant.postponeMs === undefined || cause === "manual") return { write: claimed, result: "claimed" };
  const { now } = moment;
  const postponed: Due = { at: now + claimant.postponeMs, since: now, reason: "held", firm: true };
  return {
    write: {
      ...checkpoint,
      taken: claimed.taken,
      pending: undefined,
      version: checkpoint.version + 1,
      due: postponed,
    },
    result: "wake-later",
  };
}
