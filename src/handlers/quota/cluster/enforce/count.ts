import pMap from "p-map";
import type { Context, Reservation } from "../../../../api/index.ts";
import { earliest } from "../../usage/recount.ts";
import { type Counted, countForStatus, NAMESPACES_AT_ONCE, RETRY_MS, select } from "../count.ts";
import type { ClusterResourceQuota, QuotaStatus } from "../kind.ts";
import type { Membership } from "../membership.ts";
import { type Schedule, workFor } from "../schedule.ts";
import { entriesOf } from "../status.ts";
import { countMember, type MemberRecount } from "./member.ts";
import { isCounted, isSweptFor, nextCount } from "./next-count.ts";
import { type Charge, countFor, QUOTA_RECORD } from "./record.ts";

/** A write that fails after admission causes no event, so the record is looked at this often. */
const POLL_MS = 15_000;
const SOONEST_POLL_MS = 1000;
const MOST_POLLED_NAMESPACES = 100;

function namespacesOf(reservations: readonly Reservation<Charge>[]): string[] {
  return [...new Set(reservations.map(({ value }) => value.namespace))];
}

/** A name that could not be counted keeps its value. */
function entryOf({ resources, gaps }: MemberRecount, stored: QuotaStatus | undefined): QuotaStatus {
  const kept = Object.entries(stored?.used ?? {}).filter(([name]) =>
    gaps.some(({ names }) => names.includes(name)),
  );
  return {
    used: Object.assign(Object.fromEntries(kept), ...[...resources.values()].map((count) => count?.used)),
  };
}

/** Counts for the status as `countForStatus` does, and saves the count for admission. */
export async function countForAdmission(
  quota: ClusterResourceQuota,
  membership: Membership,
  schedule: Schedule,
  context: Context,
): Promise<Counted> {
  const { now, dryRun, parts } = context;
  // Before any list, so that the count begins after whatever the record says has passed.
  const record = dryRun ? undefined : await context.reservations(QUOTA_RECORD, quota.metadata.name).read();
  const earlier = countFor(quota, record?.count);
  if (record === undefined) return countForStatus(quota, membership, schedule, { ...context, evidence() {} });

  const { reservations } = record;
  const reserved = namespacesOf(reservations);
  const overdue = namespacesOf(reservations.filter(({ inFlightMs }) => inFlightMs === 0));
  const polled = [...new Set([...overdue, ...(parts?.length ? [] : reserved)])].slice(
    0,
    MOST_POLLED_NAMESPACES,
  );
  const needsSweep = earlier === undefined || (!isSweptFor(quota, earlier) && schedule.sweep === undefined);
  const work = workFor(schedule, needsSweep ? undefined : parts, now);
  const selection = await select(
    quota,
    membership,
    { ...work, named: [...new Set([...work.named, ...polled])] },
    context,
  );

  const saved = new Map(earlier?.members);
  const countOne = async (namespace: string): Promise<[string, MemberRecount]> => {
    context.signal.throwIfAborted();
    // Only a list can show that a write has failed.
    const versions = overdue.includes(namespace) ? {} : (saved.get(namespace)?.versions ?? {});
    const question = {
      spec: quota.spec.quota,
      namespace,
      versions,
      hasReservations: reserved.includes(namespace),
    };
    return [namespace, await countMember(question, context)];
  };
  const recounts = new Map(await pMap(selection.namespaces, countOne, { concurrency: NAMESPACES_AT_ONCE }));
  const ends = (reservation: Reservation<Charge>): boolean =>
    isCounted(reservation, recounts, selection.hasLeft);
  await record.saveCount(nextCount(quota, earlier, recounts, selection), ends);

  const stored = entriesOf(quota.status);
  const open = reservations.filter((one) => !ends(one));
  const waits = open.map(({ inFlightMs }) => inFlightMs).filter((ms) => ms > 0);
  return {
    ...selection,
    entries: new Map(
      [...recounts].map(([namespace, one]) => [namespace, entryOf(one, stored.get(namespace))]),
    ),
    gaps: [...recounts.values()].flatMap(({ gaps }) => gaps),
    timers: [...recounts].flatMap(([namespace, { changesAt, gaps }]): Schedule["due"] => {
      const due = earliest(changesAt, gaps.some(({ retry }) => retry) ? now + RETRY_MS : undefined);
      return due === undefined ? [] : [[namespace, due]];
    }),
    logs: new Map(selection.namespaces.map((namespace) => [namespace, undefined])),
    watched: new Set(selection.namespaces),
    reserved: { count: open.length, namespaces: namespacesOf(open).sort() },
    pollAt: now + Math.max(Math.min(POLL_MS, ...waits), SOONEST_POLL_MS),
  };
}
