import type { Member } from "../../engine/index.ts";
import type { Operator } from "../operator.ts";
import { type DeletedObject, listDeleted } from "../restore/restore.ts";
import { type ClusterError, type EachOptions, forEachCluster } from "./each.ts";
import { operatorFor } from "./members.ts";

export interface FleetDeleted {
  /** Newest first. */
  readonly deleted: readonly (DeletedObject & { readonly cluster: string })[];
  /** The clusters whose records could not be read. */
  readonly failed: readonly (ClusterError & { readonly name: string })[];
}

/** Removed clusters are included. */
export async function listDeletedInFleet(
  whole: Operator,
  members: readonly Member[],
  { namespace, ...options }: EachOptions & { readonly namespace?: string } = {},
): Promise<FleetDeleted> {
  const outcomes = await forEachCluster(members, options, (member) =>
    listDeleted(operatorFor(whole, member), namespace),
  );
  return {
    deleted: outcomes
      .flatMap(({ member, value = [] }) => value.map((one) => ({ cluster: member.name, ...one })))
      .sort((a, b) => b.at - a.at),
    failed: outcomes.flatMap(({ member: { name }, error, code }) =>
      error === undefined ? [] : { name, error, code },
    ),
  };
}
