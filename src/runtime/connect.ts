import { UsageError } from "../base/errors.ts";
import type { Connector } from "../engine/index.ts";
import type { KubeconfigCluster } from "../kube/auth/kubeconfig.ts";
import type { Setup } from "../ops/runtime.ts";
import { clusterNotFound } from "./cluster-not-found.ts";

export interface KubeconfigFlags {
  readonly kubeconfig?: string;
  readonly context?: string;
}

export function refuseContextInFleet({ context }: KubeconfigFlags, { fleet }: Setup["settings"]): void {
  if (fleet === undefined || context === undefined) return;
  throw new UsageError(
    "CONTEXT_IN_FLEET",
    "--context cannot choose for a fleet, whose clusters each have their own. Leave it out, or use --cluster.",
  );
}

/** How this machine reaches the config's clusters. `--kubeconfig` is for the entries that name no file. */
export function connectorFor(
  flags: KubeconfigFlags,
  { config, settings }: Setup,
): Connector<KubeconfigCluster> {
  refuseContextInFleet(flags, settings);
  return async (entry) => {
    const { connectKubeconfig } = await import("../kube/auth/kubeconfig.ts");
    if (entry === undefined)
      return connectKubeconfig({
        kubeconfig: flags.kubeconfig,
        context: flags.context ?? config.cluster.context,
      });
    const { name, context, kubeconfig, inCluster, eks } = entry;
    if (eks !== undefined) {
      const { connectEksEntry } = await import("./aws/fleet/connect.ts");
      return Object.assign(await connectEksEntry(eks), {
        context: `eks/${eks.region}/${eks.name}`,
        namespace: "default",
      });
    }
    if (inCluster) return connectKubeconfig({ inCluster });
    // With neither, the current context would stand in for a cluster that it is not.
    if ((context ?? kubeconfig) !== undefined)
      return connectKubeconfig({ kubeconfig: kubeconfig ?? flags.kubeconfig, context });
    throw clusterNotFound(name);
  };
}
