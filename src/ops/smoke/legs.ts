import { isAlive, type Lease, type SmokeAnswer } from "../../engine/index.ts";
import { type Problem, problem, problemWithCode } from "./problems.ts";

/** One step on the way from this machine, through the bus and a worker, to the cluster. */
export interface Leg extends Partial<Problem> {
  /** In a fleet. */
  readonly cluster?: string;
  readonly shard?: string;
  readonly leg: "config" | "store" | "forwarder" | "publish" | "delivery" | "checkpoint" | "cluster";
  readonly status: "ok" | "failed";
  readonly ms: number;
  /** On the forwarder's leg: the modes that the handlers are running in. */
  readonly modes?: readonly string[];
}

export function legOf(leg: Leg["leg"], ms: number, found?: Problem): Leg {
  return { leg, status: found ? "failed" : "ok", ms: Math.round(ms), ...found };
}

function forwarderProblem(lease: Lease | undefined, now: number): Problem | undefined {
  if (lease === undefined || !isAlive(lease, now)) return problem("NO_FORWARDER");
  const states = lease.report.watches.map(({ state }) => state);
  if (states.includes("stalled")) return problem("WATCH_STALLED");
  return states.includes("retrying") ? problem("WATCH_FAILING") : undefined;
}

export function forwarderLeg(ms: number, lease: Lease | undefined, now: number): Leg {
  const running = Object.values((isAlive(lease, now) && lease?.report.modes) || {});
  const modes = (["observe", "apply"] as const).filter((mode) => running.includes(mode));
  return { ...legOf("forwarder", ms, forwarderProblem(lease, now)), ...(modes.length > 0 && { modes }) };
}

/** What is known of one shard's request, which the bus accepted. */
export interface Progress {
  readonly shard: string;
  readonly publishedAt: number;
  /** From then until the answer was first seen, or until now. */
  waitedMs: number;
  answer?: SmokeAnswer;
  /** Why no answer can come. */
  broken?: Problem;
}

/** The legs after `publish`, up to the first that failed. */
export function workerLegs({ shard, publishedAt, waitedMs, answer, broken }: Progress): Leg[] {
  if (answer === undefined) return [legOf("delivery", waitedMs, broken ?? problem("NO_ANSWER"))];
  // The two times are by different clocks, so the wait that was measured here bounds the difference.
  const deliveryMs = Math.min(Math.max(answer.receivedAt - publishedAt, 0), waitedMs);
  if (answer.shard !== shard) return [legOf("delivery", deliveryMs, problem("OTHER_SHARD"))];
  const delivery = legOf("delivery", deliveryMs);
  if (answer.result === undefined)
    return [delivery, legOf("checkpoint", waitedMs - deliveryMs, problem("NO_RESULT"))];
  const { storeMs, clusterMs, error } = answer.result;
  const found = error === undefined ? undefined : problemWithCode(error);
  return [delivery, legOf("checkpoint", storeMs), legOf("cluster", clusterMs, found)];
}
