import { forwarderMemoryMb } from "../../src/config/forwarder.ts";
import type { Shard } from "../../src/engine/index.ts";
import { instancesOf } from "../../src/runtime/aws/concurrency.ts";
import {
  BATCH_SIZE,
  ENV,
  FORWARD_TIMEOUT_SECONDS,
  type FunctionKind,
  RESYNC_TIMEOUT_SECONDS,
  reconcileTimeoutSeconds,
  SCHEDULE,
} from "../../src/runtime/aws/names.ts";
import { eksClusterName, type Installation } from "../installation.ts";
import { behindUrl } from "./admission.ts";
import { arnOf, ref, shardIds } from "./cloudformation.ts";
import { fromOutsideEvents, takesOutsideEvents } from "./outside-events.ts";

export interface StackFunction {
  readonly kind: FunctionKind;
  /** Starts the logical IDs of everything that belongs to the function. */
  readonly id: string;
  readonly name: string;
  /** On a reconcile function. */
  readonly shard?: Shard;
}

export function stackFunctions({ config, names, settings }: Installation): StackFunction[] {
  const functions: StackFunction[] = settings.shards.map((shard) => ({
    kind: "reconcile",
    id: shardIds(shard.name).function,
    name: names.shard(shard.name).function,
    shard,
  }));
  functions.push({ kind: "resync", id: "Resync", name: names.resync });
  if (config.forwarder.runIn === "lambda")
    functions.push({ kind: "forward", id: "Forward", name: names.forward });
  if (settings.admission) functions.push({ kind: "admission", id: "Admission", name: names.admission });
  return functions;
}

/** From the project's directory. The shards share one zip. */
export function artifactPath(kind: FunctionKind): string {
  return `.serverless/${kind}.zip`;
}

function environment(installation: Installation, shard: Shard | undefined): object {
  const { config, names } = installation;
  const secret = config.aws.kubeconfigSecret;
  return {
    [ENV.stack]: names.stack,
    [ENV.bus]: names.bus,
    [ENV.table]: names.table,
    ...(secret && { [ENV.kubeconfigSecret]: secret }),
    ...(!secret && !installation.settings.fleet && { [ENV.eksCluster]: eksClusterName(installation) }),
    ...(shard && {
      [ENV.shard]: shard.name,
      [ENV.queueUrl]: ref(shardIds(shard.name).queue),
      [ENV.deadLettersUrl]: ref(shardIds(shard.name).deadLetters),
    }),
  };
}

function fromQueue({ config, settings }: Installation, shard: Shard): object {
  const sqs = {
    arn: arnOf(shardIds(shard.name).queue),
    batchSize: BATCH_SIZE,
    functionResponseType: "ReportBatchItemFailures",
    // Reserved concurrency would throttle instead, and each throttled delivery counts towards dead letters.
    maximumConcurrency: instancesOf(config, shard.name),
  };
  return {
    description: `Reconciles the objects of shard ${shard.name}`,
    timeout: reconcileTimeoutSeconds(settings.reconcileTimeoutMs),
    // A requeue is a chain through the queue, which Lambda would otherwise cut after 16 links.
    recursiveLoop: "Allow",
    events: [{ sqs }],
  };
}

function onSchedule(installation: Installation, kind: FunctionKind): object {
  const queues = kind === "resync" && takesOutsideEvents(installation) ? [fromOutsideEvents()] : [];
  return {
    ...(kind === "forward"
      ? { description: "Turns the cluster's changes into requests", timeout: FORWARD_TIMEOUT_SECONDS }
      : { description: "Requests whatever is overdue", timeout: RESYNC_TIMEOUT_SECONDS }),
    // The next minute's run replaces a failed or late one.
    maximumRetryAttempts: 0,
    maximumEventAge: 60,
    events: [{ schedule: { name: installation.names.member(kind), rate: [SCHEDULE] } }, ...queues],
  };
}

function trigger(installation: Installation, kind: FunctionKind, shard: Shard | undefined): object {
  if (shard) return fromQueue(installation, shard);
  return kind === "admission" ? behindUrl(installation) : onSchedule(installation, kind);
}

/** One entry of osls's `functions`. */
export function functionDefinition(
  installation: Installation,
  { kind, id, name, shard }: StackFunction,
): object {
  const { memoryMb, logRetentionDays, vpc } = installation.config.aws;
  return {
    name,
    handler: "index.handler",
    // Unless `individually` is set, `deploy` looks for one zip of the whole project.
    package: { individually: true, artifact: artifactPath(kind) },
    runtime: "nodejs24.x",
    architecture: "arm64",
    memorySize:
      kind === "forward"
        ? forwarderMemoryMb(installation.config.forwarder, installation.settings.fleet)
        : memoryMb,
    logRetentionInDays: logRetentionDays,
    // Nothing invokes a version, and old ones would pile up against the account's storage.
    versionFunction: false,
    role: arnOf(`${id}Role`),
    environment: environment(installation, shard),
    vpc,
    ...trigger(installation, kind, shard),
  };
}
