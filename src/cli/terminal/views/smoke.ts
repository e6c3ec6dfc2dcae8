import type { SmokeReport } from "../../../ops/smoke/installation.ts";
import type { Leg } from "../../../ops/smoke/legs.ts";
import { bold, green, red, type Text } from "../output.ts";
import { table } from "../table.ts";

const MARKS = { ok: green("ok"), failed: red("FAILED") };

function nameOf({ cluster, shard, leg }: Leg): string {
  return [cluster && `cluster ${cluster}`, shard && `shard ${shard}`, leg].filter(Boolean).join(": ");
}

export function smokeLines({ ok, version, node, runtime, legs }: SmokeReport): Text[] {
  const rows = legs.flatMap((leg): Text[][] => [
    [MARKS[leg.status], nameOf(leg), `${leg.ms} ms`, leg.detail ? `${leg.detail} (${leg.code})` : ""],
    ...(leg.remedy ? [["", "", "", [bold("Remedy: "), leg.remedy]]] : []),
  ]);
  const modes = [...new Set(legs.flatMap(({ modes = [] }) => modes))];
  const failed = legs.filter(({ status }) => status === "failed").map(nameOf);
  return [
    `shardloop ${version}, Node ${node}${runtime ? `, runtime ${runtime}` : ""}${modes.length > 0 ? `, mode ${modes.join(" and ")}` : ""}`,
    "",
    ...table(rows),
    "",
    ok ? "Every shard answered." : `Failed: ${failed.join(", ")}.`,
  ];
}
