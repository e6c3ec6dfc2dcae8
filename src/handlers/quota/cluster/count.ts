import pMap from "p-map";
import type { Context } from "../../../api/index.ts";
import type { Account, ChargeLog } from "../usage/charge-log.ts";
import { countedResourcesOf } from "../usage/evaluators.ts";
import type { Gap } from "../usage/gap.ts";
import { nextUsage, RECHECK_MS } from "../usage/next-usage.ts";
import { earliest } from "../usage/recount.ts";
import { namesAbove } from "../usage/usage.ts";
import { usageEvidence } from "./evidence.ts";
import type { ClusterResourceQuota, QuotaStatus } from "./kind.ts";
import { listMembers, type Membership, membersAmong } from "./membership.ts";
import { advance, type Schedule, type Sweep, type Work, workFor } from "./schedule.ts";
import { type Entries, entriesOf } from "./status.ts";

/** Bounds a reconcile's time, and what a conflict wastes, however many members a quota has. */
const LISTS_PER_RECONCILE = 250;
export const NAMESPACES_AT_ONCE = 8;
export const RETRY_MS = 30_000;

export interface Selection {
  /** The members to count now. */
  readonly namespaces: readonly string[];
  hasLeft(namespace: string): boolean;
  /** All of them. Known only during a sweep. */
  readonly members?: readonly string[];
  /** What remains of the sweep afterwards. */
  readonly sweep: Sweep;
}

export async function select(
  quota: ClusterResourceQuota,
  membership: Membership,
  { named, sweep }: Work,
  { cluster, dryRun }: Context,
): Promise<Selection> {
  if (sweep === undefined) {
    const namespaces = await membersAmong(cluster, membership, named);
    return { namespaces, hasLeft: (name) => named.includes(name) && !namespaces.includes(name), sweep };
  }
  const members = await listMembers(cluster, membership);
  const isMember = new Set(members);
  const kinds = Math.max(countedResourcesOf(quota.spec.quota).resources.length, 1);
  // With no write to keep one reconcile's result for the next, a report has to be made in one go.
  const { batch, rest } = dryRun
    ? { batch: members, rest: undefined }
    : advance(sweep, members, Math.ceil(LISTS_PER_RECONCILE / kinds));
  return {
    namespaces: [...new Set([...batch, ...named.filter((name) => isMember.has(name))])],
    hasLeft: (name) => !isMember.has(name),
    members,
    sweep: rest,
  };
}

export interface MemberCounts {
  readonly entries: Entries;
  readonly gaps: readonly Gap[];
  readonly timers: Schedule["due"];
  /** Undefined for a member that has no reservation. */
  readonly logs: ReadonlyMap<string, ChargeLog | undefined>;
  /** The members that came with evidence. */
  readonly watched: ReadonlySet<string>;
}

/** Counts these namespaces, a few at a time. */
async function countMembers(
  quota: ClusterResourceQuota,
  namespaces: readonly string[],
  schedule: Schedule,
  context: Context,
): Promise<MemberCounts> {
  const { now } = context;
  const stored = entriesOf(quota.status);
  const earlier = new Map(schedule.logs);
  const logs = new Map<string, ChargeLog | undefined>();
  // Filled in advance, so that the order of new entries does not depend on which list answers first.
  const entries = new Map<string, QuotaStatus>(namespaces.map((name) => [name, {}]));
  const watched = new Set<string>();
  const gaps: Gap[] = [];
  const timers: Schedule["due"] = [];

  async function countOne(namespace: string): Promise<void> {
    context.signal.throwIfAborted();
    const accountIn = (version: ClusterResourceQuota): Account => ({
      metadata: version.metadata,
      spec: version.spec.quota,
      used: (version === quota ? stored : entriesOf(version.status)).get(namespace)?.used,
    });
    const figure = context.evidence(usageEvidence, namespace);
    if (figure !== undefined) watched.add(namespace);
    // Only OpenShift has an admission that charges these quotas.
    const question = {
      quota,
      namespace,
      accountIn,
      figure,
      log: earlier.get(namespace),
      raisesByEvidence: true,
    };
    const next = await nextUsage(question, context);
    entries.set(namespace, { used: next.used });
    logs.set(namespace, next.reservedUntil === undefined ? undefined : next.log);
    gaps.push(...next.gaps);
    const due = earliest(
      next.changesAt,
      next.reservedUntil,
      next.needsRecheck && namesAbove(stored.get(namespace)?.used, next.used).length > 0
        ? now + RECHECK_MS
        : undefined,
      next.gaps.some(({ retry }) => retry) ? now + RETRY_MS : undefined,
    );
    if (due !== undefined) timers.push([namespace, due]);
  }

  await pMap(namespaces, countOne, { concurrency: NAMESPACES_AT_ONCE });
  return { entries, gaps, timers, logs, watched };
}

/** One reconcile's counts. */
export interface Counted extends Selection, MemberCounts {
  /** When to reconcile again, even if nothing is due. */
  readonly pollAt?: number;
  /** The reservations that this count leaves open. */
  readonly reserved?: { readonly count: number; readonly namespaces: readonly string[] };
}

export async function countForStatus(
  quota: ClusterResourceQuota,
  membership: Membership,
  schedule: Schedule,
  context: Context,
): Promise<Counted> {
  // Parts build on the stored entries, and a dry run never writes the first ones.
  const parts = context.dryRun && quota.status === undefined ? undefined : context.parts;
  const selection = await select(quota, membership, workFor(schedule, parts, context.now), context);
  return { ...selection, ...(await countMembers(quota, selection.namespaces, schedule, context)) };
}
