import { messageOf, ShardloopError } from "../../base/errors.ts";
import type { SigningIdentity } from "./eks-token.ts";
import { RequestHandler, STALLED_REPLY } from "./request-handler.ts";

// On Node 20 the SDK prints a notice about its future versions, as plain text among the JSON logs.
process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";

export interface ClientOptions {
  /** Default: the SDK's own search, which starts with AWS_REGION. */
  readonly region?: string;
  /** For an emulator. */
  readonly endpoint?: string;
  /** An emulator's, or an assumed role's. Default: the SDK's own search. */
  readonly credentials?: SigningIdentity | (() => Promise<SigningIdentity>);
}

interface ClientConfig extends ClientOptions {
  readonly maxAttempts: number;
  readonly requestHandler: RequestHandler;
}

/** For one client, and every client takes one: a call that hangs would hold a claim to the end of the invocation. */
export function clientConfig(options: ClientOptions): ClientConfig {
  return { ...options, maxAttempts: 4, requestHandler: new RequestHandler() };
}

const DIAGNOSES: readonly { matches: RegExp; code: string; remedy: (action: string) => string }[] = [
  {
    matches: /^(ResourceNotFound|TableNotFound|QueueDoesNotExist)/,
    code: "AWS_NOT_FOUND",
    remedy: () => "Check the cluster's name, the stage, the region and the account, or deploy the stack.",
  },
  {
    matches: /^(AccessDenied|NotAuthorized)/,
    code: "AWS_DENIED",
    remedy: (action) => `Allow ${action} on it in the caller's policy and permissions boundary.`,
  },
  {
    matches: /^(CredentialsProvider|ExpiredToken|UnrecognizedClient|InvalidClientTokenId|InvalidSignature)/,
    code: "AWS_CREDENTIALS",
    remedy: () => "Sign in to AWS, or set AWS_PROFILE. In a pod, give its ServiceAccount an IAM role.",
  },
  {
    matches: /^(Throttling|RequestThrottled|ProvisionedThroughput|RequestLimit|TooManyRequests)/,
    code: "AWS_THROTTLED",
    remedy: () => "If this lasts, raise the service's quota.",
  },
  {
    // The SDK names these TimeoutError too, though the service was reached.
    matches: new RegExp(`ECONNRESET|EPIPE|${STALLED_REPLY}`),
    code: "AWS_UNREACHABLE",
    remedy: () =>
      "Each connection broke off. If this lasts, check the service's health and any proxy on the way.",
  },
  {
    matches: /TimeoutError|ENOTFOUND|EAI_AGAIN|ECONNREFUSED|ENETUNREACH|EHOSTUNREACH/,
    code: "AWS_UNREACHABLE",
    remedy: () => "Check the network. In a VPC the service needs NAT or a VPC endpoint.",
  },
  {
    matches: /Region is missing/,
    code: "AWS_REGION",
    remedy: () => "Set aws.region in the config, or AWS_REGION.",
  },
];

export function awsError(action: string, resource: string, cause: unknown): ShardloopError {
  const { name = "", code = "" } = (cause ?? {}) as { name?: string; code?: string };
  const reason = messageOf(cause).replace(/\.?\s*$/, ".");
  const known = DIAGNOSES.find(({ matches }) => matches.test(`${name} ${code} ${reason}`));
  const remedy = known?.remedy(action) ?? "If this lasts, check the service's health.";
  const message = `${action} on ${resource} failed: ${reason} ${remedy}`;
  return new ShardloopError(known?.code ?? "AWS_FAILED", message, { cause });
}

/** Gives a failure the action, the resource and a remedy, none of which the SDK's errors promise. */
export async function awsCall<T>(action: string, resource: string, call: Promise<T>): Promise<T> {
  try {
    return await call;
  } catch (error) {
    throw awsError(action, resource, error);
  }
}

const MOST_ENTRIES = 10;
// Under the older limit of 256 KiB for a whole call, with room for each entry's other fields.
export const MOST_BYTES = 240_000;

/** Splits entries into calls as full as EventBridge and SQS allow. */
export function inBatches<T>(entries: readonly T[], textOf: (entry: T) => string = () => ""): T[][] {
  const batches: T[][] = [];
  let bytes = 0;
  for (const entry of entries) {
    const size = Buffer.byteLength(textOf(entry));
    const last = batches.at(-1);
    if (last && last.length < MOST_ENTRIES && bytes + size <= MOST_BYTES) {
      last.push(entry);
      bytes += size;
    } else {
      batches.push([entry]);
      bytes = size;
    }
  }
  return batches;
}
