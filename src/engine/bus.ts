import type { ReconcileRequest } from "../../events/request.ts";

/** Carries requests to the queue of the shard they name: at least once, in any order. */
export interface Bus {
  /**
   * Resolves once every request is durable. After a rejection any of them may or may not arrive,
   * and the caller sends them again.
   */
  publish(requests: readonly ReconcileRequest[]): Promise<void>;
  /**
   * Delivers a timer to the calling worker's own shard after the delay. It may come early when the
   * delay is longer than the queue allows; the worker then sets it again for the remainder.
   */
  schedule(request: ReconcileRequest, delayMs: number): Promise<void>;
  /** The longest delay that the queue allows, if there is one. */
  readonly longestDelayMs?: number;
}

export interface Delivery {
  readonly request: ReconcileRequest;
  /** The queue has handed this message out before, so an earlier worker may have stopped halfway. */
  readonly redelivered: boolean;
}

/**
 * - `done`: acknowledge the message.
 * - `retry`: the store or the bus failed, so deliver it again.
 * - `unstarted`: there was no time left. It is healthy, and should not count towards dead letters.
 * - `rejected`: it can never be handled here, and belongs with the dead letters.
 */
export type DeliveryOutcome = "done" | "retry" | "unstarted" | "rejected";

export interface QueueDepth {
  /** Requests waiting or being worked on. Timers do not count. */
  readonly backlog: number;
  readonly deadLetters: number;
  /** How long the oldest request has been ready, if that is too long and no worker has any. Only some queues know. */
  readonly stalledMs?: number;
}

/** What operators do with the queues. */
export interface Queues {
  depth(shard: string): Promise<QueueDepth>;
  /** Returns the shard's dead letters to its queue, or only those of one cluster, and says how many there were. */
  redrive(shard: string, cluster?: string): Promise<number>;
}
