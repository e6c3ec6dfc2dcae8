import { type Context, type Result, type SlotHolder, wait, z } from "../../api/index.ts";
import { report } from "./problem.ts";
import { rolloutOf } from "./rollout.ts";
import { describeRules, type Options } from "./rules.ts";
import type { Workload } from "./workload.ts";

/** Nothing announces that a rollout has stalled, or that another workload's no longer is. */
const POLL_MS = 30_000;
/** As many names as always fit in a slot's note. */
const MAX_NOTED_RULES = 28;

const slotNote = z.object({
  /** The rules being applied or taken back. */
  rules: z.array(z.string()),
  digest: z.string(),
  /** The most updated pods seen, and since when. */
  updated: z.number(),
  since: z.number(),
  stuck: z.boolean(),
});

/** What a slot tells other workloads, and its holder's next reconcile. */
type SlotNote = z.output<typeof slotNote>;

export interface SlotContext extends Pick<Context<Options>, "options" | "now" | "slots"> {
  /** Other workloads' rollouts that hold no slot. They count as if they did. */
  readonly withoutSlot?: readonly SlotHolder[];
}

export interface SlotDecision extends Pick<Result, "slot" | "requeueAfter" | "notes"> {
  readonly stuck?: boolean;
}

/** A note that cannot be read still stands for a rollout, since the slot was taken. */
function noteOf({ note, since }: SlotHolder): SlotNote {
  return slotNote.safeParse(note).data ?? { rules: [], digest: "", updated: 0, since, stuck: false };
}

function describeRollout({ object: { kind, namespace, name } }: SlotHolder): string {
  return `the rollout of ${kind} ${namespace}/${name}`;
}

export function lookAgain({ rolloutTimeout }: Options): SlotDecision {
  return { requeueAfter: Math.min(POLL_MS, rolloutTimeout) };
}

function holdSlot(note: SlotNote, options: Options): SlotDecision {
  return { ...lookAgain(options), slot: { note } };
}

export function slotNoteFor(names: readonly string[], digest: string, since: number): SlotNote {
  return { rules: names.slice(0, MAX_NOTED_RULES), digest, updated: 0, since, stuck: false };
}

export function startRollout(
  names: readonly string[],
  digest: string,
  { now, options }: SlotContext,
): SlotDecision {
  return holdSlot(slotNoteFor(names, digest, now), options);
}

/** Keeps the workload's slot for as long as its rollout runs. */
export function followRollout(workload: Workload, { slots, now, options }: SlotContext): SlotDecision {
  const rollout = rolloutOf(workload);
  if (slots.own === undefined || rollout === undefined || rollout.done) return {};
  const before = noteOf(slots.own);
  // After the clock steps back, the timeout starts again.
  const note =
    rollout.updated > before.updated
      ? { ...before, updated: rollout.updated, since: now }
      : { ...before, since: Math.min(before.since, now) };
  const stuck = rollout.pastDeadline === true || now - note.since >= options.rolloutTimeout;
  const held = holdSlot({ ...note, stuck }, options);
  const rules = describeRules(note.rules);
  if (!stuck) return { ...held, notes: [wait(workload, `rolling out for ${rules}`)] };
  const message =
    `the rollout is stuck with ${rollout.updated} of ${rollout.wanted} pods updated, which halts ${rules}. ` +
    "Find out why its pods are not ready, or edit or remove the rule" +
    (workload.kind === "StatefulSet" ? ". After that, delete any pod that is still Pending" : "");
  return { ...held, stuck, notes: [report(workload, { reason: "PlacementStuck", message })] };
}

/** What to return in place of a write, if a stuck rollout has halted one of these rules or there is no room. */
export function haltOf(
  workload: Workload,
  names: readonly string[],
  digest: string,
  { slots, options, withoutSlot = [] }: SlotContext,
): SlotDecision | undefined {
  if (slots.own !== undefined) {
    const note = noteOf(slots.own);
    // A holder heeds no other, or two stuck workloads would each keep the corrected rule from the other.
    if (!note.stuck || note.digest !== digest) return undefined;
    // Someone has rolled it back. Giving up the slot would send the next workload the same way.
    const message = `the rollout got stuck and was undone, which halts ${describeRules(names)}. Edit or remove the rule`;
    return { ...holdSlot(note, options), notes: [report(workload, { reason: "PlacementStuck", message })] };
  }
  const others = [...slots.others, ...withoutSlot];
  const waitFor = (reason: string): SlotDecision => ({
    ...lookAgain(options),
    notes: [wait(workload, reason)],
  });
  for (const holder of others) {
    const { stuck, rules } = noteOf(holder);
    const halted = rules.filter((name) => stuck && names.includes(name));
    if (halted.length > 0)
      return waitFor(`${describeRules(halted)} halted: ${describeRollout(holder)} is stuck`);
  }
  // The engine keeps the limit among those that hold a slot.
  const [first] = withoutSlot;
  const isFull = others.length >= options.maxConcurrentRollouts && rolloutOf(workload) !== undefined;
  return first && isFull ? waitFor(`${describeRollout(first)} has not ended`) : undefined;
}
