import { createHash, createHmac } from "node:crypto";
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { json } from "node:stream/consumers";
import { awsFailure } from "./proxy.ts";
import { credentialsOf, type LocalStack } from "./stack.ts";
import { nameInArn } from "./template.ts";

const TOKEN_PREFIX = "k8s-aws-v1.";
const TOKEN_LIFE_MS = 15 * 60_000;

interface AccessEntry {
  readonly ClusterName: string;
  readonly PrincipalArn: string;
  readonly KubernetesGroups: readonly string[];
}

export interface EksStandIn {
  /** Start the control plane with these. */
  readonly apiServerFlags: readonly string[];
  /** Answers DescribeCluster with the control plane, and admits the roles of the stack's access entries. */
  serve(plane: { readonly server: string; readonly ca: string }, stack: LocalStack): void;
  close(): Promise<void>;
}

/**
 * Whether STS would accept the request in a token, sent with this cluster's name. Written from the
 * definition of Signature Version 4 with node:crypto alone, to check the SDK's signer and our use of it.
 */
export function isValidEksToken(
  token: string,
  cluster: string,
  secretAccessKey: string,
  now: number,
): boolean {
  if (!/^k8s-aws-v1\.[\w-]+$/.test(token)) return false;
  const { host, protocol, searchParams } = urlIn(token);
  const { "X-Amz-Signature": signature, ...query } = Object.fromEntries(searchParams);
  const [, ...scope] = query["X-Amz-Credential"]?.split("/") ?? [];
  const date = query["X-Amz-Date"] ?? "";
  const sha256 = (text: string): string => createHash("sha256").update(text).digest("hex");
  const canonical = [
    "GET",
    "/",
    Object.keys(query)
      .sort()
      .map((name) => `${name}=${encodeURIComponent(query[name] ?? "")}`)
      .join("&"),
    `host:${host}\nx-k8s-aws-id:${cluster}\n`,
    query["X-Amz-SignedHeaders"],
    sha256(""),
  ];
  const toSign = ["AWS4-HMAC-SHA256", date, scope.join("/"), sha256(canonical.join("\n"))].join("\n");
  const expected = [...scope, toSign].reduce<Buffer>(
    (key, text) => createHmac("sha256", key).update(text).digest(),
    Buffer.from(`AWS4${secretAccessKey}`),
  );
  const signedAt = Date.parse(date.replace(/(....)(..)(..)T(..)(..)/, "$1-$2-$3T$4:$5:"));
  return (
    signature === expected.toString("hex") &&
    protocol === "https:" &&
    host.startsWith(`sts.${scope[1]}.amazonaws.`) &&
    scope[2] === "sts" &&
    query.Action === "GetCallerIdentity" &&
    query["X-Amz-SignedHeaders"] === "host;x-k8s-aws-id" &&
    now < signedAt + TOKEN_LIFE_MS
  );
}

export function urlIn(token: string): URL {
  return new URL(Buffer.from(token.slice(TOKEN_PREFIX.length), "base64url").toString());
}

function review(token: string, entries: readonly AccessEntry[]): object {
  const query = token.startsWith(TOKEN_PREFIX) ? urlIn(token).searchParams : undefined;
  const role = query?.get("X-Amz-Credential")?.split("/")[0] ?? "";
  const entry = entries.find(({ PrincipalArn }) => nameInArn(PrincipalArn) === role);
  const { secretAccessKey, sessionToken } = credentialsOf(role);
  const authenticated =
    entry !== undefined &&
    query?.get("X-Amz-Security-Token") === sessionToken &&
    isValidEksToken(token, entry.ClusterName, secretAccessKey, Date.now());
  return authenticated ? { authenticated, user: { username: role, groups: entry.KubernetesGroups } } : {};
}

/** The two things that EKS adds to an API server: its discovery, and sign-in by a signed token. */
export async function startEksStandIn(directory: string): Promise<EksStandIn> {
  let entries: readonly AccessEntry[] = [];
  const webhook = createServer(async (request, response) => {
    try {
      const body = (await json(request)) as { spec: { token: string } };
      response.setHeader("content-type", "application/json");
      response.end(JSON.stringify({ ...body, status: review(body.spec.token, entries) }));
    } catch {
      response.writeHead(400).end();
    }
  });
  await once(webhook.listen(0, "127.0.0.1"), "listening");
  const { port } = webhook.address() as AddressInfo;
  const file = join(directory, `authenticator-${port}.json`);
  const kubeconfig = {
    clusters: [{ name: "eks", cluster: { server: `http://127.0.0.1:${port}` } }],
    users: [{ name: "eks", user: {} }],
    contexts: [{ name: "eks", context: { cluster: "eks", user: "eks" } }],
    "current-context": "eks",
  };
  await writeFile(file, JSON.stringify(kubeconfig));
  return {
    apiServerFlags: [`--authentication-token-webhook-config-file=${file}`],
    serve({ server, ca }, { template, moto }) {
      entries = template.all<AccessEntry>("AWS::EKS::AccessEntry");
      const cluster = { status: "ACTIVE", endpoint: server, certificateAuthority: { data: btoa(ca) } };
      moto.proxy.intercept(({ service, region, operation }, next) => {
        // Access entries are in the stack's region. A fleet's other clusters are moto's.
        if (service !== "eks" || region !== moto.options.region) return next();
        const known = entries.some(({ ClusterName }) => operation === `GET /clusters/${ClusterName}`);
        return known ? { status: 200, body: { cluster } } : awsFailure(404, "ResourceNotFoundException");
      });
    },
    async close() {
      webhook.close().closeAllConnections();
      await once(webhook, "close");
    },
  };
}
