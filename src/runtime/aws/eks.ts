import { DescribeClusterCommand, EKSClient } from "@aws-sdk/client-eks";
import { ShardloopError } from "../../base/errors.ts";
import { createCluster } from "../../kube/client.ts";
import type { Cluster } from "../../kube/cluster.ts";
import type { SocketLimits } from "../../kube/connection.ts";
import { awsCall, type ClientOptions, clientConfig } from "./calls.ts";
import { signEksToken } from "./eks-token.ts";
import { CLUSTER_ACCESS_ACTIONS } from "./names.ts";

/** Finds an EKS cluster's endpoint and CA by its name, and signs in with the credentials that found it. */
export async function connectEks(
  name: string,
  options: ClientOptions,
  sockets?: SocketLimits,
): Promise<Cluster> {
  const client = new EKSClient(clientConfig(options));
  const reply = client.send(new DescribeClusterCommand({ name })).finally(() => client.destroy());
  const { cluster } = await awsCall(CLUSTER_ACCESS_ACTIONS.eks, `the EKS cluster ${name}`, reply);
  const ca = cluster?.certificateAuthority?.data;
  if (!cluster?.endpoint || !ca) {
    throw new ShardloopError(
      "EKS_NOT_READY",
      `The EKS cluster ${name} is ${cluster?.status} and has no endpoint. Wait until it is ACTIVE, or set aws.kubeconfigSecret.`,
    );
  }
  const { region, sha256 } = client.config;
  // The SDK would keep a role's session until five minutes before its end, and a token lasts longer.
  const credentials =
    typeof options.credentials === "function" ? options.credentials : client.config.credentials;
  return createCluster({
    server: cluster.endpoint,
    tls: { ca: Buffer.from(ca, "base64").toString() },
    sockets,
    credentials: async () =>
      signEksToken({
        cluster: name,
        region: await region(),
        credentials: await credentials(),
        sha256,
        now: Date.now(),
      }),
  });
}
