import type { ObjectRef } from "../../events/request.ts";

export type LogFields = Readonly<Record<string, unknown>>;

/** The part of pino's interface that the engine uses. */
export interface Logger {
  debug(fields: LogFields, message: string): void;
  info(fields: LogFields, message: string): void;
  warn(fields: LogFields, message: string): void;
  error(fields: LogFields, message: string): void;
}

export const silentLogger: Logger = { debug() {}, info() {}, warn() {}, error() {} };

export type Outcome =
  /** Nothing needed writing. */
  | "settled"
  /** Every action was applied. */
  | "applied"
  /** Observe mode: there may be actions, and none was applied. */
  | "observed"
  | "paused"
  /** The deletion budget is spent. */
  | "over-budget"
  | "waiting-for-slot"
  /** It will be retried with back-off. */
  | "failed"
  /** It will be looked at again only after a change, or at resync. */
  | "terminal"
  /** The object was deleted, or has left this installation's scope. */
  | "gone"
  /** It now belongs to another shard. */
  | "moved"
  /** No shard matches it. */
  | "unsharded";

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

export interface WatchHealth {
  readonly handler: string;
  /** Such as `pods` or `canaries.flagger.app`. */
  readonly resource: string;
  readonly namespace?: string;
  /** `missing`: the cluster does not serve the type. `stalled`: no contact for too long. */
  readonly state: "starting" | "watching" | "retrying" | "missing" | "stalled";
  /** Epoch milliseconds of the last answer from the server. */
  readonly lastContactAt?: number;
  readonly error?: string;
}

export interface ObjectSample {
  readonly count: number;
  /** The first few. */
  readonly examples: readonly { readonly handler: string; readonly object: ObjectRef }[];
}

/** The active forwarder's view, saved with each renewal of its lease. */
export interface ForwarderReport {
  readonly at: number;
  readonly watches: readonly WatchHealth[];
  readonly objectsByShard: Readonly<Record<string, number>>;
  readonly unsharded: ObjectSample;
  readonly overlapping: ObjectSample;
  /** Requests that the bus has yet to accept. */
  readonly unsent: number;
}

export interface ResyncReport {
  /** Requests published by this run. */
  readonly requested: number;
  /** Counted over the checkpoints that this run read. */
  readonly failing: number;
  readonly overBudget: number;
  /** False when time ran out; the next run continues. */
  readonly finished: boolean;
}

/** Where metrics attach. No method may throw. */
export interface Observer {
  reconcileStarted?(handler: string, shard: string): void;
  reconciled?(report: ReconcileReport): void;
  forwarderReported?(report: ForwarderReport): void;
  resynced?(report: ResyncReport): void;
}
