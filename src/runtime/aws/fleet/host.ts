import { UsageError } from "../../../base/errors.ts";
import { type ClusterEntry, Fleet, type FleetEngineParts } from "../../../engine/index.ts";
import type { Cluster } from "../../../kube/cluster.ts";
import type { SocketLimits } from "../../../kube/connection.ts";
import type { Deployment, Host } from "../host/host.ts";

export interface FleetDeployment extends Deployment {
  connect(entry?: ClusterEntry, sockets?: SocketLimits): Promise<Cluster>;
}

/** For each cluster, in a function that works on them all. See MAX_STACK_CLUSTERS. */
export const FEW_SOCKETS: SocketLimits = { pooled: 6, unsharedWatches: 0 };

/** For each cluster, in a function that works on those of one batch. */
export const BATCH_SOCKETS: SocketLimits = { pooled: 32, unsharedWatches: 0 };

/** The host's engine is the installation's: it has the whole store, and its `cluster` leads nowhere. */
export function fleetOf(
  { engine: { cluster: _none, ...shared } }: Pick<Host, "engine">,
  { connect }: Pick<FleetDeployment, "connect">,
  sockets: SocketLimits,
  own: Partial<FleetEngineParts> = {},
): Fleet {
  return new Fleet({ ...shared, connect: (entry) => connect(entry, sockets), ...own });
}

export function unknownCluster(name: string): UsageError {
  return new UsageError(
    "UNKNOWN_NAME",
    `The deployed fleet has no cluster named ${JSON.stringify(name)}. Run "shardloop status --aws" for its clusters, or deploy a config that lists it.`,
  );
}
