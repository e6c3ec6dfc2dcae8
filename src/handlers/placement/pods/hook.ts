import {
  type AdmissionContext,
  type AdmissionHooks,
  admissionHooks,
  isPausedObject,
  type Kind,
  type Mutation,
  Pod,
} from "../../../api/index.ts";
import { covers, type Options, rulesFor } from "../rules.ts";
import { controllerOf } from "../workload.ts";
import { describeHalt, haltedRules } from "./halted-rules.ts";
import { ownersFor, POD_OWNERS, workloadOf } from "./owners.ts";
import { placePod } from "./place.ts";

const OWNER_KINDS = POD_OWNERS.flatMap(({ kind, through }) =>
  [kind, through ?? []].flat().map((one) => one.kind),
);

/** It never refuses a Pod. One that cannot be placed is admitted as it came. */
export async function mutatePod(pod: Pod, context: AdmissionContext<Pod, Options>): Promise<Mutation> {
  const { options, cluster } = context;
  const { namespace } = pod.metadata;
  const owner = controllerOf(pod.metadata);
  const kind = ownersFor(owner)?.kind.kind;
  if (pod.spec?.nodeName || kind === undefined) return {};
  if (!options.rules.some((rule) => covers(rule, { kind, namespace }))) return {};

  const workload = await workloadOf(owner, namespace, cluster);
  // A paused workload could not be given a halt.
  if (workload === undefined || isPausedObject(workload)) return {};
  const rules = rulesFor(options.rules, { ...workload.metadata, kind });
  if (rules.length === 0) return {};
  const halts = await haltedRules(context, rules);
  const halted = halts.map(({ rule }) => rule);
  const { patch, problem } = placePod(pod.spec ?? {}, workload, rules, halted);
  return { patch, warnings: [...halts.slice(0, 1).map(describeHalt), ...(problem ? [problem.message] : [])] };
}

export const podHook: AdmissionHooks<Kind, Options> = admissionHooks<typeof Pod, Options>({
  for: Pod,
  // These only spare the API server a call.
  matchConditions: [
    { name: "has-no-node", expression: "!has(object.spec.nodeName) || object.spec.nodeName == ''" },
    {
      name: "belongs-to-a-workload",
      expression: `has(object.metadata.ownerReferences) && object.metadata.ownerReferences.exists(owner, owner.kind in ${JSON.stringify(OWNER_KINDS)})`,
    },
  ],
  mutate: mutatePod,
});
