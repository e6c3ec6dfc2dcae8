import type { ObjectRef } from "../../../events/request.ts";
import type { CheckedAction, ObjectPlan, Plan } from "../../engine/index.ts";
import { type Budget, budgetSetting } from "../../engine/index.ts";
import { type FieldChange, fieldChanges } from "./field-changes.ts";

interface Origin {
  readonly handler: string;
  /** The object whose reconcile this comes from. */
  readonly for?: ObjectRef;
  readonly shard?: string;
}

export interface PlannedChange extends Origin {
  readonly verb: "create" | "patch" | "apply" | "delete" | "effect";
  /** On an effect that is charged to the deletion budget. */
  readonly deletes?: boolean;
  /** For an effect, the object being reconciled. */
  readonly object: ObjectRef;
  readonly subresource?: string;
  readonly reason: string;
  /** Epoch milliseconds. Absent for a change that is due now. */
  readonly at?: number;
  /** What keeps the engine from making it. */
  readonly heldBy?: "observe" | "pause" | "blocked";
  /** In `dev`, on a change that the engine has made. */
  readonly done?: true;
  /** It waits its turn for one of the handler's slots. */
  readonly needsSlot: boolean;
  readonly fields: readonly FieldChange[];
}

export interface PlannedNote extends Origin {
  /** A `refusal` or a `mutation` is what an admission hook makes of the object. */
  readonly type: "keep" | "wait" | "info" | "warning" | "failure" | "refusal" | "mutation";
  readonly object?: ObjectRef;
  readonly reason: string;
}

export interface PlannedGauges extends Origin {
  readonly values: Readonly<Record<string, number>>;
}

/** A plan with no object's body in it, which is what `-o json` prints. */
export interface PlanReport {
  readonly changes: readonly PlannedChange[];
  readonly notes: readonly PlannedNote[];
  readonly gauges: readonly PlannedGauges[];
  readonly summary: Readonly<
    Record<"objects" | "now" | "later" | "kept" | "warnings" | "failures", number>
  > & {
    /** By admission hooks. Absent when there are none. */
    readonly refusals?: number;
    readonly mutations?: number;
  };
}

function originOf({ handler, object, shard }: ObjectPlan): Origin {
  return { handler, for: object, shard };
}

function changeOf(planned: ObjectPlan, action: CheckedAction, at?: number): PlannedChange {
  return {
    ...originOf(planned),
    verb: action.verb === "apply" && action.object === undefined ? "create" : action.verb,
    deletes: action.verb === "effect" ? action.deletes : undefined,
    object: action.ref,
    subresource: action.verb === "patch" ? action.subresource : undefined,
    reason: action.reason,
    at,
    heldBy: planned.mode === "observe" ? "observe" : planned.paused ? "pause" : undefined,
    needsSlot: planned.decision?.slot !== undefined,
    fields: fieldChanges(action),
  };
}

function changesOf(planned: ObjectPlan): PlannedChange[] {
  const { actions = [], blocked, notes = [] } = planned.decision ?? {};
  return [
    ...actions.map((action) => changeOf(planned, action)),
    ...(blocked?.actions ?? []).map((action) => ({
      ...changeOf(planned, action),
      heldBy: "blocked" as const,
    })),
    ...notes.flatMap((note) => (note.type === "later" ? changeOf(planned, note.action, note.at) : [])),
  ];
}

function notesOf(planned: ObjectPlan): PlannedNote[] {
  const { shard, overlapping, decision, error = decision?.failure } = planned;
  const note = (type: PlannedNote["type"], reason: string, object = planned.object): PlannedNote => ({
    ...originOf(planned),
    type,
    object,
    reason,
  });
  const notes = (decision?.notes ?? []).flatMap(({ type, reason, ref }) =>
    type === "later" ? [] : note(type, reason, ref),
  );
  if (decision?.blocked) notes.push(note("warning", decision.blocked.message));
  if (shard === undefined && decision === undefined && error === undefined) {
    notes.push(
      note("warning", "no shard matches it, so it is never reconciled. Relabel it, or add a catch-all shard"),
    );
  }
  if (overlapping.length > 0) {
    notes.push(note("warning", `the shards ${overlapping.join(", ")} all match it, and ${shard} takes it`));
  }
  return error === undefined ? notes : [...notes, note("failure", error)];
}

/** What is left of one budget, and the handlers that spend it. */
export interface BudgetRoom {
  readonly budget: Budget;
  readonly handlers: readonly string[];
  readonly left: number;
}

export function isDeletion({ verb, deletes }: PlannedChange): boolean {
  return verb === "delete" || deletes === true;
}

function budgetWarning(
  changes: readonly PlannedChange[],
  { budget, handlers, left }: BudgetRoom,
): PlannedNote[] {
  const deletions = changes.filter((change) => isDeletion(change) && handlers.includes(change.handler));
  const firstOver = deletions[left];
  if (firstOver === undefined) return [];
  const reason = `The budget has room for ${left} of the ${deletions.length} deletions. The rest wait, unless you raise ${budgetSetting(budget)}.`;
  return [{ handler: firstOver.handler, type: "warning", reason }];
}

export function reportOf({ objects, skipped }: Plan, budgets: readonly BudgetRoom[] = []): PlanReport {
  const changes = objects.flatMap(changesOf);
  const notes = [
    ...objects.flatMap(notesOf),
    ...skipped.map(
      ({ handler, missing, error }): PlannedNote => ({
        handler,
        type: missing ? "warning" : "failure",
        reason: error,
      }),
    ),
    ...budgets.flatMap((room) => budgetWarning(changes, room)),
  ];
  const gauges = objects.flatMap((planned) => {
    const values = planned.decision?.gauges ?? {};
    return Object.keys(values).length === 0 ? [] : [{ ...originOf(planned), values }];
  });
  return summarized({ changes, notes, gauges }, objects.length);
}

/** Several of the reports may be about one object, so the caller counts the objects. */
export function joinReports(reports: readonly PlanReport[], objects: number): PlanReport {
  const parts = {
    changes: reports.flatMap(({ changes }) => changes),
    notes: reports.flatMap(({ notes }) => notes),
    gauges: reports.flatMap(({ gauges }) => gauges),
  };
  return summarized(parts, objects);
}

function summarized({ changes, notes, gauges }: Omit<PlanReport, "summary">, objects: number): PlanReport {
  const now = changes.filter(({ at }) => at === undefined).length;
  const noted = (...types: PlannedNote["type"][]): number =>
    notes.filter(({ type }) => types.includes(type)).length;
  return {
    changes,
    notes,
    gauges,
    summary: {
      objects,
      now,
      later: changes.length - now,
      kept: noted("keep", "wait"),
      warnings: noted("warning"),
      failures: noted("failure"),
      ...(noted("refusal", "mutation") > 0 && { refusals: noted("refusal"), mutations: noted("mutation") }),
    },
  };
}
