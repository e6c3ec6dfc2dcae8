import type { ObjectRef } from "../../events/request.ts";
import type { Operation } from "../api/admission.ts";
import type { HookType } from "./admission/hook.ts";
import type { CheckedAction } from "./decide/actions.ts";
import type { Decision } from "./decide/decide.ts";
import type { ClusterHealth } from "./fleet/health.ts";
import type { Outcome } from "./outcomes.ts";
import type { ReviewOutcome } from "./records/reviews.ts";
import type { Mode } from "./settings.ts";
import type { Trace } from "./trace.ts";

/** `missing`: the type is not served, or is optional and not granted. `stalled`: no contact for too long. */
export const WATCH_STATES = ["starting", "watching", "retrying", "missing", "stalled"] as const;

export interface ReconcileReport {
  readonly handler: string;
  readonly shard: string;
  readonly object: ObjectRef;
  readonly outcome: Outcome;
  readonly causes: readonly string[];
  /** Epoch milliseconds: when the oldest merged request was made, and when work began. */
  readonly requestedAt: number;
  readonly startedAt: number;
  readonly durationMs: number;
  /** The verb of each write made to the cluster, without Events. */
  readonly writes: readonly string[];
  readonly timedOut: boolean;
  readonly requeued: boolean;
  /** The handler's figures for this object. Absent when it reached no decision. */
  readonly gauges?: Readonly<Record<string, number>>;
}

/** All that a reconcile decided. It holds objects' bodies, so it must never be logged or stored as it is. */
export interface DecisionReport extends Pick<ReconcileReport, "handler" | "shard" | "object" | "outcome"> {
  readonly message?: string;
  readonly decision?: Decision;
  /** After a conflict, these include actions of an earlier decision. */
  readonly made: readonly CheckedAction[];
}

export interface WatchHealth {
  readonly handler: string;
  /** Such as `pods` or `canaries.flagger.app`. */
  readonly resource: string;
  readonly namespace?: string;
  /** Where the handler declares it: `for`, or such as `watches[0]`. An older forwarder does not say. */
  readonly declaredIn?: string;
  readonly labelSelector?: string;
  readonly state: (typeof WATCH_STATES)[number];
  /** Epoch milliseconds of the last answer from the server. */
  readonly lastContactAt?: number;
  readonly error?: string;
  /** The HTTP status of that error, if the API server answered. */
  readonly errorStatus?: number;
}

/** `stall`: the server went silent. `relist`: changes may have been missed, so everything was listed again. */
export type WatchIncident = "failure" | "stall" | "relist";

export interface ObjectSample {
  readonly count: number;
  /** The first few. */
  readonly examples: readonly { readonly handler: string; readonly object: ObjectRef }[];
}

/** The active forwarder's view, saved with each renewal of its lease. */
export interface ForwarderReport {
  readonly at: number;
  /** As the running process has them, flags included. */
  readonly modes: Readonly<Record<string, Mode>>;
  readonly watchSelector?: string;
  readonly watches: readonly WatchHealth[];
  readonly objectsByShard: Readonly<Record<string, number>>;
  readonly unsharded: ObjectSample;
  readonly overlapping: ObjectSample;
  /** Requests that the bus has yet to accept. */
  readonly unsent: number;
}

/** A list that resync needed and did not get. */
export interface FailedList {
  readonly handler: string;
  readonly resource: string;
  readonly namespace?: string;
  readonly error: string;
}

export interface ResyncReport {
  /** Requests published by this run. */
  readonly requested: number;
  /** Counted over the checkpoints that this run read. */
  readonly failing: number;
  readonly overBudget: number;
  /** False when time ran out or a list failed; the next run continues. */
  readonly finished: boolean;
  /** Absent when there are none. */
  readonly failedLists?: readonly FailedList[];
}

/** One answer of an admission hook. It holds nothing of the object but its name. */
export interface ReviewReport {
  readonly handler: string;
  readonly hook: string;
  readonly type: HookType;
  readonly outcome: ReviewOutcome;
  /** The name of one that is yet to be generated is its `generateName`. */
  readonly object: ObjectRef;
  readonly generateName?: string;
  readonly operation: Operation;
  readonly user: string;
  /** The refusal, the error, or the paths of the patch. */
  readonly message?: string;
  readonly durationMs: number;
}

/** Where metrics attach. No method may throw. */
export interface Observer {
  reconcileStarted?(handler: string, shard: string): void;
  reconciled?(report: ReconcileReport): void;
  /** An observer that has this shows the decisions itself, and they are left out of the log. */
  decided?(report: DecisionReport): void;
  forwarderReported?(report: ForwarderReport): void;
  watchTroubled?(
    watch: Pick<WatchHealth, "handler" | "resource" | "namespace">,
    incident: WatchIncident,
  ): void;
  /** For the calls of one review, or of one object's reconciles under a claim. */
  trace?(): Trace;
  reviewed?(report: ReviewReport): void;
  resynced?(report: ResyncReport): void;
  /** In a fleet: the observer for one cluster's engine. Only that hears the three below. Default: this one. */
  forCluster?(name: string): Observer;
  clusterChecked?(health: ClusterHealth | undefined): void;
  /** Its last report no longer stands. */
  forwarderStopped?(): void;
  clusterRemoved?(): void;
}
