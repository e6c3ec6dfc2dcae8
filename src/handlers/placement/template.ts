import type { Context } from "../../api/index.ts";
import { type Decision, type DecisionContext, decide, type State } from "./decide.ts";
import type { Options, Rule } from "./rules.ts";
import { rolloutsWithoutSlot } from "./under-way.ts";
import type { Workload } from "./workload.ts";

const SECOND_LOOK = "slots";

/** The store may have lost slots, so before a template is changed the cluster is asked what is rolling. */
export async function decideAmongOthers(
  workload: Workload,
  rules: readonly Rule[],
  context: Context<Options, State> & DecisionContext,
): Promise<Decision> {
  const { slots, options, dryRun, parts } = context;
  const decision = decide(workload, rules, context);
  const mustWait = decision.slot !== undefined && slots.others.length >= options.maxConcurrentRollouts;
  // A plan would list every workload again for each one that it changes.
  if (!decision.starts || dryRun) return decision;
  // The nodes are checked when its turn comes.
  if (mustWait) return slots.own === undefined ? { ...decision, inDoubt: undefined } : decision;
  const heeding = decide(workload, rules, { ...context, withoutSlot: await rolloutsWithoutSlot(context) });
  if (heeding.starts || parts?.includes(SECOND_LOOK)) return { ...heeding, requeueParts: parts };
  // The other may have taken its slot since the slots were read. If so, the engine wakes this one in its turn.
  return { ...heeding, requeueAfter: 0, requeueParts: [SECOND_LOOK] };
}
