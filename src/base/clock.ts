import { randomUUID } from "node:crypto";
import { onAbort } from "./abort.ts";

/** Time and chance, behind one interface so that a simulation can own both. */
export interface Clock {
  /** Epoch milliseconds, for what is stored or shown. It can step either way. */
  now(): number;
  /** Milliseconds from no fixed start, for measuring waits. It never steps. */
  monotonic(): number;
  /** Returns a function that cancels the timer. */
  after(delayMs: number, callback: () => void): () => void;
  /** From 0 up to 1. */
  random(): number;
  /** A string that no other call, in any process, returns. */
  token(): string;
}

// setTimeout fires at once when given more than this.
const LONGEST_TIMEOUT_MS = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => Date.now(),
  monotonic: () => performance.now(),
  after(delayMs, callback) {
    const timer = setTimeout(callback, Math.min(Math.max(delayMs, 0), LONGEST_TIMEOUT_MS));
    return () => clearTimeout(timer);
  },
  random: Math.random,
  token: randomUUID,
};

/** More than the clocks of well-kept machines differ by. */
const SKEW_MS = 60_000;

/** Whether a time that should be past lies so far ahead that a clock must have stepped. */
export function isAhead(time: number, now: number): boolean {
  return time > now + SKEW_MS;
}

/** Resolves after the delay, or as soon as the signal aborts. */
export function sleep(clock: Clock, delayMs: number, signal?: AbortSignal): Promise<void> {
  if (signal?.aborted) return Promise.resolve();
  return new Promise((resolve) => {
    const wake = (): void => {
      cancel();
      stopListening();
      resolve();
    };
    const cancel = clock.after(delayMs, wake);
    const stopListening = onAbort(signal, wake);
  });
}

/** For a loop that repeats until the signal: waits, and says whether to go on. */
export async function sleptThrough(clock: Clock, delayMs: number, signal: AbortSignal): Promise<boolean> {
  await sleep(clock, delayMs, signal);
  return !signal.aborted;
}

/** One reading of a clock, for functions that must give the same answer when they are called again. */
export interface Moment {
  readonly now: number;
  random(): number;
}

export function momentOf(clock: Clock): Moment {
  const draw = clock.random();
  return { now: clock.now(), random: () => draw };
}

export interface BackoffRange {
  readonly firstMs: number;
  readonly maxMs: number;
}

/** Doubles with each failure, counted from 1. Jitter takes off up to half. */
export function backoff(
  clock: Pick<Clock, "random">,
  failures: number,
  { firstMs, maxMs }: BackoffRange,
): number {
  const ceiling = Math.min(firstMs * 2 ** (failures - 1), maxMs);
  return Math.round(ceiling * (1 - clock.random() / 2));
}

/** Waits for the work, but no longer than the delay or the signal allows. The work goes on regardless. */
export async function atMost(
  clock: Clock,
  delayMs: number,
  work: Promise<unknown>,
  signal?: AbortSignal,
): Promise<void> {
  const over = new AbortController();
  const end = (): void => over.abort();
  const stopListening = onAbort(signal, end);
  try {
    if (!signal?.aborted) await Promise.race([work, sleep(clock, delayMs, over.signal)]);
  } finally {
    end();
    stopListening();
  }
}
