import { type ClusterReader, type Context, formatQuantity, type KubeObject } from "../../../api/index.ts";
import {
  type Account,
  type ChargeLog,
  extendLog,
  oldestUnsettled,
  scopesKey,
  settledAt,
  startLog,
  sumFrom,
} from "./charge-log.ts";
import type { Figure, WatchedCount } from "./figure.ts";
import type { Gap } from "./gap.ts";
import { DEVICE_CLASS_REQUESTS, isExtendedRequest } from "./pods.ts";
import { earliest, recount } from "./recount.ts";
import { rulesOf } from "./rules.ts";
import { amountOf, namesAbove, nanosOf, type ResourceList } from "./usage.ts";

/** With no evidence, nothing would notice an object that took longer to be stored. So a count is repeated. */
export const RECHECK_MS = 3000;
/** A watch whose last sign of life is this many seconds old may have stalled. */
const STALE_SECONDS = 2;

/** One quota in one namespace, as read, and what else is known of it. */
export interface Question<Quota extends KubeObject> {
  readonly quota: Quota;
  readonly namespace: string;
  accountIn(quota: Quota): Account;
  readonly figure: Figure | undefined;
  /** What the last reconcile left. */
  readonly log: ChargeLog | undefined;
  /** Whether evidence may raise the usage too. Where admission does that, a higher figure is likely stale. */
  readonly raisesByEvidence: boolean;
}

export interface NextUsage {
  /** What the stored usage should be. */
  readonly used: ResourceList;
  /** The names that are kept above their count, since admitted objects may not be stored yet. */
  readonly reserved: readonly string[];
  /** When a live count will be able to release them. Where there is evidence, the forwarder sees to that. */
  readonly reservedUntil: number | undefined;
  readonly needsRecheck: boolean;
  readonly log: ChargeLog;
  readonly gaps: readonly Gap[];
  /** When usage next changes with no event to say so. */
  readonly changesAt: number | undefined;
}

/** The log up to the version that was read, complete from this second if that can be had. */
async function currentLog<Quota extends KubeObject>(
  { quota, accountIn, figure, log }: Question<Quota>,
  from: number,
  { cluster, now }: Pick<Context, "cluster" | "now">,
): Promise<ChargeLog> {
  const fresh = startLog(accountIn(quota), now);
  const known = figure?.log ?? log;
  if (known?.version === fresh.version) return known;
  if (known === undefined || fresh.completeFrom <= from) return fresh;
  const missed = await cluster.versionsSince<Quota>(figure?.watchedTo ?? known.version);
  if (missed === undefined || missed.length === 0) return fresh;
  return missed.reduce((extended, version) => extendLog(extended, accountIn(version), now), known);
}

/** The count, plus as much of the stored usage as may be for objects in flight. */
function withInFlight(
  name: string,
  counted: ResourceList,
  stored: ResourceList,
  inFlight: bigint | undefined,
): string | number {
  const [count, charged] = [nanosOf(counted[name]), nanosOf(stored[name])];
  if (charged <= count || (inFlight !== undefined && inFlight <= 0n)) return counted[name] ?? "0";
  if (inFlight === undefined || count + inFlight >= charged) return stored[name] ?? "0";
  return formatQuantity({ nanos: count + inFlight, format: amountOf(stored, name)?.format ?? "decimal" });
}

function mapNames(list: ResourceList, value: (name: string) => string | number): ResourceList {
  return Object.fromEntries(Object.keys(list).map((name) => [name, value(name)]));
}

/** The usage by one watch's count, or undefined if a live count is needed. */
function lowered(
  count: WatchedCount,
  stored: ResourceList,
  log: ChargeLog,
  now: number,
): ResourceList | undefined {
  const { used, arrived, unsettledFrom } = count;
  // A watch that lags behind the quota's first count lacks objects that were never charged.
  if (unsettledFrom < log.completeFrom || unsettledFrom + 1 < log.chargedFrom) return undefined;
  const usageFrom = (from: number): ResourceList =>
    mapNames(used, (name) => {
      const inFlight =
        sumFrom(log.charges, name, from) - sumFrom(arrived, name, Math.max(from, log.chargedFrom));
      return withInFlight(name, used, stored, inFlight);
    });
  const usage = usageFrom(unsettledFrom);
  // Only a list can tell a create that failed from one that the watch has yet to show.
  const isStale = oldestUnsettled(now) - unsettledFrom >= STALE_SECONDS;
  return isStale && namesAbove(usage, usageFrom(oldestUnsettled(now))).length > 0 ? undefined : usage;
}

