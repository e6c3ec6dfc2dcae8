import * as z from "zod";
import { objectId } from "../../../events/request.ts";
import type { Store } from "../store.ts";
import { type RecordKey, readRecord, type Storage, updateRecord } from "./record.ts";
import { storedObject, storedWord } from "./schemas.ts";

/** `would-patch` and `would-refuse` are those of observe mode and of a pause. */
export const REVIEW_OUTCOMES = [
  "allowed",
  "patched",
  "refused",
  "would-patch",
  "would-refuse",
  "failed",
] as const;

export type ReviewOutcome = (typeof REVIEW_OUTCOMES)[number];

const HOUR_MS = 3_600_000;
const HOURS_KEPT = 24;
const RECENT_PER_OUTCOME = 25;
const BATCHES_KEPT = 64;

/** Upper bounds. The last is past any timeout. */
export const LATENCY_BOUNDS_MS = [1, 2, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 30_000];

const counts = z.record(z.string(), z.number());

const hourSchema = storedObject({
  start: z.number(),
  outcomes: counts,
  /** By the upper bound in milliseconds. */
  latency: counts,
});

const reviewSchema = storedObject({
  at: z.number(),
  outcome: storedWord<ReviewOutcome>(),
  /** The name of one that is yet to be generated is its `generateName`. */
  object: storedObject({
    group: z.string(),
    kind: z.string(),
    namespace: z.string().optional(),
    name: z.string(),
  }),
  generateName: z.string().optional(),
  operation: z.string(),
  user: z.string(),
  /** The refusal, the error, or the paths of the patch. Never a value of the patch. */
  message: z.string(),
  count: z.number(),
});

const recordSchema = storedObject({
  hours: z.array(hourSchema),
  /** Newest first. */
  recent: z.array(reviewSchema),
  /** The last ones added, so that a write which is repeated counts once. */
  batches: z.array(z.string()),
});

export type RecordedReview = z.infer<typeof reviewSchema>;

/** What one hook has answered, in a bounded size. */
export type Reviews = Omit<z.infer<typeof recordSchema>, "batches">;

export const NO_REVIEWS: Reviews = { hours: [], recent: [] };

function keyOf(path: string): RecordKey<z.infer<typeof recordSchema>> {
  return { partition: "admission", id: path, schema: recordSchema, keepMs: 7 * 24 * HOUR_MS };
}

function sum(a: Record<string, number> = {}, b: Record<string, number>): Record<string, number> {
  return { ...a, ...Object.fromEntries(Object.entries(b).map(([key, n]) => [key, n + (a[key] ?? 0)])) };
}

export function oneReview(
  at: number,
  outcome: ReviewOutcome,
  durationMs: number,
  details?: Omit<RecordedReview, "at" | "outcome" | "count">,
): Reviews {
  const bound = LATENCY_BOUNDS_MS.find((ms) => durationMs <= ms) ?? Math.max(...LATENCY_BOUNDS_MS);
  return {
    hours: [{ start: at - (at % HOUR_MS), outcomes: { [outcome]: 1 }, latency: { [bound]: 1 } }],
    recent: details ? [{ ...details, at, outcome, count: 1 }] : [],
  };
}

/** A controller that keeps retrying takes one place, and no outcome crowds out another. */
function mergeRecent(reviews: readonly RecordedReview[]): RecordedReview[] {
  const distinct = new Map<string, RecordedReview>();
  for (const review of reviews.toSorted((a, b) => b.at - a.at)) {
    const { outcome, object, generateName, operation, message } = review;
    const subject = objectId({ ...object, name: generateName ?? object.name });
    const key = JSON.stringify([outcome, subject, operation, message]);
    const newer = distinct.get(key);
    distinct.set(key, newer ? { ...newer, count: newer.count + review.count } : review);
  }
  const kept = new Map<string, number>();
  return [...distinct.values()].filter(({ outcome }) => {
    const place = (kept.get(outcome) ?? 0) + 1;
    kept.set(outcome, place);
    return place <= RECENT_PER_OUTCOME;
  });
}

export function mergeReviews(earlier: Reviews, later: Reviews): Reviews {
  const hours = new Map(earlier.hours.map((hour) => [hour.start, hour]));
  for (const { start, outcomes, latency } of later.hours) {
    const known = hours.get(start);
    hours.set(start, {
      ...known,
      start,
      outcomes: sum(known?.outcomes, outcomes),
      latency: sum(known?.latency, latency),
    });
  }
  return {
    hours: [...hours.values()].sort((a, b) => a.start - b.start).slice(-HOURS_KEPT),
    recent: later.recent.length === 0 ? earlier.recent : mergeRecent([...later.recent, ...earlier.recent]),
  };
}

/** Safe to repeat with the same `batch`. */
export async function addReviews(
  storage: Storage,
  path: string,
  batch: string,
  added: Reviews,
): Promise<void> {
  await updateRecord(storage, keyOf(path), (current) => {
    if (current?.batches.includes(batch)) return { result: undefined };
    const batches = [...(current?.batches ?? []), batch].slice(-BATCHES_KEPT);
    return {
      write: { ...current, ...mergeReviews(current ?? NO_REVIEWS, added), batches },
      result: undefined,
    };
  });
}

/** One hook's last day. */
export interface ReviewTotals {
  readonly outcomes: Readonly<Record<ReviewOutcome, number>>;
  /** Half of the reviews, and 99 in 100, took no longer. Absent without any. */
  readonly latencyMs?: { readonly median: number; readonly p99: number };
  readonly recent: readonly RecordedReview[];
}

export async function readReviews(store: Store, path: string, now: number): Promise<ReviewTotals> {
  const { hours, recent } = (await readRecord(store, keyOf(path))) ?? NO_REVIEWS;
  const since = now - HOURS_KEPT * HOUR_MS;
  const total = (field: "outcomes" | "latency"): Record<string, number> =>
    hours.filter(({ start }) => start > since).reduce((all, hour) => sum(all, hour[field]), {});
  const latency = Object.entries(total("latency"));
  const all = latency.reduce((count, [, n]) => count + n, 0);
  const quantile = (share: number): number => {
    let seen = 0;
    // Keys that are whole numbers come in their order.
    for (const [bound, n] of latency) {
      seen += n;
      if (seen >= all * share) return Number(bound);
    }
    return 0;
  };
  const none = Object.fromEntries(REVIEW_OUTCOMES.map((outcome) => [outcome, 0]));
  return {
    outcomes: sum(none, total("outcomes")) as ReviewTotals["outcomes"],
    latencyMs: all === 0 ? undefined : { median: quantile(0.5), p99: quantile(0.99) },
    recent: recent.filter(({ at }) => at > since),
  };
}
