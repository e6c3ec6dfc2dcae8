import { formatDuration } from "./duration.ts";

/** Such as `3m ago` or `in 20s`. */
export function relativeTime(at: number, now: number): string {
  const ms = Math.round(Math.abs(at - now) / 1000) * 1000;
  // "1h37s" would be read as 1h37m.
  const distance = formatDuration(ms).replace(/([dh])(\d+s)$/, (_, unit, seconds) => `${unit}0m${seconds}`);
  return at > now ? `in ${distance}` : `${distance} ago`;
}
