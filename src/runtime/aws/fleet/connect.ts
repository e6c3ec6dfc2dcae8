import { systemClock } from "../../../base/clock.ts";
import { messageOf, ShardloopError } from "../../../base/errors.ts";
import type { ClusterEntry, EksCluster } from "../../../engine/index.ts";
import type { Cluster } from "../../../kube/cluster.ts";
import type { SocketLimits } from "../../../kube/connection.ts";
import { clusterNotFound } from "../../cluster-not-found.ts";
import { connectEks } from "../eks.ts";
import { variable } from "../host/environment.ts";
import { ENV } from "../names.ts";
import { Roles } from "./roles.ts";

/** Long enough for the clusters that connect together to share one call. */
const KEEP_SECRET_MS = 10_000;

/** The process's own, which its clusters and its discovery share. */
export const roles = new Roles(systemClock);

let secret: { readonly at: number; readonly text: Promise<string> } | undefined;

export async function connectEksEntry(eks: EksCluster, sockets?: SocketLimits): Promise<Cluster> {
  return connectEks(eks.name, await roles.optionsFor(eks), sockets);
}

export async function connectInSecret(id: string, context: string, sockets?: SocketLimits): Promise<Cluster> {
  const [{ readKubeconfigSecret }, { connectKubeconfigText }] = await Promise.all([
    import("../host/connect-secret.ts"),
    import("../../../kube/auth/kubeconfig.ts"),
  ]);
  if (secret === undefined || Math.abs(Date.now() - secret.at) >= KEEP_SECRET_MS)
    secret = { at: Date.now(), text: readKubeconfigSecret(id) };
  const text = await secret.text;
  try {
    return await connectKubeconfigText(text, { context, sockets });
  } catch (cause) {
    const message = `The secret ${id} must hold a flattened kubeconfig with the context ${context}. ${messageOf(cause)}`;
    throw new ShardloopError("KUBECONFIG_SECRET", message, { cause });
  }
}

/** How a function reaches one of its fleet's clusters. Packaging has refused the entries that it could not. */
export async function connect(entry?: ClusterEntry, sockets?: SocketLimits): Promise<Cluster> {
  if (entry?.eks !== undefined) return connectEksEntry(entry.eks, sockets);
  if (entry?.context !== undefined)
    return connectInSecret(variable(ENV.kubeconfigSecret), entry.context, sockets);
  throw clusterNotFound(entry?.name ?? "");
}
