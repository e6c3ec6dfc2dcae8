import { systemClock } from "../../base/clock.ts";
import { messageOf } from "../../base/errors.ts";
import { withClusterNamed } from "../../base/suggested-commands.ts";
import {
  budgetOf,
  clusterInFleet,
  describeRefusal,
  modesOf,
  type Planner,
  plan,
  planAdmission,
  preflight,
  readBudget,
} from "../../engine/index.ts";
import { requireConnection } from "../doctor/preflight.ts";
import { unknownName } from "../names.ts";
import { refuseIfElsewhere } from "../waves.ts";
import { admissionReport } from "./admission.ts";
import { type BudgetRoom, joinReports, type PlannedNote, type PlanReport, reportOf } from "./report.ts";

export interface PlanRequest {
  readonly handler?: string;
  readonly onProgress?: (objects: number) => void;
}

export async function makePlan(planner: Omit<Planner, "clock">, request: PlanRequest): Promise<PlanReport> {
  refuseIfElsewhere(planner.settings, request.handler);
  const report = await planCluster(planner, request);
  return { ...report, notes: withClusterNamed(report.notes, clusterInFleet(planner.settings)) };
}

async function planCluster(
  { settings, cluster, store }: Omit<Planner, "clock">,
  { handler, onProgress }: PlanRequest,
): Promise<PlanReport> {
  const names = Object.keys(modesOf(settings));
  if (handler !== undefined && !names.includes(handler)) throw unknownName("enabled handler", handler, names);
  // A cluster that is out of reach is one error, not one for each kind.
  await requireConnection(cluster);
  let objects = 0;
  const planned = await plan(
    { settings, cluster, store, clock: systemClock },
    { handler, onObject: () => onProgress?.(++objects) },
  );
  const found = reportOf(planned, await roomInBudgets({ settings, store }));
  const refusals = await preflightFailures({ settings, cluster }, handler);
  const report =
    refusals.length === 0
      ? found
      : joinReports([{ ...found, notes: [...refusals, ...found.notes] }], found.summary.objects);
  if (settings.admission === undefined) return report;
  const reviewed = admissionReport(
    await planAdmission({ settings, cluster, store, clock: systemClock }, handler),
  );
  return joinReports([report, reviewed], report.summary.objects + reviewed.summary.objects);
}

/** A handler that refuses the cluster fails the plan, even if it has no object yet. */
async function preflightFailures(
  { settings, cluster }: Pick<Planner, "settings" | "cluster">,
  only: string | undefined,
): Promise<PlannedNote[]> {
  const notes: PlannedNote[] = [];
  for (const handler of settings.handlers) {
    const { name } = handler.definition;
    if (only !== undefined && only !== name) continue;
    const reason = await preflight(handler, settings, cluster).then(
      (found) => (found.length > 0 ? describeRefusal(handler, found) : undefined),
      (error: unknown) => `preflight failed: ${messageOf(error)}`,
    );
    if (reason !== undefined) notes.push({ handler: name, type: "failure", reason });
  }
  return notes;
}

async function roomInBudgets({
  settings,
  store,
}: Pick<Planner, "settings" | "store">): Promise<BudgetRoom[]> {
  const rooms = new Map<string | undefined, BudgetRoom>();
  for (const handler of settings.handlers) {
    const budget = budgetOf(settings, handler);
    const known = rooms.get(budget.handler);
    const spent =
      known || store === undefined ? 0 : (await readBudget(store, systemClock.now(), budget)).spent;
    const { handlers = [], left = Math.max(budget.limit - spent, 0) } = known ?? {};
    rooms.set(budget.handler, { budget, left, handlers: [...handlers, handler.definition.name] });
  }
  if (settings.fleet === undefined) return [...rooms.values()];
  const limit = settings.fleet.deletesPerHour;
  const spent = store?.fleet === undefined ? 0 : (await readBudget(store.fleet, systemClock.now())).spent;
  const handlers = settings.handlers.flatMap(({ definition, mode }) =>
    mode === "apply" ? definition.name : [],
  );
  return [...rooms.values(), { budget: { limit, fleet: true }, left: Math.max(limit - spent, 0), handlers }];
}
