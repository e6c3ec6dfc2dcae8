import { atMost, type Clock } from "../../../base/clock.ts";

/** Enough for an instance's first call, with its handshake. */
export const LONGEST_WAIT_MS = 500;
export const REST_MS = 30_000;

/**
 * A frozen function does nothing between reviews, so a review must give the table a moment. A table that does
 * not use it gets none for a while, and its calls go on only while the instance is awake.
 */
export class StoreWaits {
  readonly #clock: Clock;
  #ranOutAt = Number.NEGATIVE_INFINITY;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** `work` must not reject. `leftMs` is the caller's own time, of which this takes a quarter at most. */
  async wait(work: Promise<unknown>, leftMs: number): Promise<void> {
    const clock = this.#clock;
    // By the wall clock, which goes on while the function is frozen.
    if (Math.abs(clock.now() - this.#ranOutAt) < REST_MS) return;
    const waitMs = Math.max(Math.min(leftMs / 4, LONGEST_WAIT_MS), 0);
    let isDone = false;
    const done = work.then(() => {
      isDone = true;
    });
    await atMost(clock, waitMs, done);
    // Any caller can ask for a short timeout, and that says nothing about the table.
    if (!isDone && waitMs === LONGEST_WAIT_MS) this.#ranOutAt = clock.now();
  }
}
