// The report is meant for pasting into a bug report. An error's message can hold an account id, a host or a
// credential in any spelling, so none is quoted: an error only chooses among the sentences here.
import { ShardloopError } from "../../base/errors.ts";

export interface Problem {
  readonly code: string;
  readonly detail: string;
  readonly remedy: string;
}

const RUN_DOCTOR = "Run doctor without --smoke for the full error.";
const READ_LOG = "The worker's log has the full error.";
const SAME_CONFIG = "Give --config the config that is running, or deploy this one.";

export const CLUSTER_MAY_BE_DOWN = "Run status, which says whether the cluster is down.";
export const BUSY_WORKER =
  "Read the log of the shard's worker. It may be too busy, or unable to write to the store. One that is older than this command may ignore the request.";

const PROBLEMS = {
  CONFIG: ["The config or the flags cannot be used", RUN_DOCTOR],
  NO_CONFIG: [
    "The config file was not found",
    "Check --config, or SHARDLOOP_CONFIG, and the directory that you are in.",
  ],
  NO_STATE: ["There is no installation here", "Give the --state-dir or --store that it runs with, or --aws."],
  NO_CLUSTER: ["The fleet has no such cluster, or none at all", "Run status, which lists the clusters."],
  TIMEOUT: ["It did not answer in time", "Check the network between this machine and the installation."],
  UNEXPECTED: ["It failed with an error that may be private", `${RUN_DOCTOR} If that passes, read the log.`],

  STORE_UNAVAILABLE: ["The store cannot be reached, or refuses the caller", RUN_DOCTOR],
  STORE_DAMAGED: ["The store is damaged", RUN_DOCTOR],
  STORE_TOO_NEW: ["A newer shardloop wrote the store", "Upgrade shardloop."],
  AWS_NO_STACK: [
    "There is no such stack",
    "Deploy it, or check cluster.name, --stage, --region and AWS_PROFILE.",
  ],
  AWS_NOT_FOUND: ["A resource of the stack is missing", RUN_DOCTOR],
  AWS_DENIED: [
    "AWS denied a call",
    `Check the caller's IAM policy against node_modules/shardloop/docs/deploy.md. ${RUN_DOCTOR}`,
  ],
  AWS_CREDENTIALS: ["There are no valid AWS credentials", "Sign in to AWS, or set AWS_PROFILE."],
  AWS_THROTTLED: ["AWS throttled a call", "Try again. If this lasts, raise the service's quota."],
  AWS_UNREACHABLE: ["AWS cannot be reached", "Check the network. A VPC needs NAT or VPC endpoints."],

  NO_FORWARDER: [
    "No forwarder holds the lease",
    "After a deploy, wait two minutes. Otherwise read the forwarder's log.",
  ],
  CLUSTER_DOWN: [
    "The engine finds the cluster down, or refuses it",
    'Run "shardloop status", which says why.',
  ],
  WATCH_STALLED: ["A watch of the forwarder is stalled", "Run status, which gives the watch's error."],
  WATCH_FAILING: ["A watch of the forwarder is failing", "Run status, which gives the watch's error."],

  RULE_BROKEN: [
    "The shard's rule is disabled, missing, or does not send these requests to its queue",
    "Run doctor without --smoke, which says how to mend the rule.",
  ],
  EVENT_SOURCE_BROKEN: [
    "The event source that feeds the shard's queue to its function is disabled or missing",
    "Run doctor without --smoke, which says how to mend the event source.",
  ],
  NO_ANSWER: ["No worker answered in time", BUSY_WORKER],
  OTHER_SHARD: ["Another shard's worker got the request", SAME_CONFIG],
  OTHER_CLUSTER_NAME: ["The worker's config has another cluster.name", SAME_CONFIG],
  NO_RESULT: ["The worker got the request, but stored no result in time", READ_LOG],

  KUBE_401: [
    "The API server refuses the worker's credentials (401)",
    "Renew them. On EKS, check the access entry.",
  ],
  KUBE_403: ["The API server forbids the worker's read (403)", 'Apply the output of "shardloop manifests".'],
  KUBE_CREDENTIALS: ["The worker cannot get credentials for the cluster", READ_LOG],
  KUBE_TLS: ["The worker does not trust the API server's certificate", READ_LOG],
  KUBE_UNREACHABLE: [
    "The worker cannot reach the API server",
    "Check the API server, its allowed addresses, and any security groups.",
  ],
  KUBE_FAILED: ["The API server failed the worker's read", READ_LOG],
  WRONG_CLUSTER: ["The worker reaches another cluster than the store's", "Check its kubeconfig and context."],
} as const satisfies Record<string, readonly [detail: string, remedy: string]>;

export type ProblemCode = keyof typeof PROBLEMS;

export function problem(code: ProblemCode): Problem {
  const [detail, remedy] = PROBLEMS[code];
  return { code, detail, remedy };
}

/** For a code from anywhere, even the store. */
export function problemWithCode(code: string): Problem {
  if (Object.hasOwn(PROBLEMS, code)) return problem(code as ProblemCode);
  if (code === "RECONCILE_TIMEOUT") return problem("KUBE_UNREACHABLE");
  return problem(code.startsWith("KUBE_") ? "KUBE_FAILED" : "UNEXPECTED");
}

export function problemOf(error: unknown): Problem {
  return problemWithCode(error instanceof ShardloopError ? error.code : "UNEXPECTED");
}

/** The only text of the user's that the report holds. A name that could be a host or an account id gives way to its place in the config. */
export function safeName(name: string, index: number): string {
  return /^[\w-]+$/.test(name) && !/\d{12}/.test(name.replace(/[_-]/g, "")) ? name : `#${index + 1}`;
}
