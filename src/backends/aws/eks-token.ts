import { SignatureV4, type SignatureV4CryptoInit } from "@smithy/signature-v4";
import type { Clock } from "../../engine/clock.ts";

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
  readonly credentials: () => Promise<SigningIdentity>;
  readonly clock: Pick<Clock, "now">;
}

function stsHost(region: string): string {
  if (region.startsWith("cn-")) return `sts.${region}.amazonaws.com.cn`;
  return `sts.${region}.amazonaws.${region.startsWith("eusc-") ? "eu" : "com"}`;
}

async function sign(options: TokenOptions, credentials: SigningIdentity, now: number): Promise<string> {
  const { cluster, region, sha256 } = options;
  const hostname = stsHost(region);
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
  return `k8s-aws-v1.${Buffer.from(`https://${hostname}/?${pairs.join("&")}`).toString("base64url")}`;
}

/**
 * Gives a bearer token for an EKS cluster, signed locally. The age is checked on each call, since a
 * frozen function runs no timers.
 */
export function eksTokens(options: TokenOptions): () => Promise<string> {
  let cached: { readonly token: string; readonly renewAt: number } | undefined;
  return async () => {
    const now = options.clock.now();
    if (cached === undefined || now >= cached.renewAt) {
      const credentials = await options.credentials();
      const credentialsEnd = credentials.expiration?.getTime() ?? Number.POSITIVE_INFINITY;
      const renewAt = Math.min(now + RENEW_AFTER_MS, credentialsEnd - CREDENTIALS_MARGIN_MS);
      cached = { token: await sign(options, credentials, now), renewAt };
    }
    return cached.token;
  };
}
