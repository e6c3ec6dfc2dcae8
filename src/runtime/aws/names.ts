// What the template creates and the functions rely on. A changed name replaces a deployed resource.
import { createHash } from "node:crypto";
import { EVENT_DETAIL_TYPE, EVENT_SOURCE } from "../../../events/envelope.ts";
import { LONGEST_PATTERN } from "../../../events/pattern.ts";

export const FUNCTIONS = ["reconcile", "resync", "forward"] as const;
/** A stack has `admission` only if a handler has hooks. */
export type FunctionKind = (typeof FUNCTIONS)[number] | "admission";

export interface ShardNames {
  readonly rule: string;
  readonly queue: string;
  readonly deadLetters: string;
  readonly function: string;
}

export interface StackNames {
  readonly stack: string;
  readonly bus: string;
  readonly table: string;
  readonly resync: string;
  readonly forward: string;
  readonly admission: string;
  /** The queue of outside events. The name of each of its rules starts with this and an underscore. */
  readonly outsideEvents: string;
  outsideEventRule(handler: string, position: number): string;
  shard(name: string): ShardNames;
  /** A name for anything else in the stack, such as a role, of at most 64 characters. */
  member(...words: string[]): string;
}

const LONGEST_STACK = 40;
const LONGEST_MEMBER = 64;
const HASH_LENGTH = 8;
const PLAIN_WORD = /^[a-z0-9]+(-[a-z0-9]+)*$/;

/** Readable as far as it fits. The double dash is in no plain word, so no plain name can equal it. */
function hashed(words: readonly string[], separator: string, longest: number): string {
  const hash = createHash("sha256").update(JSON.stringify(words)).digest("hex").slice(0, HASH_LENGTH);
  const readable = words.map((word) => word.toLowerCase().replace(/[^a-z0-9-]/g, "-")).join(separator);
  return `${readable.slice(0, longest - HASH_LENGTH - 2)}--${hash}`;
}

/** No two pairs of cluster and stage share a name, so they can share an account. */
export function stackNames(cluster: string, stage: string): StackNames {
  const plainStack = `shardloop-${cluster}-${stage}`;
  // A dash in the stage would make (a-b, c) and (a, b-c) the same stack.
  const stack =
    PLAIN_WORD.test(plainStack) && !stage.includes("-") && plainStack.length <= LONGEST_STACK
      ? plainStack
      : hashed(["shardloop", cluster, stage], "-", LONGEST_STACK);
  return namesUnder(stack);
}

/** From the stack's own name, which is all that a function is told. */
export function namesUnder(stack: string): StackNames {
  const under = (prefix: string, words: readonly string[]): string => {
    const plain = [prefix, ...words].join("_");
    const fits = plain.length <= LONGEST_MEMBER && words.every((word) => PLAIN_WORD.test(word));
    return fits ? plain : `${prefix}_${hashed(words, "_", LONGEST_MEMBER - prefix.length - 1)}`;
  };
  const member = (...words: string[]): string => under(stack, words);
  const outsideEvents = member("events");
  return {
    stack,
    bus: stack,
    table: stack,
    resync: member("resync"),
    forward: member("forward"),
    admission: member("admission"),
    outsideEvents,
    outsideEventRule: (handler, position) => under(outsideEvents, [handler, String(position)]),
    shard: (name) => ({
      rule: member("shard", name),
      queue: member("shard", name),
      deadLetters: member("dead", name),
      function: member("reconcile", name),
    }),
    member,
  };
}

/** Both keys are strings. There is no secondary index. */
export const TABLE = { partitionKey: "pk", sortKey: "sk", timeToLive: "ttl" } as const;

/**
 * The pattern of a shard's rule, whose target takes the whole event. The last of `shards` also takes
 * requests for a shard that is not listed, from a forwarder with another config: its worker passes them on.
 */
export function eventPattern(shard: string, shards: readonly string[]): object {
  const ours = { source: [EVENT_SOURCE], "detail-type": [EVENT_DETAIL_TYPE] };
  const others = shards.slice(0, -1);
  const rest = others.length === 0 ? ours : { ...ours, detail: { shard: [{ "anything-but": others }] } };
  const takesRest = shard === shards.at(-1) && JSON.stringify(rest).length <= LONGEST_PATTERN;
  return takesRest ? rest : { ...ours, detail: { shard: [shard] } };
}

export const ENV = {
  /** Every function: the names from `stackNames`. */
  stack: "SHARDLOOP_STACK",
  bus: "SHARDLOOP_BUS",
  table: "SHARDLOOP_TABLE",
  /** Every function, one of the two: the EKS cluster's name, or the name or ARN of a secret. */
  eksCluster: "SHARDLOOP_EKS_CLUSTER",
  kubeconfigSecret: "SHARDLOOP_KUBECONFIG_SECRET",
  /** Every function, optional: debug, info (the default), warn or error. */
  logLevel: "SHARDLOOP_LOG_LEVEL",
  /** `reconcile` only. */
  shard: "SHARDLOOP_SHARD",
  queueUrl: "SHARDLOOP_QUEUE_URL",
  deadLettersUrl: "SHARDLOOP_DEAD_LETTERS_URL",
} as const;

