import type { Cluster } from "../../../kube/cluster.ts";
import { connectEks } from "../eks.ts";
import { ENV } from "../names.ts";
import { variable } from "./environment.ts";

/** The EKS cluster in the stack's account and region, with the function's role. */
export async function connect(): Promise<Cluster> {
  return connectEks(variable(ENV.eksCluster), {});
}
