import type { Clock } from "../../../base/clock.ts";

/** Less than this between the two clocks is drift or rounding. */
const SHORTEST_FREEZE_MS = 50;

/**
 * The monotonic clock may stand still while a function is frozen, and whatever it had cached would then look fresh.
 * This one also counts what the wall clock gains on it. A step forward makes things look older, which costs only a read.
 */
export function countingFreezes(clock: Clock): Clock {
  let lead = clock.now() - clock.monotonic();
  let frozenMs = 0;
  return {
    ...clock,
    monotonic() {
      const monotonic = clock.monotonic();
      const gainedMs = clock.now() - monotonic - lead;
      if (Math.abs(gainedMs) >= SHORTEST_FREEZE_MS) {
        lead += gainedMs;
        frozenMs += Math.max(gainedMs, 0);
      }
      return monotonic + frozenMs;
    },
  };
}
