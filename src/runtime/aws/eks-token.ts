import { SignatureV4, type SignatureV4CryptoInit } from "@smithy/signature-v4";
import { partitionOf } from "./partitions.ts";

// EKS honours a token for 15 minutes, whatever X-Amz-Expires says.
const RENEW_AFTER_MS = 10 * 60_000;
const CREDENTIALS_MARGIN_MS = 60_000;

export interface SigningIdentity {
  readonly accessKeyId: string;
  readonly secretAccessKey: string;
  readonly sessionToken?: string;
  readonly expiration?: Date;
}

export interface TokenOptions extends SignatureV4CryptoInit {
  readonly cluster: string;
  readonly region: string;
  readonly credentials: SigningIdentity;
  readonly now: number;
}

/** Signs a bearer token for an EKS cluster, with no call to AWS. `expiresAt` is when to sign the next. */
export async function signEksToken(options: TokenOptions): Promise<{ token: string; expiresAt: number }> {
  const { cluster, region, credentials, sha256, now } = options;
  const hostname = `sts.${region}.${partitionOf(region).domain}`;
  const { query = {} } = await new SignatureV4({ service: "sts", region, credentials, sha256 }).presign(
    {
      method: "GET",
      protocol: "https:",
      hostname,
      path: "/",
      query: { Action: "GetCallerIdentity", Version: "2011-06-15" },
      headers: { host: hostname, "x-k8s-aws-id": cluster },
    },
    { expiresIn: 60, signingDate: new Date(now) },
  );
  const pairs = Object.entries(query).map(([name, value]) => `${name}=${encodeURIComponent(String(value))}`);
  const credentialsEnd = credentials.expiration?.getTime() ?? Number.POSITIVE_INFINITY;
  return {
    token: `k8s-aws-v1.${Buffer.from(`https://${hostname}/?${pairs.join("&")}`).toString("base64url")}`,
    expiresAt: Math.min(now + RENEW_AFTER_MS, credentialsEnd - CREDENTIALS_MARGIN_MS),
  };
}
