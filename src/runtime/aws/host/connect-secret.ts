import { GetSecretValueCommand, SecretsManagerClient } from "@aws-sdk/client-secrets-manager";
import { messageOf, ShardloopError } from "../../../base/errors.ts";
import { connectKubeconfigText } from "../../../kube/auth/kubeconfig.ts";
import type { Cluster } from "../../../kube/cluster.ts";
import { awsCall, clientConfig } from "../calls.ts";
import { CLUSTER_ACCESS_ACTIONS, ENV } from "../names.ts";
import { variable } from "./environment.ts";

/** The kubeconfig that Secrets Manager holds, as text or as bytes. */
export async function readKubeconfigSecret(SecretId: string): Promise<string> {
  // A secret's ARN may name another region than the function's.
  const region = /^arn:[^:]+:secretsmanager:([^:]+):/.exec(SecretId)?.[1];
  const client = new SecretsManagerClient(clientConfig({ region }));
  const reply = client.send(new GetSecretValueCommand({ SecretId })).finally(() => client.destroy());
  const secret = await awsCall(CLUSTER_ACCESS_ACTIONS.secret, `the secret ${SecretId}`, reply);
  return secret.SecretString ?? new TextDecoder().decode(secret.SecretBinary);
}

/** Connects by the current context of the secret's kubeconfig. */
export async function connect(): Promise<Cluster> {
  const SecretId = variable(ENV.kubeconfigSecret);
  const text = await readKubeconfigSecret(SecretId);
  try {
    return await connectKubeconfigText(text);
  } catch (cause) {
    throw new ShardloopError(
      "KUBECONFIG_SECRET",
      `The secret ${SecretId} must hold the output of "kubectl config view --minify --flatten". ${messageOf(cause)}`,
      { cause },
    );
  }
}
