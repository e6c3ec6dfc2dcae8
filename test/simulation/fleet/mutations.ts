import type { Mutation } from "../mutations.ts";

const ENDS_RIGHT = "rule 1, every cluster of a fleet becomes right";

const rows: [broken: string, file: string, find: string, replace: string, caughtBy: string][] = [
  [
    "a fleet's clusters share their records",
    "fleet/members.ts",
    "home ?? findHome(store)",
    '"shared/"',
    ENDS_RIGHT,
  ],
  [
    "a fleet forgets the requests of a cluster that is down",
    "fleet/owed.ts",
    "withOwed(stored, delivery, momentOf(engine.clock))",
    "undefined",
    ENDS_RIGHT,
  ],
  [
    "a fleet's cluster comes back without catching up",
    "fleet/catch-up.ts",
    "await requestOwed(engine, limits)",
    "true",
    ENDS_RIGHT,
  ],
  [
    "a fleet's cluster catches up all at once",
    "fleet/catch-up.ts",
    "Math.ceil((1000 * batch.length) / perSecond)",
    "0",
    "rule 10, a cluster catches up at a measured pace",
  ],
  [
    "a fleet's clusters share one breaker",
    "fleet/health.ts",
    '{ partition: "health", id: name, schema: healthSchema }',
    '{ partition: "health", id: "all", schema: healthSchema }',
    "rule 10, a cluster that is down holds up no other",
  ],
  [
    "a fleet hands back the requests of a cluster that is down",
    "fleet/fleet-worker.ts",
    "deliveries.map(whileDown)",
    'deliveries.map(() => "retry")',
    "rule 10, the requests of a cluster that is down are acknowledged",
  ],
  [
    "a fleet's breaker is not stored",
    "fleet/breaker.ts",
    "afterCheck(health, finding, now)",
    "afterCheck(health, undefined, now)",
    "rule 10, a cluster that is down does not look healthy",
  ],
  [
    "a fleet has no deletion budget",
    "worker/deleting.ts",
    "settings.fleet.deletesPerHour",
    "1000",
    "rule 9, a fleet keeps to its deletion budget",
  ],
  [
    "a fleet's pause is not read",
    "records/pause.ts",
    "readPauses(store.fleet)",
    "{}",
    "rule 9, a pause of the fleet stops every cluster",
  ],
];

export const fleetMutations: Mutation[] = rows.map(([broken, file, find, replace, caughtBy]) => ({
  broken,
  file: `src/engine/${file}`,
  find,
  replace,
  caughtBy,
  with: ["calm fleet"],
}));
