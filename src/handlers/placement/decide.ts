import { isDeepStrictEqual } from "node:util";
import {
  type Action,
  type Context,
  keep,
  mergePatchBetween,
  type Note,
  patch,
  type Result,
  wait,
  warn,
  z,
} from "../../api/index.ts";
import { type Change, changeFor, describeFields, digestOf, type Obstacle } from "./change.ts";
import { type PlacementRecord, RECORD_ANNOTATION, readRecord } from "./record.ts";
import { advance, noteOf, rolloutOf, type SlotNote } from "./rollout.ts";
import { describeRules, type Options, type Rule } from "./rules.ts";
import { isEmpty } from "./scheduling.ts";
import { controllerOf, type PodSpec, podSpecOf, podSpecPath, type Workload } from "./workload.ts";

/** The placement is put back twice. At the third reversal the other writer wins. */
const MAX_WRITES = 3;
/** A placement that stood this long was in no fight, so the count starts again. */
const TRUCE_MS = 86_400_000;
/** Nothing announces that a rollout has stalled, or that another workload's no longer is. */
const POLL_MS = 30_000;
/** As many names as always fit in a slot's note. */
const MAX_NOTED_RULES = 28;

/** Kept in the store, because whoever reverts the template may drop the annotation with it. */
export const stateSchema = z.object({ digest: z.string(), writes: z.int(), lastWriteAt: z.number() });
export type State = z.output<typeof stateSchema>;

type Situation = Pick<Context<Options, State>, "options" | "state" | "now" | "slots" | "dryRun">;

export interface Decision extends Result<State> {
  /** A pod spec that is about to roll out, or is stuck: worth checking against the nodes. */
  readonly inDoubt?: PodSpec;
}

function report(workload: Workload, { reason, message }: Obstacle): Note {
  return warn(workload, message, { event: { type: "Warning", reason, message } });
}

function annotate(record: PlacementRecord | undefined): object {
  return { metadata: { annotations: { [RECORD_ANNOTATION]: record ? JSON.stringify(record) : null } } };
}

function rewrite(workload: Workload, change: Change, names: string[], keepRecord: boolean): Action {
  const { spec, fields, record } = change;
  const template = podSpecPath(workload.kind).reduceRight<object>(
    (inner, key) => ({ [key]: inner }),
    mergePatchBetween(podSpecOf(workload), spec),
  );
  const placing = record.rules.length > 0;
  const message = placing
    ? `set ${describeFields(fields)} for ${describeRules(record.rules)}`
    : `take back the ${describeFields(fields)} of ${describeRules(names)}`;
  return patch(workload, { ...annotate(keepRecord ? record : undefined), ...template }, message, {
    event: { reason: placing ? "Placed" : "PlacementRemoved", message },
  });
}

/** Keeps the workload's slot for as long as its rollout runs. */
function followRollout(workload: Workload, { slots, now, options }: Situation): Decision {
  const rollout = rolloutOf(workload);
  if (slots.own === undefined || rollout === undefined || rollout.done) return {};
  const note = advance(noteOf(slots.own), rollout, now, options.rolloutTimeout);
  const held = { slot: { note }, requeueAfter: Math.min(POLL_MS, options.rolloutTimeout) };
  const rules = describeRules(note.rules);
  if (!note.stuck) return { ...held, notes: [wait(workload, `rolling out for ${rules}`)] };
  const message =
    `the rollout is stuck with ${rollout.updated} of ${rollout.wanted} pods updated, which halts ${rules}. ` +
    "Find out why its pods are not ready, or edit or remove the rule" +
    (workload.kind === "StatefulSet" ? ". After that, delete any pod that is still Pending" : "");
  const notes = [report(workload, { reason: "PlacementStuck", message })];
  return { ...held, notes, inDoubt: podSpecOf(workload) };
}

