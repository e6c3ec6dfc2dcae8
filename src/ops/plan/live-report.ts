import { objectId } from "../../../events/request.ts";
import { fingerprint } from "../../base/fingerprint.ts";
import { stringifyJson } from "../../base/json.ts";
import { type AdmissionPlan, type Observer, type ReviewReport, traitsOf } from "../../engine/index.ts";
import { admissionReport, reviewNotes } from "./admission.ts";
import { joinReports, type PlanReport, reportOf } from "./report.ts";

type DecisionReport = Parameters<NonNullable<Observer["decided"]>>[0];

const NO_DECISION = { actions: [], notes: [], childIds: new Set<string>(), state: undefined, gauges: {} };

function asPlan({ outcome, message, decision = NO_DECISION, made, ...address }: DecisionReport): PlanReport {
  const { handler, object } = address;
  const failed = traitsOf(outcome).failed === true;
  const actions = [...made, ...decision.actions.filter((action) => !made.includes(action))];
  const report = reportOf({
    objects: [
      {
        ...address,
        mode: outcome === "observed" ? "observe" : "apply",
        overlapping: [],
        paused: outcome === "paused",
        decision: { ...decision, actions },
        error: failed ? message : undefined,
      },
    ],
    skipped: [],
  });
  const changes = report.changes.map((change, index) =>
    index < made.length ? { ...change, done: true as const } : change,
  );
  // Why the rest waits: a pause, a slot or the deletion budget.
  const isUntold = message !== undefined && !report.notes.some(({ reason }) => reason === message);
  const notes = isUntold
    ? [...report.notes, { handler, type: "warning" as const, object, reason: message }]
    : report.notes;
  return joinReports([{ ...report, changes, notes }], 1);
}

/** Gathers a running engine's decisions as a plan, without those that only repeat an object's last. */
export class LiveReport {
  readonly #last = new Map<string, string>();
  #news: PlanReport[] = [];
  readonly #objects = new Set<string>();
  #planned = 0;

  add(decided: DecisionReport): void {
    const id = `${decided.handler} ${objectId(decided.object)}`;
    if (decided.outcome === "gone") this.#last.delete(id);
    if (decided.outcome === "gone" || decided.outcome === "moved") return;
    const report = asPlan(decided);
    // A wait that is counted from now ends later each time.
    const changes = report.changes.map((change) => ({ ...change, at: change.at && true }));
    const mark = fingerprint(stringifyJson({ ...report, changes }));
    if (this.#last.get(id) === mark && decided.made.length === 0) return;
    this.#last.set(id, mark);
    this.#news.push(report);
    this.#objects.add(id);
  }

  addReview(review: ReviewReport): void {
    const notes = reviewNotes(review);
    if (notes.length === 0) return;
    this.#news.push({ ...reportOf({ objects: [], skipped: [] }), notes });
    this.#objects.add(`${review.handler} ${objectId(review.object)}`);
  }

  addPlan(plan: AdmissionPlan): void {
    this.#news.push(admissionReport(plan));
    this.#planned += plan.objects;
  }

  /** What has been added since the last call, if anything. */
  take(): PlanReport | undefined {
    if (this.#news.length === 0) return undefined;
    const report = joinReports(this.#news, this.#objects.size + this.#planned);
    this.#planned = 0;
    this.#news = [];
    this.#objects.clear();
    return report;
  }
}
