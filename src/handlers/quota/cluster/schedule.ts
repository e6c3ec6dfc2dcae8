import { type Result, z } from "../../../api/index.ts";
import { type ChargeLog, chargeLogSchema } from "../usage/charge-log.ts";
import { earliest } from "../usage/recount.ts";

// These keep the state far below its size limit.
const MOST_TIMERS = 200;
const LOGS_BYTES = 16 * 1024;

/** What is still to be counted. A result has one timer, so the rest are kept here. */
export const scheduleSchema = z.object({
  /** When to count each of these namespaces again. */
  due: z.array(z.tuple([z.string(), z.number()])),
  /** When to count all, on behalf of the timers that did not fit. */
  sweepAt: z.number().optional(),
  /** A count of all members that is under way, in name order. `again`: one more was asked for meanwhile. */
  sweep: z.object({ after: z.string(), again: z.boolean() }).optional(),
  /** The charges of each namespace with a reservation. One that did not fit is reserved afresh at its next count. */
  logs: z.array(z.tuple([z.string(), chargeLogSchema])).optional(),
});

export type Schedule = z.infer<typeof scheduleSchema>;
export type Sweep = Schedule["sweep"];

export interface Work {
  /** The namespaces that changed, or whose time has come. */
  readonly named: readonly string[];
  readonly sweep: Sweep;
}

export function workFor(schedule: Schedule, parts: readonly string[] | undefined, now: number): Work {
  const ripe = schedule.due.filter(([, at]) => at <= now).map(([name]) => name);
  const wantsAll = parts === undefined || (schedule.sweepAt ?? Infinity) <= now;
  // A sweep that started over at every request might never reach the last namespace.
  const requested =
    schedule.sweep === undefined ? { after: "", again: false } : { ...schedule.sweep, again: true };
  return {
    named: [...new Set([...(parts ?? []), ...ripe])],
    sweep: wantsAll ? requested : schedule.sweep,
  };
}

/** The next members of a sweep, and what is left of it afterwards. */
export function advance(
  { after, again }: NonNullable<Sweep>,
  members: readonly string[],
  size: number,
): { batch: string[]; rest: Sweep } {
  const ahead = members.filter((name) => name > after);
  const batch = ahead.slice(0, size);
  if (ahead.length > size) return { batch, rest: { after: batch.at(-1) ?? after, again } };
  return { batch, rest: again ? { after: "", again: false } : undefined };
}

/** The timers that have yet to fire, and the new ones. Of two for one namespace the earlier stays. */
export function nextSchedule(
  schedule: Schedule,
  timers: Schedule["due"],
  sweep: Sweep,
  now: number,
): Schedule {
  const soonest = new Map<string, number>();
  const all = [...schedule.due.filter(([, at]) => at > now), ...timers].sort(([, a], [, b]) => a - b);
  for (const [name, at] of all) if (!soonest.has(name)) soonest.set(name, at);
  const due = [...soonest];
  const pendingSweep = (schedule.sweepAt ?? 0) > now ? schedule.sweepAt : undefined;
  return { due: due.slice(0, MOST_TIMERS), sweepAt: earliest(pendingSweep, due[MOST_TIMERS]?.[1]), sweep };
}

/** The logs to keep after counting these namespaces: as many as fit, the oldest reservation first. */
export function nextLogs(
  { logs = [] }: Schedule,
  counted: ReadonlyMap<string, ChargeLog | undefined>,
  hasLeft: (namespace: string) => boolean,
): Schedule["logs"] {
  let bytes = 0;
  const kept = [...new Map([...logs, ...counted])].flatMap(([namespace, log]): [string, ChargeLog][] => {
    if (log === undefined || hasLeft(namespace)) return [];
    bytes += JSON.stringify([namespace, log]).length;
    return bytes <= LOGS_BYTES ? [[namespace, log]] : [];
  });
  return kept.length > 0 ? kept : undefined;
}

/** The timer names no part, since the schedule itself says what is due by then. */
export function timerFor(
  { due, sweepAt, sweep }: Schedule,
  now: number,
  pollAt?: number,
): Pick<Result, "requeueAfter" | "requeueParts"> {
  const at = sweep === undefined ? earliest(due[0]?.[1], sweepAt, pollAt) : now;
  return at === undefined ? {} : { requeueAfter: at - now, requeueParts: [] };
}
