import { systemClock } from "../../engine/clock.ts";
import { type Planner, plan } from "../../engine/plan.ts";
import { readBudget } from "../../engine/records/budget.ts";
import { type PlanReport, reportOf } from "../plan-report.ts";
import { requireConnection } from "../preflight.ts";
import { requireHandler } from "./names.ts";

export interface PlanRequest {
  readonly handler?: string;
  readonly onProgress?: (objects: number) => void;
}

export async function makePlan(
  { settings, cluster, store }: Omit<Planner, "clock">,
  { handler, onProgress }: PlanRequest,
): Promise<PlanReport> {
  if (handler !== undefined) requireHandler(settings, handler);
  // A cluster that is out of reach is one error, not one for each kind.
  await requireConnection(cluster);
  let objects = 0;
  const planned = await plan(
    { settings, cluster, store, clock: systemClock },
    { handler, onObject: () => onProgress?.(++objects) },
  );
  const spent = store === undefined ? 0 : (await readBudget(store, systemClock.now())).spent;
  return reportOf(planned, settings.deletesPerHour - spent);
}
