import { fingerprint } from "../../base/fingerprint.ts";
import type { CheckedAction } from "../decide/actions.ts";
import type { CheckedNote, Sequence } from "../decide/sequence.ts";
import { traitsOf } from "../outcomes.ts";
import type { Summary, SummaryLine } from "../records/summary.ts";

export const MAX_LINES = 30;
const MAX_TEXT_LENGTH = 1000;

export function clip(text: string): string {
  return text.length <= MAX_TEXT_LENGTH
    ? text
    : `${text.slice(0, MAX_TEXT_LENGTH - 1).replace(/[\uD800-\uDBFF]$/, "")}…`;
}

export function actionLine({ verb, ref, reason }: CheckedAction): SummaryLine {
  return { type: verb, object: ref, reason: clip(reason) };
}

function noteLine(note: CheckedNote): SummaryLine {
  if (note.type === "later") return { ...actionLine(note.action), at: note.at };
  return {
    type: note.type,
    object: note.ref,
    reason: clip(note.reason),
    ...(note.inStatus && { inStatus: true }),
  };
}

/** The actions that are not among those made, and then the notes. */
export function linesOf(sequence: Sequence | undefined, made: readonly CheckedAction[] = []): SummaryLine[] {
  const { actions = [], blocked, notes = [] } = sequence ?? {};
  const toMake = [...actions.filter((action) => !made.includes(action)), ...(blocked?.actions ?? [])];
  return [...toMake.map(actionLine), ...notes.map(noteLine)];
}

const PAST_TENSE: ReadonlyMap<string, string> = new Map([
  ["delete", "deleted"],
  ["patch", "patched"],
  ["apply", "applied"],
  ["effect", "ran an effect for"],
]);

/** Such as `deleted`, `would delete` or `keep`, to be followed by the line's object. */
export function verbOf({ type, done, at }: SummaryLine, future = "will"): string {
  const past = PAST_TENSE.get(type);
  if (past === undefined) return type;
  return done
    ? past
    : `${at === undefined ? "would" : future} ${type === "effect" ? "run an effect for" : type}`;
}

type Gist = Pick<Summary, "outcome" | "entries" | "message" | "routine">;

/** The handler's word counts only while all goes well. */
function isRoutine({ routine, outcome, entries }: Gist): boolean {
  return (
    routine === true &&
    traitsOf(outcome).routine === true &&
    entries.length < MAX_LINES &&
    entries.every(({ type, at }) => at === undefined && !["delete", "effect", "warning"].includes(type))
  );
}

/** Whether a reconcile deserves a line in the history and the log. */
export function isNews(summary: Gist, previous: Gist | undefined): boolean {
  if (previous !== undefined && isRoutine(previous) && isRoutine(summary)) return false;
  if (summary.entries.some(({ done }) => done)) return true;
  const gist = (of: Gist | undefined): string => {
    const quiet = of === undefined || traitsOf(of.outcome).routine;
    const entries = (of?.entries ?? []).filter(({ done }) => !done);
    return fingerprint([
      quiet || of.outcome,
      of?.message,
      entries.map(({ type, object, reason, inStatus }) => [type, object.name, reason, inStatus === true]),
    ]);
  };
  if (summary.outcome === "gone" && previous === undefined) return false;
  return gist(summary) !== gist(previous);
}