/** The template is right. An empty record stays while a slot is held, so that the workload is still tracked. */
function settle(
  workload: Workload,
  { record }: Change,
  stored: PlacementRecord | undefined,
  following: Decision,
): Decision {
  const needed = !isEmpty(record.added) || (stored !== undefined && following.slot !== undefined);
  const wanted = needed ? record : undefined;
  const actions = isDeepStrictEqual(stored, wanted)
    ? []
    : [patch(workload, annotate(wanted), "update the record of what was added, which restarts no pod")];
  const placed =
    record.rules.length > 0 ? [keep(workload, `already meets ${describeRules(record.rules)}`)] : [];
  return { ...following, actions, notes: following.notes ?? placed };
}

function haltedBy({ slots }: Situation, names: readonly string[]): string | undefined {
  for (const holder of slots.others) {
    const { stuck, rules } = noteOf(holder);
    const halted = rules.filter((name) => stuck && names.includes(name));
    const { kind, namespace, name } = holder.object;
    if (halted.length > 0)
      return `${describeRules(halted)} halted: the rollout of ${kind} ${namespace}/${name} is stuck`;
  }
  return undefined;
}

/** What to do about one workload, given the rules that select it. */
export function decide(workload: Workload, rules: readonly Rule[], situation: Situation): Decision {
  const { slots, now } = situation;
  const { record, problem } = readRecord(workload.metadata);
  const involved = rules.length > 0 || record !== undefined || problem !== undefined;
  if (workload.metadata.deletionTimestamp !== undefined) return {};
  const owner = controllerOf(workload.metadata);
  if (owner !== undefined) {
    const reason = `skipped: ${owner.kind} ${owner.name} controls it, so place its pods through that`;
    return { notes: involved ? [keep(workload, reason)] : [] };
  }

  const digest = digestOf(rules);
  const state = situation.state?.digest === digest ? situation.state : undefined;
  const following = { ...followRollout(workload, situation), state };
  const leave = (note: Note): Decision => ({ ...following, notes: [note, ...(following.notes ?? [])] });
  if (problem !== undefined)
    return leave(report(workload, { reason: "PlacementRecordUnreadable", message: problem }));
  const change = changeFor(workload, rules, record);
  if ("reason" in change) return leave(report(workload, change));
  if (change.fields.length === 0) return settle(workload, change, record, following);

  const names = [...new Set([...change.record.rules, ...(record?.rules ?? [])])];
  const own = slots.own && noteOf(slots.own);
  if (own?.stuck && own.digest === digest) {
    // Someone has rolled the stuck workload back. Giving up the slot would send the next one the same way.
    const message = `the rollout got stuck and was undone, which halts ${describeRules(names)}. Edit or remove the rule`;
    return {
      slot: { note: own },
      state,
      requeueAfter: POLL_MS,
      notes: [report(workload, { reason: "PlacementStuck", message })],
    };
  }
  if (state !== undefined && state.writes >= MAX_WRITES) {
    const message =
      `gave up on ${describeRules(names)}: another writer has undone it ${state.writes} times. ` +
      "Run its manifest through `shardloop place`, or stop that writer and rename the rule to try again";
    return leave(report(workload, { reason: "PlacementReverted", message }));
  }
  // A holder goes ahead, or two stuck workloads would each keep the corrected rule from the other.
  const halt = own === undefined ? haltedBy(situation, names) : undefined;
  if (halt !== undefined) return { state, requeueAfter: POLL_MS, notes: [wait(workload, halt)] };

  const rolls = rolloutOf(workload) !== undefined;
  const note: SlotNote = {
    rules: names.slice(0, MAX_NOTED_RULES),
    digest,
    updated: 0,
    since: now,
    stuck: false,
  };
  const earlierWrites = state !== undefined && now - state.lastWriteAt < TRUCE_MS ? state.writes : 0;
  return {
    actions: [rewrite(workload, change, names, rolls || !isEmpty(change.record.added))],
    state: situation.dryRun ? state : { digest, writes: earlierWrites + 1, lastWriteAt: now },
    inDoubt: change.spec,
    ...(rolls && { slot: { note }, requeueAfter: Math.min(POLL_MS, situation.options.rolloutTimeout) }),
  };
}
