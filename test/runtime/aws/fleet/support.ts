import { CreateClusterCommand, EKSClient } from "@aws-sdk/client-eks";
import { systemClock } from "../../../../src/base/clock.ts";
import type { EksCluster } from "../../../../src/engine/index.ts";
import { clientConfig } from "../../../../src/runtime/aws/calls.ts";
import { Roles } from "../../../../src/runtime/aws/fleet/roles.ts";
import type { Moto } from "../../../../src/sandbox/aws/moto.ts";

export const roleIn = (account: string) => `arn:aws:iam::${account}:role/shardloop`;

/** In moto, which keeps each account and region apart. */
export async function createEksCluster(
  moto: Moto,
  { name, ...place }: EksCluster,
  tags: Record<string, string>,
) {
  const client = new EKSClient(clientConfig(await new Roles(systemClock, moto.options).optionsFor(place)));
  const input = { name, tags, roleArn: roleIn("000000000000"), resourcesVpcConfig: {} };
  await client.send(new CreateClusterCommand(input)).finally(() => client.destroy());
}

/** moto makes up an endpoint on the internet. This gives every cluster one on this machine. */
export function serveEksAt(moto: Moto, endpoint: string, ca: string): () => void {
  return moto.proxy.intercept(async ({ service }, next) => {
    const reply = await next();
    const { cluster } = (reply.body ?? {}) as { cluster?: object };
    if (service !== "eks" || cluster === undefined) return reply;
    return {
      ...reply,
      body: { cluster: { ...cluster, endpoint, certificateAuthority: { data: btoa(ca) } } },
    };
  });
}

/** The sessions that moto's STS gives from now on. */
export function recordSessions(moto: Moto) {
  const sessions: { accessKeyId: string; secretAccessKey: string }[] = [];
  moto.proxy.intercept(async ({ operation }, next) => {
    const reply = await next();
    const field = (name: string) => new RegExp(`<${name}>(.*?)</`).exec(String(reply.body))?.[1] ?? "";
    if (operation === "AssumeRole")
      sessions.push({ accessKeyId: field("AccessKeyId"), secretAccessKey: field("SecretAccessKey") });
    return reply;
  });
  return sessions;
}

export function refuseRole(moto: Moto, roleArn: string): () => void {
  const error =
    "<Error><Type>Sender</Type><Code>AccessDenied</Code><Message>not authorized</Message></Error>";
  const body = Buffer.from(`<ErrorResponse>${error}</ErrorResponse>`);
  return moto.proxy.intercept(({ input }, next) =>
    input.RoleArn === roleArn ? { status: 403, body } : next(),
  );
}
