import { createAwsBackend } from "../backends/aws/backend.ts";
import type { ClientOptions } from "../backends/aws/calls.ts";
import { stackNames } from "../backends/aws/names.ts";
import { createSqsClient } from "../backends/aws/queue.ts";
import { SqsQueues } from "../backends/aws/queues.ts";
import type { Bus, Queues } from "../engine/bus.ts";
import { systemClock } from "../engine/clock.ts";
import type { Settings } from "../engine/settings.ts";
import type { Store } from "../engine/store.ts";
import { ShardloopError } from "../kube/errors.ts";

/** Which stack, of those for one cluster name. */
export interface AwsTarget extends ClientOptions {
  readonly stage: string;
}

export interface AwsStack {
  readonly store: Store;
  readonly bus: Bus;
  readonly queues: Queues;
  close(): void;
}

/** The region that a deploy would choose. A profile's own region is no part of that. */
export function clientOptionsOf({ stage: _stage, ...options }: AwsTarget): ClientOptions {
  return { ...options, region: options.region ?? (process.env.AWS_REGION || "us-east-1") };
}

/** A deployed stack, found by name with the caller's credentials. Rejects if it is not there. */
export async function openAws(
  { clusterName }: Pick<Settings, "clusterName">,
  target: AwsTarget,
): Promise<AwsStack> {
  const names = stackNames(clusterName, target.stage);
  const client = clientOptionsOf(target);
  const { store, bus, events, close } = createAwsBackend({ names, clock: systemClock, client });
  try {
    await events.assertExists();
  } catch (cause) {
    close();
    if (!(cause instanceof ShardloopError && cause.code === "AWS_NOT_FOUND")) throw cause;
    throw new ShardloopError(
      "AWS_NO_STACK",
      `This account has no event bus ${names.bus} in ${client.region}. Deploy the stack, or check cluster.name, --stage, --region and AWS_PROFILE.`,
      { cause },
    );
  }
  const sqs = createSqsClient(client);
  return {
    store,
    bus,
    queues: new SqsQueues(sqs, names),
    close() {
      close();
      sqs.destroy();
    },
  };
}
