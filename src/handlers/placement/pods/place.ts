import { mergePatchBetween } from "../../../api/index.ts";
import { contradictionOf, digestOf, withoutOurs } from "../change.ts";
import { ContradictionError, mergePlacements } from "../merge.ts";
import type { Problem } from "../problem.ts";
import { readRecord } from "../record.ts";
import type { Rule } from "../rules.ts";
import { differingFields, isEmpty, type Toleration, tolerationId } from "../scheduling.ts";
import { type PodSpec, podSpecOf, type Workload } from "../workload.ts";
import { MARK_ANNOTATION, type Mark, PLACED_LABEL } from "./mark.ts";

const TOLERATED_BY_DEFAULT = ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

/**
 * Before any webhook, the API server adds a toleration for each of two taints that the Pod does not tolerate.
 * It would not have, had the rule's been in the template, and it would win over the rule's by coming first.
 */
function withoutDefaults(spec: PodSpec, added: readonly Toleration[], workload: Workload): PodSpec {
  const wanted = new Set([...(podSpecOf(workload).tolerations ?? []), ...added].map(tolerationId));
  const givesWay = (entry: Toleration): boolean =>
    TOLERATED_BY_DEFAULT.includes(entry.key ?? "") &&
    entry.effect === "NoExecute" &&
    !wanted.has(tolerationId(entry)) &&
    added.some(({ key, effect }) => (!key || key === entry.key) && (!effect || effect === entry.effect));
  return spec.tolerations?.some(givesWay)
    ? { ...spec, tolerations: spec.tolerations.filter((entry) => !givesWay(entry)) }
    : spec;
}

/**
 * A pod spec of the workload with the rules applied, or undefined if it meets them by itself. What an earlier
 * patch left in the template goes first, so that an edited rule does not contradict its old self.
 */
export function placedSpec(
  spec: PodSpec,
  workload: Workload,
  rules: readonly Rule[],
): { spec?: PodSpec; problem?: Problem } {
  try {
    const bare = withoutOurs(workload, readRecord(workload.metadata).record, spec);
    const { spec: merged, added } = mergePlacements(bare, rules);
    if (isEmpty(added) && differingFields(spec, bare).length === 0) return {};
    return { spec: withoutDefaults(merged, added.tolerations ?? [], workload) };
  } catch (error) {
    if (!(error instanceof ContradictionError)) throw error;
    return { problem: contradictionOf(rules, error) };
  }
}

/** The merge patch for a new Pod. `rules` are those that select its workload. */
export function placePod(
  spec: PodSpec,
  workload: Workload,
  rules: readonly Rule[],
  halted: readonly string[],
): { patch?: Record<string, unknown>; problem?: Problem } {
  const applied = rules.filter(({ name }) => !halted.includes(name));
  if (applied.length === 0) return {};
  const { spec: placed, problem } = placedSpec(spec, workload, applied);
  if (placed === undefined) return { problem };
  const { kind, metadata } = workload;
  const mark: Mark = {
    kind,
    name: metadata.name,
    rules: applied.map(({ name }) => name),
    digest: digestOf(rules),
  };
  return {
    patch: {
      metadata: {
        labels: { [PLACED_LABEL]: metadata.uid },
        annotations: { [MARK_ANNOTATION]: JSON.stringify(mark) },
      },
      ...(differingFields(spec, placed).length > 0 && { spec: mergePatchBetween(spec, placed) }),
    },
  };
}
