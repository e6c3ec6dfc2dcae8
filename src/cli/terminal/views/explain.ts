import { stringify } from "yaml";
import { describeObject, objectId } from "../../../../events/request.ts";
import { formatDuration } from "../../../base/duration.ts";
import { relativeTime } from "../../../base/relative-time.ts";
import type { Summary, SummaryLine } from "../../../engine/index.ts";
import { traitsOf, verbOf } from "../../../engine/index.ts";
import type { Account, Explanation } from "../../../ops/explain/explain.ts";
import { bold, dim, green, indent, red, section, type Text, yellow } from "../output.ts";
import { table } from "../table.ts";
import { hookAccountLines } from "./admission.ts";

const MAX_DECISIONS = 5;
function summaryLine(line: SummaryLine, now: number): Text {
  const { object, reason, done, at } = line;
  const verb = verbOf(line, "due to");
  return [
    done ? green(verb) : verb,
    ` ${describeObject(object)}`,
    at === undefined ? "" : ` ${relativeTime(at, now)}`,
    `: ${reason}`,
  ];
}

function summaryLines(
  { at, outcome, causes, durationMs, shard, message, entries, usedEvidence }: Summary,
  now: number,
): Text[] {
  const style = traitsOf(outcome).failed ? red : bold;
  const facts = `${relativeTime(at, now)}, cause: ${causes.join(", ")}, took ${formatDuration(durationMs)}, in ${shard}${usedEvidence ? ", from evidence" : ""}`;
  const details = [
    ...(message === undefined ? [] : [message]),
    ...entries.map((entry) => summaryLine(entry, now)),
  ];
  return [[style(outcome), "  ", dim(facts)], ...indent(details, 4)];
}

function deletionLines(
  deleted: Account["deleted"][number],
  now: number,
  cluster: string | undefined,
): Text[] {
  const { object, at, reason, confirmed, redacted, manifest } = deleted;
  const { managedFields: _, ...metadata } = manifest.metadata;
  const yaml = stringify({ ...manifest, metadata }, { lineWidth: 0 });
  const caveat = (confirmed ? "" : ", not confirmed") + (redacted ? ", saved without its data" : "");
  return [
    [bold(describeObject(object)), `  ${relativeTime(at, now)}${caveat}: ${reason}`],
    ...indent(
      [
        `To bring it back: shardloop restore ${describeObject(object)}${cluster ? ` --cluster ${cluster}` : ""}`,
        ...yaml
          .trimEnd()
          .split("\n")
          .map((line) => dim(line)),
      ],
      4,
    ),
  ];
}

function findingLines({ findings, last }: Account): Text[] {
  if (findings.length > 0) return findings.map(({ message }) => [yellow("! "), message]);
  const reasons = last?.entries.some(({ done }) => !done) ? ", for the reasons under its last reconcile" : "";
  return [
    green(
      last === undefined
        ? "Its first reconcile is under way."
        : `Nothing holds it up. The handler wants no further change${reasons}.`,
    ),
  ];
}

function accountLines(
  account: Account,
  { object: asked, at: now }: Explanation,
  cluster: string | undefined,
): Text[] {
  const { handler, mode, object, shard, last, lastError, next, history, deleted } = account;
  const isOwn = objectId(object) === objectId(asked);
  const earlier = history.filter(({ at }) => at !== last?.at);
  const gauges = Object.entries(last?.gauges ?? {}).map(([name, value]) => `${name}=${value}`);
  const rows: Text[][] = [
    ["Shard", `${shard.name ?? "none"}: ${shard.why}`],
    ["Mode", mode],
  ];
  if (lastError) rows.push(["Last error", `${relativeTime(lastError.at, now)}: ${lastError.message}`]);
  if (next)
    rows.push([
      "Next",
      next.reason === "running" ? "under way" : `${relativeTime(next.at, now)} (${next.reason})`,
    ]);
  if (gauges.length > 0) rows.push(["Figures", gauges.join(" ")]);
  const unrecorded = account.omitsResyncs
    ? [dim("Later resyncs that found nothing to change are not recorded.")]
    : [];
  const hidden = earlier.length - MAX_DECISIONS;
  return [
    bold(isOwn ? handler : `${handler}, for ${describeObject(object)}`),
    ...indent([
      ...findingLines(account),
      "",
      ...table(rows),
      "",
      ...section("Last reconcile", last === undefined ? [] : [...summaryLines(last, now), ...unrecorded]),
      ...section("Earlier decisions", [
        ...earlier.slice(0, MAX_DECISIONS).flatMap((summary) => summaryLines(summary, now)),
        ...(hidden > 0 ? [dim(`and ${hidden} more, which -o json shows`)] : []),
      ]),
      ...section(
        "Deleted for it",
        deleted.flatMap((one) => deletionLines(one, now, cluster)),
      ),
    ]),
  ];
}

function hasNothingToTell({ object, findings, deleted }: Account, { object: asked }: Explanation): boolean {
  const isLeftOut = findings.some(({ code }) => code === "not-concerned");
  return isLeftOut && deleted.length === 0 && objectId(object) === objectId(asked);
}

/** `cluster` is given in a fleet. */
export function explanationLines(explanation: Explanation, cluster?: string): Text[] {
  const { object, exists, clusterError, accounts, hooks = [], notHere = [], at } = explanation;
  const lines: Text[] = [[bold(describeObject(object)), exists === false ? "  (not in the cluster)" : ""]];
  if (clusterError !== undefined) lines.push(yellow(`This comes from the store alone. ${clusterError}`));
  lines.push(...notHere.map(({ message }) => [yellow("! "), message]));
  if (accounts.length + hooks.length === 0) {
    if (notHere.length > 0) return lines;
    return [
      ...lines,
      "No handler reconciles this kind, and none has a decision about this object or reconciles its owner.",
    ];
  }
  const idle = accounts.filter((account) => hasNothingToTell(account, explanation));
  const folded = idle.length < accounts.length ? idle : [];
  const blocks = accounts.flatMap((one) =>
    folded.includes(one) ? [] : accountLines(one, explanation, cluster),
  );
  blocks.push(...hooks.flatMap((hook) => hookAccountLines(hook, at)));
  if (folded.length === 0) return [...lines, "", ...blocks.slice(0, -1)];
  const names = folded.map(({ handler }) => handler).join(", ");
  return [...lines, "", ...blocks, dim(`Left out by the concerns function of: ${names}`)];
}
