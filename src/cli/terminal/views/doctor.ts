import { type Check, sample } from "../../../ops/doctor/checks.ts";
import type { Diagnosis } from "../../../ops/doctor/diagnose.ts";
import type { ClusterDiagnosis, FleetDiagnosis } from "../../../ops/fleet/doctor.ts";
import { bold, count, dim, green, red, section, type Text, yellow } from "../output.ts";
import { table } from "../table.ts";

const MARKS = { ok: green("ok"), warning: yellow("warning"), failed: red("FAILED") };

function checkRows({ name, status, detail, remedy }: Check): Text[][] {
  const [first = "", ...rest] = detail.split("\n");
  const below: Text[] = remedy === undefined ? rest : [...rest, [bold("Remedy: "), remedy]];
  return [[MARKS[status], name, first], ...below.map((line) => ["", "", line])];
}

function totals(all: readonly Pick<Check, "status">[]): string {
  const total = (status: Check["status"]): number => all.filter((one) => one.status === status).length;
  return `${total("ok")} ok, ${count(total("warning"), "warning")}, ${total("failed")} failed.`;
}

export function diagnosisLines({ checks }: Diagnosis): Text[] {
  return [...table(checks.flatMap(checkRows)), "", totals(checks)];
}

function clusterRows({ name, status, checks }: ClusterDiagnosis): Text[][] {
  const troubled = checks.filter((check) => check.status !== "ok");
  const worst = troubled.find((check) => check.status === status);
  if (worst === undefined) return [[MARKS.ok, name, `${count(checks.length, "check")} passed`]];
  const others = [...new Set(troubled.filter((check) => check !== worst).map((check) => check.name))];
  const also =
    others.length === 0 ? [] : [["", "", dim(`Also ${sample(others)}: see doctor --cluster ${name}`)]];
  return [...checkRows({ ...worst, name, detail: `${worst.name}: ${worst.detail}` }), ...also];
}

/** Each cluster with its worst check, or with `inFull` every check. */
export function fleetDiagnosisLines({ checks, clusters }: FleetDiagnosis, inFull: boolean): Text[] {
  if (inFull) return diagnosisLines({ checks: [...checks, ...clusters.flatMap((one) => one.checks)] });
  return [
    ...section("Installation", table(checks.flatMap(checkRows))),
    ...section("Clusters", table(clusters.flatMap(clusterRows))),
    `Installation: ${totals(checks)} Clusters: ${totals(clusters)}`,
  ];
}
