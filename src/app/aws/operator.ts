import { createAwsBackend } from "../../backends/aws/backend.ts";
import type { ClientOptions } from "../../backends/aws/calls.ts";
import type { EventBus } from "../../backends/aws/event-bus.ts";
import { stackNames } from "../../backends/aws/names.ts";
import { createSqsClient } from "../../backends/aws/queue.ts";
import { SqsQueues } from "../../backends/aws/queues.ts";
import type { StackTarget } from "../../config/aws.ts";
import type { Bus, Queues } from "../../engine/bus.ts";
import { systemClock } from "../../engine/clock.ts";
import type { Settings } from "../../engine/settings.ts";
import type { Store } from "../../engine/store.ts";
import { ShardloopError } from "../../kube/errors.ts";

/** Which stack, of those for one cluster name: what `stackTarget` gives. */
export type AwsTarget = StackTarget & ClientOptions;

export interface AwsStack {
  readonly store: Store;
  readonly bus: Bus;
  readonly queues: Queues;
  readonly events: EventBus;
  close(): void;
}

/** A deployed stack, found by name with the caller's credentials. Rejects if it is not there. */
export async function openAws(
  { clusterName }: Pick<Settings, "clusterName">,
  { stage, ...client }: AwsTarget,
): Promise<AwsStack> {
  const names = stackNames(clusterName, stage);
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
    events,
    queues: new SqsQueues(sqs, names),
    close() {
      close();
      sqs.destroy();
    },
  };
}
