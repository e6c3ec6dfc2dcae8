import type { ClusterPlan, FleetPlan } from "../../../ops/fleet/plan.ts";
import { isListCurrent } from "../../../ops/fleet/shared.ts";
import { bold, count, header, indent, red, section, type Text, yellow } from "../output.ts";
import { table } from "../table.ts";
import { discoveryText } from "./fleet-status.ts";
import { planLines, summaryLine } from "./plan.ts";

/** What stays as it is would bury the changes of a large fleet. `--cluster` shows it. */
const LEFT_OUT = ["keep", "wait", "info"];

function detailLines({ name, plan }: ClusterPlan, now: number): Text[] {
  if (plan === undefined) return [];
  const notes = plan.notes.filter(({ type }) => !LEFT_OUT.includes(type));
  const lines = planLines({ ...plan, notes, gauges: [] }, now);
  return lines.length === 0 ? [] : [bold(`Cluster ${name}`), ...indent(lines)];
}

function clusterRow({ name, plan, error = "" }: ClusterPlan): Text[] {
  if (plan === undefined) return [name, red("FAILED"), "-", "-", "-", "-", "-", "-", error];
  const { objects, now, later, kept, warnings, failures } = plan.summary;
  return [
    name,
    failures > 0 ? red("FAILED") : "planned",
    ...[objects, now, later, kept].map(String),
    warnings > 0 ? yellow(String(warnings)) : "0",
    failures > 0 ? red(String(failures)) : "0",
  ];
}

export function fleetPlanLines(report: FleetPlan, now: number): Text[] {
  const { clusters, summary, budget, discovery, warnings = [] } = report;
  const titles = header("CLUSTER", "RESULT", "OBJECTS", "NOW", "LATER", "KEPT", "WARNINGS", "FAILURES");
  const room = Math.max(budget.limit - budget.spent, 0);
  const overBudget = `The fleet's budget has room for ${room} of the ${count(summary.deletions, "deletion")}. The rest wait, unless you raise limits.fleetDeletesPerHour.`;
  const missed = clusters.filter(({ plan }) => plan === undefined).length;
  return [
    ...clusters.flatMap((cluster) => detailLines(cluster, now)),
    ...section("Clusters", table([titles, ...clusters.map(clusterRow)])),
    ...(discovery && !isListCurrent(report) ? [["Discovery ", discoveryText(discovery, now)]] : []),
    ...warnings.map((warning) => yellow(warning)),
    ...(summary.deletions > room ? [yellow(overBudget)] : []),
    [
      summaryLine({ summary }),
      missed > 0 ? red(` ${missed} of ${count(clusters.length, "cluster")} could not be planned.`) : "",
    ],
  ];
}
