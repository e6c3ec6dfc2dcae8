import type { AdmissionPlan, HookPlan, ReviewReport } from "../../engine/index.ts";
import { joinReports, type PlannedNote, type PlanReport, reportOf } from "./report.ts";

const TYPES: Record<ReviewReport["outcome"], PlannedNote["type"] | undefined> = {
  allowed: undefined,
  patched: "mutation",
  "would-patch": "mutation",
  refused: "refusal",
  "would-refuse": "refusal",
  failed: "failure",
};

export function reviewNotes({
  handler,
  object,
  outcome,
  message = "",
}: Omit<ReviewReport, "durationMs">): PlannedNote[] {
  const type = TYPES[outcome];
  return type === undefined ? [] : [{ handler, type, object, reason: message }];
}

function coverageOf({ hook, operation, checked }: HookPlan): PlannedNote {
  const { handler, name, type, matchConditions } = hook;
  const what = name === handler ? type : `${type} of ${name}`;
  const caveat =
    matchConditions.length > 0
      ? ". Only the API server evaluates its matchConditions, so it may see fewer"
      : "";
  const reason =
    operation === undefined
      ? `${what} was not run: no stored object stands for the requests that it sees`
      : `${what} reviewed ${checked} ${checked === 1 ? "object" : "objects"}, each as a new ${operation}${caveat}`;
  return { handler, type: "info", reason };
}

export function admissionReport({ hooks, skipped, objects }: AdmissionPlan): PlanReport {
  const report = reportOf({ objects: [], skipped: [...skipped] });
  const notes = hooks.flatMap((plan) => [coverageOf(plan), ...plan.reviews.flatMap(reviewNotes)]);
  return joinReports([{ ...report, notes: [...notes, ...report.notes] }], objects);
}
