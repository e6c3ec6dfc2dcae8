import { isDeepStrictEqual } from "node:util";
import {
  type Action,
  type Context,
  keep,
  mergePatchBetween,
  patch,
  type Result,
  z,
} from "../../api/index.ts";
import { type Change, changeFor, digestOf, strandsPods } from "./change.ts";
import { conflictsOf, surrenderOf } from "./conflicts.ts";
import { disown, lastWrites } from "./managed-fields.ts";
import { needlesslyOwned } from "./ownership.ts";
import { haltSchema } from "./pods/halt.ts";
import { type Problem, report } from "./problem.ts";
import { type PlacementRecord, RECORD_ANNOTATION, readRecord } from "./record.ts";
import { describeRestart, rolloutOf } from "./rollout.ts";
import { describeRules, type Options, type Rule } from "./rules.ts";
import { describeFields, fieldsOf, isEmpty } from "./scheduling.ts";
import { followRollout, haltOf, type SlotContext, startRollout } from "./slots.ts";
import { rolloutUnderWay } from "./under-way.ts";
import { controllerOf, type PodSpec, podSpecOf, podSpecPath, type Workload } from "./workload.ts";
import { readWrites, templateDigest, WRITES_ANNOTATION, type Writes } from "./writes.ts";

/** The placement is put back twice. At the third reversal the other writer wins. */
const MAX_WRITES = 3;
/** A placement that stood this long was in no fight, so the count starts again. */
const TRUCE_MS = 86_400_000;

/** Kept in the store as well as on the workload, because whoever reverts the template may drop the annotations. */
export const stateSchema = z.object({
  digest: z.string(),
  writes: z.int(),
  lastWriteAt: z.number(),
  halt: haltSchema.optional(),
});
export type State = z.output<typeof stateSchema>;

/** Admission is to place the workload's pods. Until it is seen to, the template keeps what we added. */
export type HandOver = "wait" | "go";

export interface DecisionContext extends Pick<Context<Options, State>, "state" | "dryRun">, SlotContext {
  readonly handOver?: HandOver;
}

export interface Decision extends Result<State> {
  /** A pod spec that is about to roll out, or is stuck: worth checking against the nodes. */
  readonly inDoubt?: PodSpec;
  /** It changes the template of a workload that is in no rollout of ours, so it must heed the others. */
  readonly starts?: boolean;
}

interface Situation extends DecisionContext {
  readonly workload: Workload;
  readonly record: PlacementRecord | undefined;
  readonly isSelected: boolean;
  readonly isRolling: boolean;
  /** Of the rules that select the workload now. `state` is about these rules, or absent. */
  readonly digest: string;
}

/** Undefined removes an annotation. */
function annotate(values: Record<string, PlacementRecord | Writes | undefined>): object {
  const entries = Object.entries(values).map(([key, value]) => [key, value ? JSON.stringify(value) : null]);
  return { metadata: { annotations: Object.fromEntries(entries) } };
}

function rewrite(
  { workload, handOver }: Situation,
  change: Change,
  names: string[],
  annotations: object,
): Action {
  const { spec, fields, record } = change;
  const template = podSpecPath(workload.kind).reduceRight<object>(
    (inner, key) => ({ [key]: inner }),
    mergePatchBetween(podSpecOf(workload), spec),
  );
  const placing = record.rules.length > 0;
  const why = handOver ? `, which admission now applies. This ${describeRestart(workload)}` : "";
  const message = placing
    ? `set ${describeFields(fields)} for ${describeRules(record.rules)}`
    : `take back the ${describeFields(fields)} of ${describeRules(names)}${why}`;
  return patch(workload, { ...annotations, ...template }, message, {
    event: { reason: placing ? "Placed" : "PlacementRemoved", message },
  });
}

/** Putting a field's old value back does not end our ownership of it, and nor does applying the same value. */
function giveUpFields(workload: Workload, { spec, fields, record }: Change): Action[] {
  const owned = needlesslyOwned(workload, record.added, fields).filter(
    (field) => !isEmpty(fieldsOf(spec)[field]),
  );
  if (owned.length === 0) return [];
  const reason = `give up the ownership of ${describeFields(owned)}, which restarts no pod`;
  return [patch(workload, { metadata: { managedFields: disown(workload, owned) } }, reason)];
}

function leaveAlone(situation: Situation): Decision {
  const { workload, state } = situation;
  const { stuck, ...following } = followRollout(workload, situation);
  return { ...following, state, inDoubt: stuck ? podSpecOf(workload) : undefined };
}

/** The template is right. An empty record stays while a slot is held, so that the rollout's end is seen. */
function settle(situation: Situation, change: Change): Decision {
  const { workload, record: stored, digest, isSelected } = situation;
  const { record } = change;
  const result = leaveAlone(situation);
  const needed = !isEmpty(record.added) || (stored !== undefined && result.slot !== undefined);
  const wanted = needed ? record : undefined;
  const hasStaleWrites =
    workload.metadata.annotations?.[WRITES_ANNOTATION] !== undefined &&
    (readWrites(workload)?.digest !== digest || !(needed || isSelected));
  const annotations = {
    ...(!isDeepStrictEqual(stored, wanted) && { [RECORD_ANNOTATION]: wanted }),
    ...(hasStaleWrites && { [WRITES_ANNOTATION]: undefined }),
  };
  const updates = isEmpty(annotations)
    ? []
    : [patch(workload, annotate(annotations), "update the record of what was added, which restarts no pod")];
  const met = record.rules.length > 0 ? [keep(workload, `already meets ${describeRules(record.rules)}`)] : [];
  return { ...result, actions: [...giveUpFields(workload, change), ...updates], notes: result.notes ?? met };
}

