import type { Mutation } from "../mutations.ts";

type Row = [broken: string, find: string, replace: string, caughtBy: string, faults?: string];

function inFile(file: string, ...rows: Row[]): Mutation[] {
  return rows.map(([broken, find, replace, caughtBy, faults]) => ({
    broken: `enforced: ${broken}`,
    file: `src/${file}`,
    find,
    replace,
    caughtBy,
    with: ["enforced quota", ...(faults?.split(", ") ?? [])],
  }));
}

const EXCEEDS = "rule 12, no admitted request takes a quota past its limit";
const UNCOVERED = "rule 12, a count and its reservations cover every stored pod";
const RESERVES = "rule 12, a refusal and a dry run reserve nothing";
const LINGERS = "rule 12, a deleted pod's reservation ends at once";
const NEVER_ENDS = "rule 12, every reservation ends";

const ENFORCE = "handlers/quota/cluster/enforce";

export const enforcedMutations: Mutation[] = [
  ...inFile(
    `${ENFORCE}/next-count.ts`,
    ["any list ends a reservation", "count.isLive && isOverdue", "count.isLive", EXCEEDS, "slow writes"],
    [
      "a resize ends with the version that it replaces",
      "isNewerVersion(version, from)",
      "true",
      UNCOVERED,
      "slow writes",
    ],
  ),
  ...inFile(
    `${ENFORCE}/member.ts`,
    [
      "a watch that lags replaces a later count",
      "isNewerVersion(saved, version)",
      "false",
      UNCOVERED,
      "lagging pods, edited quotas",
    ],
    ["what the watch saw deleted is forgotten", "recentIn(watched)", "new Map()", LINGERS],
  ),
  ...inFile(`${ENFORCE}/reserve.ts`, [
    "a refusal keeps the first quota's room",
    "reservation.cancel()",
    "undefined",
    RESERVES,
  ]),
  ...inFile(`${ENFORCE}/count.ts`, [
    "nothing looks for a failed write",
    "now + Math.max(Math.min(POLL_MS, ...waits), SOONEST_POLL_MS)",
    "undefined",
    NEVER_ENDS,
    "failed writes",
  ]),
  ...inFile("engine/reservations/open-record.ts", [
    "the replicas' clocks are taken to agree",
    "clock.now() - reservation.at - MAX_SKEW_MS",
    "clock.now() - reservation.at",
    EXCEEDS,
    "slow writes, clock skew",
  ]),
];
