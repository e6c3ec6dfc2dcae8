import { createHash } from "node:crypto";
import { refusalOf } from "./conflicts.ts";
import { findContradiction } from "./contradiction.ts";
import { ContradictionError, mergePlacements } from "./merge.ts";
import { declaredFields, stillOurs } from "./ownership.ts";
import type { Problem } from "./problem.ts";
import { type PlacementRecord, RECORD_VERSION } from "./record.ts";
import { describeRules, type Rule } from "./rules.ts";
import { differingFields, type Field, fieldsOf, isEmpty, type Placement } from "./scheduling.ts";
import { takeBack } from "./take-back.ts";
import { type PodSpec, podSpecOf, type Workload } from "./workload.ts";

/** What a workload should be. With no `fields`, its template stays as it is. */
export interface Change {
  readonly spec: PodSpec;
  readonly fields: readonly Field[];
  readonly record: PlacementRecord;
}

export function digestOf(rules: readonly Rule[]): string {
  const parts = rules.map(({ name, tolerations, nodeSelector, nodeAffinity }) => [
    name,
    tolerations,
    nodeSelector,
    nodeAffinity,
  ]);
  return createHash("sha256").update(JSON.stringify(parts)).digest("hex").slice(0, 16);
}

/** Whether the spec has all of the placements, and some node could match it. */
export function satisfies(spec: PodSpec, placements: readonly Placement[]): boolean {
  if (findContradiction(fieldsOf(spec)) !== undefined) return false;
  try {
    return isEmpty(mergePlacements(spec, placements).added);
  } catch (error) {
    if (error instanceof ContradictionError) return false;
    throw error;
  }
}

/**
 * Whether another writer's edit has turned our additions into a trap: the pods are still sent to the
 * pool but no longer tolerate it, or no node can match any more.
 */
export function strandsPods(workload: Workload, { added }: PlacementRecord): boolean {
  const live = podSpecOf(workload);
  const changed = differingFields(live, takeBack(live, added));
  if (!changed.includes("required") && !changed.includes("nodeSelector")) return false;
  return !satisfies(live, [{ tolerations: added.tolerations }]);
}

/** A pod spec of the workload, without what the record says that we added to its template. */
export function withoutOurs(
  workload: Workload,
  record: PlacementRecord | undefined,
  spec: PodSpec = podSpecOf(workload),
): PodSpec {
  return takeBack(spec, stillOurs(workload, record?.added));
}

export function contradictionOf(rules: readonly Rule[], error: ContradictionError): Problem {
  return {
    reason: "PlacementContradiction",
    message: `${describeRules(rules.map(({ name }) => name))} not applied: ${error.message}. Change a rule or the workload`,
  };
}

/** Takes back the record's additions and adds the rules' in one step, so that an edit is one rollout. */
export function changeFor(
  workload: Workload,
  rules: readonly Rule[],
  record: PlacementRecord | undefined,
): Change | Problem {
  const live = podSpecOf(workload);
  const digest = digestOf(rules);
  // An edit by the owner that leaves the rules met is no reason to rearrange anything.
  if (record?.digest === digest && satisfies(live, rules)) return { spec: live, fields: [], record };

  const names = rules.map(({ name }) => name);
  try {
    const { spec, added } = mergePlacements(withoutOurs(workload, record), rules);
    const fields = differingFields(live, spec);
    // Where a placement already stands, a correction does no new harm.
    const contested = declaredFields(workload, record?.added).filter(
      ({ field, overlaid }) => !overlaid && fields.includes(field),
    );
    const refusal = refusalOf(names, contested);
    if (refusal !== undefined) return refusal;
    return {
      spec: fields.length > 0 ? spec : live,
      fields,
      record: { version: RECORD_VERSION, rules: names, digest, added },
    };
  } catch (error) {
    if (!(error instanceof ContradictionError)) throw error;
    return contradictionOf(rules, error);
  }
}
