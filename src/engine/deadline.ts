import type { Clock } from "../base/clock.ts";
import { DeadlineError } from "./errors.ts";

export interface Deadline {
  readonly signal: AbortSignal;
  /** Throws once time is up. It reads the clock, because a frozen process wakes before its timers fire. */
  check(): void;
}

/** Rejects at the time `at`, even if the work ignores its signal and never ends. */
export async function withDeadline<T>(
  clock: Clock,
  at: number,
  work: (deadline: Deadline) => Promise<T>,
  late = (timeoutMs: number): Error => new DeadlineError(timeoutMs),
): Promise<T> {
  const timeoutMs = at - clock.now();
  const startedAt = clock.monotonic();
  const controller = new AbortController();
  const { signal } = controller;
  let cancel = (): void => {};
  const expiry = new Promise<never>((_, reject) => {
    cancel = clock.after(timeoutMs, () => {
      const error = late(timeoutMs);
      reject(error);
      controller.abort(error);
    });
  });
  const check = (): void => {
    // Either clock may know better: one can step back, and the other stands still while a machine sleeps.
    if (signal.aborted || clock.now() >= at || clock.monotonic() - startedAt >= timeoutMs)
      throw late(timeoutMs);
  };
  try {
    return await Promise.race([expiry, work({ signal, check })]);
  } finally {
    cancel();
  }
}
