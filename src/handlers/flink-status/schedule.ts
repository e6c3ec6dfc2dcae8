import { createHash } from "node:crypto";
import type { FlinkStatusOptions } from "./options.ts";

const LONGEST_BACK_OFF_MS = 5 * 60_000;

/**
 * The first of this object's turns after `time`. Each object has its own place in the interval, so
 * clusters that all hang at once tie up workers one after another rather than together.
 */
export function nextTurn(uid: string, interval: number, time: number): number {
  const place = createHash("sha256").update(uid).digest().readUInt32BE();
  return time + interval - ((time + place) % interval);
}

/** When to ask again after this many timeouts in a row: about 1, 2, 4 and more intervals later. */
export function turnAfterTimeouts(uid: string, interval: number, now: number, timeouts: number): number {
  const backOff = Math.min(interval * 2 ** (timeouts - 1), Math.max(LONGEST_BACK_OFF_MS, interval));
  return nextTurn(uid, interval, now + backOff - Math.floor(interval / 2));
}

/** A time that lies further ahead than any back-off was set before the clock stepped back. */
export function isStillToCome(time: number, { interval, timeout }: FlinkStatusOptions, now: number): boolean {
  return now < time && time <= now + timeout + Math.max(LONGEST_BACK_OFF_MS, interval) + interval;
}

/** When a call last timed out in this process, for each running config and cluster. Losing it only costs time. */
const lastTimeout = new WeakMap<FlinkStatusOptions, Map<string, number>>();

interface Where {
  readonly options: FlinkStatusOptions;
  readonly clusterName: string;
}

export function noteTimeout({ options, clusterName }: Where, at: number): void {
  lastTimeout.set(options, (lastTimeout.get(options) ?? new Map<string, number>()).set(clusterName, at));
}

/**
 * How long to wait for a JobManager that was never asked. Those come all together, not in turns, so
 * once one has hung, the rest get only long enough to tell the prompt ones from the doubtful.
 */
export function firstLookTimeout({ options, clusterName }: Where, now: number): number {
  const hungAt = lastTimeout.get(options)?.get(clusterName);
  const othersHang = hungAt !== undefined && isStillToCome(hungAt + options.interval, options, now);
  return othersHang ? Math.ceil(options.timeout / 10) : options.timeout;
}
