// What a fleet's template and functions agree on.

/** In place of ENTRY_MODULES, so that only a fleet's bundles have its code. This `connect` takes a cluster's entry. */
export const FLEET_ENTRY_MODULES = {
  functions: {
    reconcile: "functions/fleet/reconcile",
    resync: "functions/fleet/resync",
    forward: "functions/fleet/forward",
    admission: "functions/fleet/admission",
  },
  connector: "src/runtime/aws/fleet/connect",
} as const;

/** From `resync`: the clusters that are down, behind or unwatched, and one more while discovery fails. */
export const UNHEALTHY_CLUSTERS_METRIC = "UnhealthyClusters";

/** A function has 1,024 file descriptors, and `forward` may need eight for each cluster. */
export const MAX_STACK_CLUSTERS = 100;