function carryOut(situation: Situation, change: Change): Decision {
  if (change.fields.length === 0) return settle(situation, change);
  if (situation.handOver === "wait") return leaveAlone(situation);
  const { workload, record, digest, state, now, dryRun, isSelected, isRolling } = situation;
  const names = [...new Set([...change.record.rules, ...(record?.rules ?? [])])];
  const halt = haltOf(workload, names, change.record.digest, situation);
  if (halt !== undefined) return { ...halt, state };

  const rolls = rolloutOf(workload) !== undefined;
  const stillCounts =
    state !== undefined && (state.writes >= MAX_WRITES || Math.abs(now - state.lastWriteAt) < TRUCE_MS);
  const count = (stillCounts ? state.writes : 0) + 1;
  const keepsRecord = rolls || !isEmpty(change.record.added);
  const writes = { digest, count, rules: names, template: templateDigest(workload, change.spec) };
  const annotations = annotate({
    [RECORD_ANNOTATION]: keepsRecord ? change.record : undefined,
    [WRITES_ANNOTATION]: keepsRecord || isSelected ? writes : undefined,
  });
  return {
    ...(rolls && startRollout(names, change.record.digest, situation)),
    // With a record, the workload is looked at again, and its fields are given up then.
    actions: [
      rewrite(situation, change, names, annotations),
      ...(keepsRecord ? [] : giveUpFields(workload, change)),
    ],
    state: dryRun ? state : { digest, writes: count, lastWriteAt: now },
    inDoubt: change.spec,
    starts: !isRolling,
  };
}

/** Reports why the rules are not applied. What is left of an earlier placement goes only if it does harm. */
function giveWay(situation: Situation, problem: Problem): Decision {
  const { workload, record, state } = situation;
  const harmful = record !== undefined && strandsPods(workload, record) && (state?.writes ?? 0) <= MAX_WRITES;
  const retreat = harmful || (record && isEmpty(record.added)) ? changeFor(workload, [], record) : undefined;
  const result = retreat && "spec" in retreat ? carryOut(situation, retreat) : leaveAlone(situation);
  return { ...result, notes: [report(workload, problem), ...(result.notes ?? [])] };
}

/** The higher of the store's count and the workload's, for these rules. */
function stateOf(workload: Workload, digest: string, { state, now }: DecisionContext): State | undefined {
  const stored =
    state?.digest === digest ? { digest, writes: state.writes, lastWriteAt: state.lastWriteAt } : undefined;
  const noted = readWrites(workload);
  if (noted?.digest !== digest || noted.count <= (stored?.writes ?? 0)) return stored;
  return { digest, writes: noted.count, lastWriteAt: lastWrites(workload).ours ?? now };
}

function situationOf(
  workload: Workload,
  rules: readonly Rule[],
  record: PlacementRecord | undefined,
  context: DecisionContext,
): Situation {
  const digest = digestOf(rules);
  const underWay = rolloutUnderWay(workload, context);
  // Every workload with a record gets a state, so one without is new to the store, which may have lost its slot.
  const own = context.slots.own ?? (context.state === undefined ? underWay : undefined);
  return {
    ...context,
    workload,
    record,
    digest,
    isSelected: rules.length > 0,
    isRolling: (own ?? underWay) !== undefined,
    slots: { ...context.slots, own },
    state: stateOf(workload, digest, context) ?? (record && { digest, writes: 0, lastWriteAt: 0 }),
  };
}

/** What to do about one workload, given the rules that select it. */
export function decide(workload: Workload, rules: readonly Rule[], context: DecisionContext): Decision {
  if (workload.metadata.deletionTimestamp !== undefined) return {};
  const owner = controllerOf(workload.metadata);
  if (owner !== undefined) {
    const reason = `skipped: ${owner.kind} ${owner.name} controls it, so place its pods through that`;
    return { notes: [keep(workload, reason)] };
  }

  const { record, problem } = readRecord(workload.metadata);
  const situation = situationOf(workload, rules, record, context);
  if (problem !== undefined)
    return giveWay(situation, { reason: "PlacementRecordUnreadable", message: problem });
  const change = changeFor(workload, rules, record);
  if ("reason" in change) return giveWay(situation, change);
  if (change.fields.length === 0 || (situation.state?.writes ?? 0) < MAX_WRITES) {
    const result = carryOut(situation, change);
    const conflicts = (rules.length > 0 ? conflictsOf(workload) : []).map(({ problem, remedy }) =>
      report(workload, { reason: "PlacementWillConflict", message: `${problem}. ${remedy}` }),
    );
    return { ...result, notes: [...conflicts, ...(result.notes ?? [])] };
  }
  const goal = rules.length > 0 ? describeRules(change.record.rules) : "taking the placement back";
  return giveWay(situation, surrenderOf(workload, goal, MAX_WRITES));
}
