import { ShardloopError } from "../../base/errors.ts";
import { clusterUid, type Member, readPinnedUid, readPins } from "../../engine/index.ts";
import type { Cluster } from "../../kube/cluster.ts";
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

/** The flags say how to reach a removed cluster, and may lead to any other. */
export async function requireRemovedCluster(
  whole: Operator,
  { name, store }: Pick<Member, "name" | "store">,
  cluster: Cluster,
): Promise<void> {
  const [pinned, uid] = await Promise.all([readPinnedUid(store), clusterUid(cluster)]);
  if (pinned === undefined || pinned === uid) return;
  const other = (await readPins(whole.store)).findLast((pin) => pin.uid === uid)?.name ?? "another cluster";
  throw new ShardloopError(
    "WRONG_CLUSTER",
    `${cluster.server} is ${other}, not ${name}, by the uid of kube-system. Give the --context or --kubeconfig of ${name}. ` +
      "If that cluster was rebuilt, print the manifest with explain and apply it yourself.",
  );
}
