import { describeObject, objectId } from "../../../../events/request.ts";
import { formatDuration } from "../../../base/duration.ts";
import { stringifyJson } from "../../../base/json.ts";
import type { FieldChange } from "../../../ops/plan/field-changes.ts";
import type { PlannedChange, PlannedGauges, PlannedNote, PlanReport } from "../../../ops/plan/report.ts";
import { bold, count, cyan, dim, green, indent, red, section, type Text, yellow } from "../output.ts";
import { table } from "../table.ts";

const MAX_VALUE_LENGTH = 160;
const MAX_MUTATIONS = 20;

const VERB_MARKS = {
  create: green("+"),
  patch: yellow("~"),
  apply: yellow("~"),
  delete: red("-"),
  effect: yellow("*"),
};
const FIELD_MARKS = { add: green("+"), replace: yellow("~"), remove: red("-") };
const NOTE_MARKS = {
  keep: dim("="),
  wait: cyan("="),
  info: dim("i"),
  warning: yellow("!"),
  failure: red("x"),
  refusal: red("!"),
  mutation: yellow("~"),
};
const NOT_WRITTEN = {
  observe: "observe mode: not written",
  pause: "paused: not written",
  blocked: "blocked: see the warning",
};

function valueText(value: unknown): string {
  const json = stringifyJson(value);
  return json.length > MAX_VALUE_LENGTH ? `${json.slice(0, MAX_VALUE_LENGTH)}...` : json;
}

function fieldLine({ path, change, before, after }: FieldChange): Text {
  const values = [before, after].filter((value) => value !== undefined).map(valueText);
  return [FIELD_MARKS[change], ` ${path}: `, values.length === 0 ? dim("(hidden)") : values.join(" -> ")];
}

function source({ handler, for: owner, object }: PlannedChange | PlannedNote): Text {
  const forOther = owner !== undefined && object !== undefined && objectId(owner) !== objectId(object);
  return dim(forOther ? `  (${handler}, for ${describeObject(owner)})` : `  (${handler})`);
}

function changeLines(change: PlannedChange, now: number): Text[] {
  const { verb, deletes, object, subresource, reason, at, heldBy, needsSlot, fields } = change;
  const what = verb === "effect" ? `run ${deletes ? "a deleting" : "an"} effect for` : verb;
  const target = `${what} ${subresource ? `the ${subresource} of ` : ""}${describeObject(object)}`;
  const when = at === undefined ? "" : ` in ${formatDuration(at - now)}`;
  const held = heldBy === undefined ? "" : cyan(`  [${NOT_WRITTEN[heldBy]}]`);
  return [
    [
      VERB_MARKS[verb],
      " ",
      bold(target),
      when,
      needsSlot && !change.done ? ", once it has a slot" : "",
      source(change),
      held,
      change.done ? green("  [done]") : "",
    ],
    ...indent([reason, ...fields.map(fieldLine)], 4),
  ];
}

function noteLines(note: PlannedNote): Text[] {
  const { type, object, reason } = note;
  if (object === undefined) return [[NOTE_MARKS[type], " ", reason, source(note)]];
  return [[NOTE_MARKS[type], " ", describeObject(object), source(note)], ...indent([reason], 4)];
}

/** A hook may patch every Pod of a cluster, so past a screenful those that it patches alike share an entry. */
function mutationLines(notes: readonly PlannedNote[]): Text[] {
  if (notes.length <= MAX_MUTATIONS) return notes.flatMap(noteLines);
  const groups = new Map<string, { first: PlannedNote; size: number }>();
  for (const note of notes) {
    const key = JSON.stringify([note.handler, note.object?.group, note.object?.kind, note.reason]);
    const { first = note, size = 0 } = groups.get(key) ?? {};
    groups.set(key, { first, size: size + 1 });
  }
  const shown = [...groups.values()].sort((a, b) => b.size - a.size).slice(0, MAX_MUTATIONS);
  const others = notes.length - shown.reduce((sum, { size }) => sum + size, 0);
  return [
    ...shown.flatMap(({ first, size }) => [
      ...noteLines(first),
      ...(size > 1 ? indent([dim(`and the same for ${size - 1} more`)], 4) : []),
    ]),
    dim(`${others > 0 ? `and ${others} more. ` : ""}-o json lists each one`),
  ];
}

function gaugeLines({ handler, for: object, values }: PlannedGauges): Text[] {
  const rows = Object.entries(values).map(([name, value]) => [name, String(value)]);
  return [[object ? describeObject(object) : "", dim(`  (${handler})`)], ...indent(table(rows), 4)];
}

/** What matters most comes last, where it is still on the screen. */
export function planLines({ changes, notes, gauges }: PlanReport, now: number): Text[] {
  const noted = (wanted: PlannedNote["type"]): Text[] =>
    notes.filter(({ type }) => type === wanted).flatMap(noteLines);
  const changing = (later: boolean): Text[] =>
    changes.filter(({ at }) => (at !== undefined) === later).flatMap((change) => changeLines(change, now));
  return [
    ...section("Kept", noted("keep")),
    ...section("Kept for now", noted("wait")),
    ...section("Notes", noted("info")),
    ...section("Figures", gauges.flatMap(gaugeLines)),
    ...section("Changes now", changing(false)),
    ...section("Changes after a wait", changing(true)),
    ...section("Patched at admission", mutationLines(notes.filter(({ type }) => type === "mutation"))),
    ...section("Refused at admission", noted("refusal")),
    ...section("Warnings", noted("warning")),
    ...section("Failures", noted("failure")),
  ];
}

export function summaryLine({ summary }: Pick<PlanReport, "summary">): Text {
  const { objects, now, later, kept, warnings, failures, refusals = 0, mutations = 0 } = summary;
  const changes = now + later === 0 ? "no changes" : `${count(now, "change")} now, ${later} after a wait`;
  return [
    bold("Plan: "),
    `${changes}, ${kept} kept`,
    mutations > 0 ? `, ${mutations} patched at admission` : "",
    refusals > 0 ? [", ", red(`${refusals} refused at admission`)] : "",
    warnings > 0 ? [", ", yellow(count(warnings, "warning"))] : "",
    failures > 0 ? [", ", red(count(failures, "failure"))] : "",
    `. Checked ${count(objects, "object")}.`,
  ];
}
