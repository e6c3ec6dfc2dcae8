import * as z from "zod";
import { relativeTime } from "../../base/relative-time.ts";
import type { ActiveHandler, Settings } from "../settings.ts";
import type { Store } from "../store.ts";
import { type RecordKey, readRecord, type Storage, updateRecord } from "./record.ts";
import { storedObject } from "./schemas.ts";

const MINUTE_MS = 60_000;
// An hour, the rest of the minute in which a charge fell, and one more for the deletion to happen.
const WINDOW_MINUTES = 62;
// Enough to cover every deletion that is under way, and few enough to keep the record small.
const REMEMBERED = { atLeast: 50, atMost: 1000, minutes: 2 };

const chargeSchema = storedObject({
  /** What is being deleted. */
  uid: z.string(),
  minute: z.int(),
  /** Names the try that made the charge, so that only it can have a refund, and only once. */
  token: z.string().optional(),
  /** The minute of an earlier try's charge that this one took over. That try may have happened. */
  replaced: z.int().optional(),
});

const budgetSchema = storedObject({
  /** Charges by minute since the epoch. */
  minutes: z.record(z.string(), z.int()),
  /** The latest charges, so that a second try at one object is not charged twice. */
  recent: z.array(chargeSchema),
});

type Charge = z.infer<typeof chargeSchema>;
type StoredBudget = z.infer<typeof budgetSchema>;

export interface Budget {
  readonly limit: number;
  /** Absent for the budget that handlers share. */
  readonly handler?: string;
  /** Set for the one that a fleet's clusters share. */
  readonly fleet?: true;
}

export function budgetOf(
  settings: Pick<Settings, "deletesPerHour">,
  { definition, deletesPerHour }: ActiveHandler,
): Budget {
  return deletesPerHour === undefined
    ? { limit: settings.deletesPerHour }
    : { limit: deletesPerHour, handler: definition.name };
}

/** The config key that sets it. */
export function budgetSetting({ handler, fleet }: Pick<Budget, "handler" | "fleet">): string {
  if (fleet) return "limits.fleetDeletesPerHour";
  return handler === undefined ? "limits.deletesPerHour" : `limits.handlers.${handler}.deletesPerHour`;
}

/** When a spent budget frees up, as the end of a sentence. */
export function describeRoom(nextFreeAt: number | undefined, now: number): string {
  if (nextFreeAt === undefined) return "";
  const why =
    nextFreeAt - now > 60 * MINUTE_MS
      ? ` (each counts for up to ${WINDOW_MINUTES} minutes, as a margin)`
      : "";
  return `, with room for another ${relativeTime(nextFreeAt, now)}${why}`;
}

function budgetKey({ handler }: Pick<Budget, "handler">): RecordKey<StoredBudget> {
  return {
    partition: "control",
    id: handler === undefined ? "budget" : `budget/${handler}`,
    schema: budgetSchema,
  };
}

export interface BudgetUse {
  readonly spent: number;
  /** When the oldest charge lapses. */
  readonly nextFreeAt: number | undefined;
}

function chargesInWindow(budget: StoredBudget | undefined, now: number): Map<number, number> {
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

function add(charges: Map<number, number>, minute: number, count: number): void {
  charges.set(minute, (charges.get(minute) ?? 0) + count);
}

function worthRemembering(recent: readonly Charge[], minute: number): Charge[] {
  const young = recent.filter((charge) => charge.minute >= minute - REMEMBERED.minutes).length;
  return recent.slice(-Math.min(Math.max(young, REMEMBERED.atLeast), REMEMBERED.atMost));
}

export async function readBudget(
  store: Store,
  now: number,
  budget: Pick<Budget, "handler"> = {},
): Promise<BudgetUse> {
  return useOf(chargesInWindow(await readRecord(store, budgetKey(budget)), now));
}

export interface Try {
  readonly uid: string;
  readonly token: string;
  /** The name under which an earlier try left its charge. Default: the uid. */
  readonly retries?: string;
}

/** Charges one deletion, unless the limit is reached. A second try takes over the charge of the first. */
export async function chargeDeletion(
  storage: Storage,
  budget: Budget,
  { uid, token, retries = uid }: Try,
): Promise<BudgetUse & { granted: boolean }> {
  const { result } = await updateRecord(storage, budgetKey(budget), (stored) => {
    const now = storage.clock.now();
    const charges = chargesInWindow(stored, now);
    const recent = stored?.recent ?? [];
    if (recent.some((charge) => charge.token === token))
      return { result: { ...useOf(charges), granted: true } };
    const earlier = recent.find((charge) => charge.uid === retries);
    const replaced = earlier !== undefined && charges.has(earlier.minute) ? earlier.minute : undefined;
    if (replaced !== undefined) add(charges, replaced, -1);
    const use = useOf(charges);
    if (use.spent >= budget.limit) return { result: { ...use, granted: false } };
    const minute = Math.floor(now / MINUTE_MS);
    add(charges, minute, 1);
    const others = recent.filter((charge) => charge !== earlier);
    return {
      write: {
        ...stored,
        minutes: Object.fromEntries(charges),
        recent: worthRemembering([...others, { uid, minute, token, replaced }], minute),
      },
      result: { ...useOf(charges), granted: true },
    };
  });
  return result;
}

/**
 * After a try that failed. One that surely deleted nothing is refunded. Any other keeps its charge, for
 * the next try to take over.
 */
export async function settleFailedTry(
  storage: Storage,
  budget: Budget,
  { uid, token, retries = uid }: Try,
  mayHaveHappened: boolean,
): Promise<void> {
  if (mayHaveHappened && retries === uid) return;
  await updateRecord(storage, budgetKey(budget), (stored) => {
    const charge = stored?.recent.find((one) => one.token === token);
    if (stored === undefined || charge === undefined) return { result: undefined };
    const charges = chargesInWindow(stored, storage.clock.now());
    const stays = mayHaveHappened ? charge.minute : charge.replaced;
    if (charges.has(charge.minute)) add(charges, charge.minute, -1);
    if (stays !== undefined) add(charges, stays, 1);
    const recent = [
      ...stored.recent.filter((one) => one !== charge),
      ...(stays === undefined ? [] : [{ uid: retries, minute: stays }]),
    ];
    return { write: { ...stored, minutes: Object.fromEntries(charges), recent }, result: undefined };
  });
}
