import { createHash } from "node:crypto";
import { setImmediate as microtasksDone } from "node:timers/promises";

export const EPOCH = 1_800_000_000_000;

interface Timer {
  at: number;
  run: (() => void) | undefined;
}

/** True time and all chance. The same seed gives the same run. */
export class World {
  now = EPOCH;
  /** While true, faults are injected. */
  stormy = true;
  violation: string | undefined;
  readonly faults: Record<string, number> = {};
  /** Latest first, so that the next one pops off the end. */
  readonly #timers: Timer[] = [];
  readonly #trace: ((line: string) => void) | undefined;
  #state: number;

  constructor(seed: number, trace?: (line: string) => void) {
    this.#state = createHash("sha1").update(String(seed)).digest().readUInt32LE() || 1;
    this.#trace = trace;
  }

  /** Marsaglia's xorshift32. */
  random = (): number => {
    this.#state ^= this.#state << 13;
    this.#state ^= this.#state >>> 17;
    this.#state ^= this.#state << 5;
    return (this.#state >>> 0) / 2 ** 32;
  };

  between(low: number, high: number): number {
    return low + Math.floor(this.random() * (high - low + 1));
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.between(0, choices.length - 1)]!;
  }

  /** Whether this fault strikes now. */
  strikes(fault: string, chance: number): boolean {
    if (!this.stormy || this.random() >= chance) return false;
    this.faults[fault] = (this.faults[fault] ?? 0) + 1;
    return true;
  }

  trace(line: () => string): void {
    this.#trace?.(`${((this.now - EPOCH) / 1000).toFixed(3).padStart(9)} ${line()}`);
  }

  /** Recorded rather than thrown, because the engine would catch it. */
  violate(message: string): void {
    this.trace(() => `VIOLATION ${message}`);
    this.violation ??= message;
  }

  after(delayMs: number, run: () => void): () => void {
    const timer: Timer = { at: this.now + Math.max(delayMs, 0), run };
    this.#timers.splice(this.#timers.findLastIndex(({ at }) => at > timer.at) + 1, 0, timer);
    return () => {
      timer.run = undefined;
    };
  }

  async runFor(durationMs: number): Promise<void> {
    const end = this.now + durationMs;
    await microtasksDone();
    for (let steps = 0; this.violation === undefined && (this.#timers.at(-1)?.at ?? Infinity) <= end; ) {
      const { at, run } = this.#timers.pop()!;
      if (run === undefined) continue;
      if (steps++ > 200_000) this.violate("quiet: the engine spins");
      this.now = at;
      run();
      await microtasksDone();
    }
    this.now = end;
  }
}
