import { type Context, keep, type Note, Pod, wait, warn } from "../../../api/index.ts";
import { changeFor } from "../change.ts";
import type { Decision, HandOver, State } from "../decide.ts";
import { type Problem, report } from "../problem.ts";
import { readRecord } from "../record.ts";
import { describeRestart } from "../rollout.ts";
import { describeRules, type Options, type Rule } from "../rules.ts";
import { lookAgain } from "../slots.ts";
import { decideAmongOthers } from "../template.ts";
import { controllerOf, type PodSpec, podSpecOf, type Workload } from "../workload.ts";
import { countPods } from "./count.ts";
import { whyNotPlaced } from "./dry-run.ts";
import { decideHalt, type HaltDecision, withHalt } from "./halt.ts";
import { describeHalt, haltedRules, maxAgeOfHalts } from "./halted-rules.ts";
import { PLACED_LABEL } from "./mark.ts";
import { isDaemonSet, targetOf } from "./owners.ts";
import { placedSpec } from "./place.ts";
import { HALTS } from "./watches.ts";

type PlacementContext = Context<Options, State>;

const MAX_NAMED_HALTS = 3;
const NO_WRITES = { digest: "", writes: 0, lastWriteAt: 0 };

function namesOf(rules: readonly Rule[]): string {
  return describeRules(rules.map(({ name }) => name));
}

function pods(count: number): string {
  return count === 1 ? "1 pod" : `${count} pods`;
}

/** Why admission will place none of the workload's pods. */
function skipOf(workload: Workload, rules: readonly Rule[], context: PlacementContext): Problem | undefined {
  const { namespace = "" } = workload.metadata;
  const skipped = (cause: string): Problem => ({
    reason: "PlacementSkipped",
    message: `${namesOf(rules)} not applied to new pods: ${cause}. Run the manifest through \`shardloop place\`, or leave it out of the rule`,
  });
  if (isDaemonSet(workload)) return skipped("a DaemonSet's pods are already bound to their nodes");
  if (!context.mayAdmitIn(namespace)) return skipped(`the namespace ${namespace} is exempt from admission`);
  return podSpecOf(workload).nodeName ? skipped("its template has a nodeName") : undefined;
}

function haltNotes(workload: Workload, { halt, waiting, outdated }: HaltDecision): Note[] {
  const notes: Note[] = [];
  if (halt !== undefined) {
    const message =
      `its placed pods stayed unschedulable past rolloutTimeout, which halts ${describeRules(halt.rules)} for all new pods. ` +
      "Make room for them on the pool, or edit or remove the rule and delete those that are still Pending";
    notes.push(report(workload, { reason: "PlacementStuck", message }));
  } else if (waiting > 0) notes.push(wait(workload, "a placed pod is waiting for a node"));
  if (outdated > 0) {
    const message = `${pods(outdated)} placed by earlier rules cannot be scheduled. A Pod's placement never changes, so delete what is Pending`;
    notes.push(warn(workload, message));
  }
  return notes;
}

/** What `plan` says of the pods. A worker would list every pod for it, and nothing would keep it current. */
async function preview(
  workload: Workload,
  rules: readonly Rule[],
  placed: PodSpec | undefined,
  context: PlacementContext,
): Promise<Decision> {
  const { all, notPlaced } = await countPods(workload, rules, context.cluster);
  const count = `${notPlaced} of ${pods(all)} not yet placed by ${namesOf(rules)}`;
  const counted =
    notPlaced > 0
      ? wait(workload, `${count}. Running pods stay until something replaces them`)
      : keep(workload, `no pod is left to be placed by ${namesOf(rules)}`);
  return {
    notes: [counted],
    gauges: notPlaced > 0 ? { pods_not_placed: notPlaced } : undefined,
    inDoubt: notPlaced > 0 || all === 0 ? placed : undefined,
  };
}

/** An earlier patch of the template goes only once admission is seen to do its work. */
async function handOverOf(
  workload: Workload,
  rules: readonly Rule[],
  isHalted: boolean,
  { cluster }: PlacementContext,
): Promise<{ handOver: HandOver; waiting?: Note }> {
  const change = changeFor(workload, [], readRecord(workload.metadata).record);
  if (!("spec" in change) || change.fields.length === 0) return { handOver: "wait" };
  const why = isHalted ? "the rule is halted" : await whyNotPlaced(workload, change.spec, rules, cluster);
  if (why === undefined) return { handOver: "go" };
  const reason = `the patch of its template will be taken back, which ${describeRestart(workload)}, when a dry-run Pod comes back placed. So far ${why}`;
  return { handOver: "wait", waiting: wait(workload, reason) };
}

/** With `at: admission`: halts rules whose pods are stuck, and takes back what `at: template` added. */
export async function reconcileAtAdmission(
  workload: Workload,
  rules: readonly Rule[],
  context: PlacementContext,
): Promise<Decision> {
  const { cluster, options, state, now, dryRun } = context;
  const { namespace, uid, deletionTimestamp } = workload.metadata;
  const target = targetOf(workload);
  if (target !== undefined && !isDaemonSet(workload))
    return {
      notes: [keep(workload, `it is Flagger's primary, so its pods are placed as those of ${target} are`)],
    };
  if (deletionTimestamp || controllerOf(workload.metadata))
    return decideAmongOthers(workload, rules, context);

  const { spec: placed, problem: contradiction } = placedSpec(podSpecOf(workload), workload, rules);
  const problem = rules.length > 0 ? (skipOf(workload, rules, context) ?? contradiction) : undefined;
  if (rules.length === 0 || problem !== undefined) {
    const template = await decideAmongOthers(workload, [], { ...context, handOver: problem && "wait" });
    return withHalt(workload, undefined, {
      ...template,
      notes: [...(problem ? [report(workload, problem)] : []), ...(template.notes ?? [])],
    });
  }

  const marked = await cluster.list(Pod, { namespace, labelSelector: `${PLACED_LABEL}=${uid}` });
  const inputs = { workload, rules, pods: marked, stored: state?.halt, now, timeout: options.rolloutTimeout };
  const stuck = decideHalt(inputs);
  const { halt, dueAt } = stuck;
  const self = `${workload.kind} ${namespace}/${workload.metadata.name}`;
  const elsewhere = (await haltedRules(context, rules))
    .filter(({ by }) => by !== self)
    .slice(0, MAX_NAMED_HALTS);
  const isHalted = halt !== undefined || elsewhere.length > 0;
  const { handOver, waiting } = await handOverOf(workload, rules, isHalted, context);
  const template = await decideAmongOthers(workload, [], { ...context, handOver });
  const shown = dryRun ? await preview(workload, rules, placed, context) : {};
  const waits = [
    template.requeueAfter,
    dueAt && dueAt - now,
    waiting || elsewhere.length > 0 ? lookAgain(options).requeueAfter : undefined,
    // The list of halts may have been older than the change.
    context.parts?.includes(HALTS) ? maxAgeOfHalts(options) : undefined,
  ].filter((ms) => ms !== undefined);
  return withHalt(workload, halt, {
    ...template,
    notes: [
      ...haltNotes(workload, stuck),
      ...elsewhere.map((one) => warn(workload, describeHalt(one))),
      ...(waiting ? [waiting] : []),
      ...(template.notes ?? []),
      ...(shown.notes ?? []),
    ],
    state: halt ? { ...NO_WRITES, ...template.state, halt } : template.state,
    gauges: shown.gauges,
    requeueAfter: waits.length > 0 ? Math.min(...waits) : undefined,
    inDoubt: halt || template.inDoubt ? placed : shown.inDoubt,
  });
}