/** Whether pods alone are charged to these names. */
export async function needNoClaims(names: readonly string[], cluster: ClusterReader): Promise<boolean> {
  if (!names.some(isExtendedRequest)) return true;
  if (names.some((name) => name.startsWith(DEVICE_CLASS_REQUESTS))) return false;
  return cluster.serverVersion().then(
    (version) => !rulesOf(version).chargesClaimsAsExtended,
    () => false,
  );
}

async function usableCounts<Quota extends KubeObject>(
  { figure, raisesByEvidence }: Question<Quota>,
  { spec, used: stored = {} }: Account,
  { cluster, now }: Pick<Context, "cluster" | "now">,
): Promise<WatchedCount[]> {
  if (figure?.log.scopes !== scopesKey(spec)) return [];
  const usable: WatchedCount[] = [];
  for (const count of figure.counts) {
    const names = Object.keys(count.used);
    const fits =
      names.every((name) => spec.hard?.[name] !== undefined && stored[name] !== undefined) &&
      (count.changesAt ?? Infinity) > now &&
      (raisesByEvidence || namesAbove(count.used, stored).length === 0);
    if (fits && (await needNoClaims(names, cluster))) usable.push(count);
  }
  return usable;
}

/** Works out the usage: by evidence for each resource where that is safe, and by a live count for the rest. */
export async function nextUsage<Quota extends KubeObject>(
  question: Question<Quota>,
  context: Pick<Context, "cluster" | "now" | "dryRun">,
): Promise<NextUsage> {
  const { quota, namespace, accountIn, figure } = question;
  const { now, dryRun } = context;
  const account = accountIn(quota);
  const { spec, used: stored = {} } = account;
  const liveFrom = oldestUnsettled(now);
  if (dryRun) {
    // What is not written is an audit, and needs no reservation.
    const { used, gaps, changesAt } = await recount(spec, namespace, { used: stored }, context);
    const log = startLog(account, now);
    return { used, gaps, changesAt, log, reserved: [], reservedUntil: undefined, needsRecheck: false };
  }

  const counts = await usableCounts(question, account, context);
  const falling = counts.filter(({ used }) => namesAbove(stored, used).length > 0);
  const mayFall =
    falling.length > 0 ||
    Object.keys(stored).some(
      (name) => nanosOf(stored[name]) > 0n && !counts.some(({ used }) => name in used),
    );
  const log = mayFall
    ? await currentLog(question, Math.min(liveFrom, ...falling.map((count) => count.unsettledFrom)), context)
    : (figure?.log ?? question.log ?? startLog(account, now));
  const byEvidence = counts.flatMap((count) => {
    const used = falling.includes(count) ? lowered(count, stored, log, now) : count.used;
    return used === undefined ? [] : { count, used };
  });

  const left = Object.entries(spec.hard ?? {}).filter(
    ([name]) => !byEvidence.some(({ used }) => name in used),
  );
  const earlier = { used: stored, arrivedFrom: Math.max(liveFrom, log.chargedFrom) };
  const live = await recount({ ...spec, hard: Object.fromEntries(left) }, namespace, earlier, context);
  const byLists = mapNames(live.used, (name) => {
    const inFlight = sumFrom(log.charges, name, liveFrom) - nanosOf(live.arrived[name]);
    return withInFlight(name, live.used, stored, log.completeFrom <= liveFrom ? inFlight : undefined);
  });

  const used = Object.assign({}, ...byEvidence.map(({ used }) => used), byLists);
  const counted = Object.assign({}, ...byEvidence.map(({ count }) => count.used), live.used);
  const charges = log.charges.filter(([second]) => second >= liveFrom - STALE_SECONDS);
  const lastCharged = Math.max(log.completeFrom - 1, ...charges.map(([second]) => second));
  // Admission charges only the names in the status, so it also missed the objects in flight for a new one.
  const isRisky =
    namesAbove(stored, byLists).length > 0 || Object.keys(byLists).some((name) => !(name in stored));
  return {
    used,
    reserved: namesAbove(used, counted),
    reservedUntil:
      figure === undefined && namesAbove(byLists, live.used).length > 0 ? settledAt(lastCharged) : undefined,
    needsRecheck: figure === undefined && isRisky,
    log: { ...log, charges },
    gaps: live.gaps,
    changesAt: earliest(live.changesAt, ...byEvidence.map(({ count }) => count.changesAt)),
  };
}
