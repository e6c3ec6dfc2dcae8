import * as z from "zod";
import type { Store } from "../store.ts";
import { type RecordKey, readRecord, type Storage, updateRecord } from "./record.ts";

const MINUTE_MS = 60_000;
// An hour, the rest of the minute in which a charge fell, and one more for the deletion to happen.
const WINDOW_MINUTES = 62;
const REMEMBERED_UIDS = 50;

const budgetSchema = z.object({
  /** Charges by minute since the epoch. */
  minutes: z.record(z.string(), z.int()),
  /** The latest charges, so that a second try at one object is not charged twice. */
  recent: z.array(z.object({ uid: z.string(), minute: z.int() })),
});

type Budget = z.infer<typeof budgetSchema>;

const key: RecordKey<Budget> = { partition: "control", id: "budget", schema: budgetSchema };

export interface BudgetUse {
  readonly spent: number;
  /** When the oldest charge lapses. */
  readonly nextFreeAt: number | undefined;
}

function chargesInWindow(budget: Budget | undefined, now: number): Map<number, number> {
  const oldest = Math.floor(now / MINUTE_MS) - WINDOW_MINUTES;
  const charges = Object.entries(budget?.minutes ?? {}).map(
    ([minute, count]) => [Number(minute), count] as const,
  );
  return new Map(charges.filter(([minute, count]) => minute > oldest && count > 0));
}

function useOf(charges: Map<number, number>): BudgetUse {
  const spent = [...charges.values()].reduce((sum, count) => sum + count, 0);
  return {
    spent,
    nextFreeAt: spent === 0 ? undefined : (Math.min(...charges.keys()) + WINDOW_MINUTES) * MINUTE_MS,
  };
}

export async function readBudget(store: Store, now: number): Promise<BudgetUse> {
  return useOf(chargesInWindow(await readRecord(store, key), now));
}

/** Charges one deletion, unless the limit is reached. Nothing is refunded: a failed delete may have happened. */
export async function chargeDeletion(
  storage: Storage,
  uid: string,
  limit: number,
): Promise<BudgetUse & { granted: boolean }> {
  const { result } = await updateRecord(storage, key, (budget) => {
    const now = storage.clock.now();
    const charges = chargesInWindow(budget, now);
    const add = (minute: number, count: number): unknown =>
      charges.set(minute, (charges.get(minute) ?? 0) + count);
    const earlier = budget?.recent.find((charge) => charge.uid === uid);
    if (earlier !== undefined && charges.has(earlier.minute)) add(earlier.minute, -1);
    const use = useOf(charges);
    if (use.spent >= limit) return { result: { ...use, granted: false } };
    const minute = Math.floor(now / MINUTE_MS);
    add(minute, 1);
    const others = budget?.recent.filter((charge) => charge !== earlier) ?? [];
    return {
      write: {
        minutes: Object.fromEntries(charges),
        recent: [...others, { uid, minute }].slice(-REMEMBERED_UIDS),
      },
      result: { ...useOf(charges), granted: true },
    };
  });
  return result;
}
