import { EKSClient } from "@aws-sdk/client-eks";
import { describe, expect, it } from "vitest";
import { signEksToken, type TokenOptions } from "../../../src/runtime/aws/eks-token.ts";
import { isValidEksToken, urlIn } from "../../../src/sandbox/aws/eks.ts";

const now = Date.parse("2026-03-04T05:06:07Z");
const credentials = {
  accessKeyId: "AKIDEXAMPLE",
  secretAccessKey: "example-secret",
  sessionToken: "session/of+role==",
};
const { sha256, endpointProvider } = new EKSClient({ endpoint: "http://127.0.0.1:1", credentials }).config;

function sign(changes: Partial<TokenOptions> = {}) {
  return signEksToken({ cluster: "prod", region: "eu-west-1", credentials, sha256, now, ...changes });
}

describe("an EKS token", () => {
  it("holds the URL that botocore presigns for the same input", async () => {
    const url = urlIn((await sign()).token);

    expect(url.origin + url.pathname).toBe("https://sts.eu-west-1.amazonaws.com/");
    expect(Object.fromEntries(url.searchParams)).toEqual({
      Action: "GetCallerIdentity",
      Version: "2011-06-15",
      "X-Amz-Algorithm": "AWS4-HMAC-SHA256",
      "X-Amz-Credential": "AKIDEXAMPLE/20260304/eu-west-1/sts/aws4_request",
      "X-Amz-Date": "20260304T050607Z",
      "X-Amz-Expires": "60",
      "X-Amz-SignedHeaders": "host;x-k8s-aws-id",
      "X-Amz-Security-Token": "session/of+role==",
      // From botocore's SigV4QueryAuth.
      "X-Amz-Signature": "cfc89c76ff77cb4951db3267d6f5eeab3c50a6fc355bcac8213bdf411e89db84",
    });
  });

  it("is good for its own cluster and secret, and is renewed while it still is", async () => {
    const { token, expiresAt } = await sign();

    expect(expiresAt).toBeGreaterThan(now);
    expect(isValidEksToken(token, "prod", "example-secret", expiresAt + 60_000)).toBe(true);
    expect(isValidEksToken(token, "prod", "example-secret", now + 15 * 60_000)).toBe(false);
    expect(isValidEksToken(token, "staging", "example-secret", now)).toBe(false);
    expect(isValidEksToken(token, "prod", "another-secret", now)).toBe(false);
  });

  it("is renewed before the credentials that signed it expire", async () => {
    const expiring = { ...credentials, expiration: new Date(now + 180_000) };

    expect((await sign({ credentials: expiring })).expiresAt).toBe(now + 120_000);
  });

  it.each([
    ...["us-gov-west-1", "cn-north-1", "eusc-de-east-1"],
    ...["us-iso-east-1", "us-isob-east-1", "eu-isoe-west-1", "us-isof-south-1"],
  ])("names the STS of %s, in the domain that the SDK has for its EKS", async (region) => {
    const { url } = endpointProvider({ Region: region, UseFIPS: false, UseDualStack: false });

    expect(urlIn((await sign({ region })).token).host).toBe(url.host.replace(/^eks/, "sts"));
  });
});
