import {
  allow,
  CronJob,
  DaemonSet,
  Deployment,
  defineHandler,
  Job,
  Node,
  type Permission,
  PersistentVolume,
  PersistentVolumeClaim,
  Pod,
  ReplicaSet,
  StatefulSet,
} from "../../api/index.ts";
import { conflictsOf } from "./conflicts.ts";
import { decide, stateSchema } from "./decide.ts";
import { declaredFields } from "./ownership.ts";
import { HALT_KEY, hasHaltKey, withHalt } from "./pods/halt.ts";
import { podHook } from "./pods/hook.ts";
import { reconcileAtAdmission } from "./pods/reconcile.ts";
import { watchesAtAdmission } from "./pods/watches.ts";
import { RECORD_ANNOTATION, readRecord } from "./record.ts";
import { rolloutOf } from "./rollout.ts";
import { optionsSchema, rulesFor } from "./rules.ts";
import { fieldsOf } from "./scheduling.ts";
import { decideAmongOthers } from "./template.ts";
import { warningsFor } from "./warnings.ts";
import { controllerOf, podSpecOf } from "./workload.ts";
import { WRITES_ANNOTATION } from "./writes.ts";

export { REQUIRED } from "./scheduling.ts";
export { podSpecOf };

const kinds = [Deployment, StatefulSet, DaemonSet, CronJob];

const AT_ADMISSION: readonly Permission[] = [
  allow(ReplicaSet, "get", "list"),
  allow(Job, "get", "list"),
  // For dry runs, and only while some template still has an earlier patch.
  { ...allow(Pod, "create"), optional: true },
];

export default defineHandler({
  name: "placement",
  options: optionsSchema,
  state: stateSchema,
  sideEffects: false,
  for: kinds,
  permissions: ({ at }) => [
    ...kinds.map((kind) => allow(kind, "patch")),
    allow(Node, "list"),
    allow(PersistentVolumeClaim, "list"),
    allow(PersistentVolume, "get"),
    ...(at === "admission" ? AT_ADMISSION : []),
  ],
  admission: ({ at }) => (at === "admission" ? [podHook] : []),
  watches: (options) => (options.at === "admission" ? watchesAtAdmission(options) : []),
  slots: (options) => options.maxConcurrentRollouts,

  concerns: ({ metadata }, { rules }) => rulesFor(rules, metadata).length > 0,
  retains: ({ metadata }) =>
    hasHaltKey(metadata) ||
    [RECORD_ANNOTATION, WRITES_ANNOTATION].some((key) => metadata.annotations?.[key] !== undefined),

  changesIn(workload, { rules }) {
    const { metadata } = workload;
    const rollout = rolloutOf(workload);
    return [
      rulesFor(rules, metadata).map(({ name }) => name),
      metadata.annotations?.[RECORD_ANNOTATION],
      [metadata.labels?.[HALT_KEY], metadata.annotations?.[HALT_KEY]],
      controllerOf(metadata)?.uid,
      fieldsOf(podSpecOf(workload)),
      declaredFields(workload, readRecord(metadata).record?.added),
      rollout && [rollout.done, rollout.pastDeadline === true],
    ];
  },

  async reconcile(workload, context) {
    const rules = rulesFor(context.options.rules, { ...workload.metadata, kind: workload.kind });
    const {
      inDoubt,
      starts: _,
      ...result
    } = context.options.at === "admission"
      ? await reconcileAtAdmission(workload, rules, context)
      : withHalt(workload, undefined, await decideAmongOthers(workload, rules, context));
    const warnings = inDoubt ? await warningsFor(workload, inDoubt, context.cluster) : [];
    return { ...result, notes: [...(result.notes ?? []), ...warnings] };
  },

  diagnose: conflictsOf,

  release(workload, context) {
    // A halted rule delays no release. The limit on rollouts still does.
    const slots = { ...context.slots, others: [] };
    const { inDoubt: _, starts: __, ...result } = decide(workload, [], { ...context, slots });
    return withHalt(workload, undefined, result);
  },
});