export const METRIC_NAMESPACE = "shardloop";

/** Every metric has this one dimension, whose value is the stack's name. */
export const METRIC_DIMENSION = "Stack";

/**
 * Written by `resync` once a minute, from the table alone: they keep coming while the API server is
 * down, and cover a forwarder in the cluster too. Alarm on their Maximum.
 */
export const HEALTH_METRICS = {
  failingObjects: "FailingObjects",
  /** Objects whose deletion waits because the budget is spent. */
  overBudgetObjects: "OverBudgetObjects",
  stalledWatches: "StalledWatches",
  /** 1 when no forwarder holds a live lease, otherwise 0. */
  forwarderSilent: "ForwarderSilent",
} as const;

/** 1 for each scheduled resync that ends without an error. Missing data means that resync is silent. */
export const RESYNC_HEARTBEAT_METRIC = "ResyncRuns";

/** From `resync`: the rules that are disabled, missing or without their target. */
export const BROKEN_RULES_METRIC = "BrokenRules";

/** From a function that a queue feeds: the messages that it failed on a third or later delivery. Never 0. */
export const FAILING_MESSAGES_METRIC = "FailingMessages";

/** From `forward`: the larger share used, in per cent, of its memory and of its time for listing. */
export const FORWARDER_CAPACITY_METRIC = "ForwarderCapacityUsed";

/** From `admission`, for each review that a hook has seen. */
export const ADMISSION_METRICS = {
  reviews: "AdmissionReviews",
  refusals: "AdmissionRefusals",
  errors: "AdmissionErrors",
  time: "AdmissionTime",
} as const;

/** Both schedules. A `forward` invocation that finds a healthy forwarder returns at once. */
export const SCHEDULE = "rate(1 minute)";
export const FORWARD_TIMEOUT_SECONDS = 900;
export const RESYNC_TIMEOUT_SECONDS = 60;

/** Room for a whole reconcile after a cold start, and for acknowledging the batch. */
export function reconcileTimeoutSeconds(reconcileTimeoutMs: number): number {
  return Math.min(Math.ceil(reconcileTimeoutMs / 1000) + 30, 900);
}

export const BATCH_SIZE = 10;

/** With the back-off between deliveries, a message outlasts an outage of several hours. */
export const MAX_RECEIVE_COUNT = 25;

export type ResourceKind = "table" | "bus" | "queue" | "deadLetters" | "rules";

const SHARED_ACTIONS = {
  table: ["dynamodb:GetItem", "dynamodb:PutItem", "dynamodb:DeleteItem", "dynamodb:Query"],
  bus: ["events:PutEvents", "events:DescribeEventBus"],
} as const;

/** What Lambda's poller calls on a queue, with the role of the function that it feeds. */
export const POLLER_ACTIONS = ["sqs:ReceiveMessage", "sqs:DeleteMessage", "sqs:GetQueueAttributes"] as const;

/** What each function calls, by resource. `queue` is a worker's own, and for resync every shard's. `shardloop forward` needs what `forward` does. */
export const ACTIONS: Readonly<Record<FunctionKind, Partial<Record<ResourceKind, readonly string[]>>>> = {
  reconcile: {
    ...SHARED_ACTIONS,
    queue: ["sqs:SendMessage", "sqs:ChangeMessageVisibility", ...POLLER_ACTIONS],
    deadLetters: ["sqs:SendMessage"],
  },
  resync: {
    ...SHARED_ACTIONS,
    queue: ["sqs:GetQueueUrl", "sqs:SendMessage"],
    rules: ["events:DescribeRule", "events:ListTargetsByRule"],
  },
  forward: SHARED_ACTIONS,
  // It uses only some partitions of the table, which depend on the hooks.
  admission: {},
};

/** Every function also calls one of these, on the cluster or on the secret. */
export const CLUSTER_ACCESS_ACTIONS = {
  eks: "eks:DescribeCluster",
  secret: "secretsmanager:GetSecretValue",
} as const;

/**
 * The modules, from the package's root and without their ending, that a bundle's entry imports:
 *
 *     import { createHandler } from "<functions.reconcile>";
 *     import { connect } from "<connectors.eks>";
 *     export const handler = createHandler({ config, handlers, connect });
 *
 * `config` is the config file as JSON, before parsing, and `handlers` holds each definition under
 * its key in the config. Only the connector in use is imported, so the other costs nothing.
 */
export const ENTRY_MODULES = {
  functions: {
    reconcile: "functions/reconcile",
    resync: "functions/resync",
    forward: "functions/forward",
    admission: "functions/admission",
  },
  connectors: { eks: "src/runtime/aws/host/connect-eks", secret: "src/runtime/aws/host/connect-secret" },
} as const;
