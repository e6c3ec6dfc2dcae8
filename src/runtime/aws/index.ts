import { systemClock } from "../../base/clock.ts";
import { UsageError } from "../../base/errors.ts";
import { type StackTarget, stackTarget } from "../../config/aws.ts";
import { attempt } from "../../ops/doctor/checks.ts";
import type { Runtime, Setup } from "../../ops/runtime.ts";
import { Turns } from "./fleet/turns.ts";
import type { ReplicaOptions } from "./host/replica.ts";
import { openAws } from "./open.ts";

export { FORWARDING } from "./host/forward.ts";
export { stackNames } from "./names.ts";
export { openAws };

/** A deployed stack: Lambda functions, with DynamoDB for the store, and EventBridge and SQS for the bus. */
export function awsRuntime({ stage, region }: Partial<StackTarget>, { config, settings }: Setup): Runtime {
  const target = stackTarget(config.aws, { stage, region });
  // Each cluster's check invokes every function, and a new account allows ten invocations at once.
  const turns = new Turns(systemClock, 2, 2000);
  return {
    name: "aws",
    open: () => openAws(settings, target),
    async start() {
      throw new UsageError(
        "AWS_RUNS_IN_LAMBDA",
        "On AWS the stack's functions run the engine. Deploy the stack.",
      );
    },
    check: (connect) =>
      attempt("aws", async () => {
        const { checkAws } = await import("./doctor/doctor.ts");
        return checkAws(settings, target, config.forwarder.runIn, connect);
      }),
    checkCluster: (member, signal) =>
      turns.take(async () => {
        const { checkAwsCluster } = await import("./doctor/doctor.ts");
        const { checkMemberHooks } = await import("./doctor/admission.ts");
        const narrowed = { cluster: member.name, signal };
        return [
          ...(await checkAwsCluster(settings, target, config.forwarder.runIn, narrowed)),
          ...(await checkMemberHooks(settings, target, member, signal)),
        ];
      }),
    findBreak: async (shard) => (await import("./doctor/find-break.ts")).findBreak(settings, target, shard),
    // Every read is paid for.
    statusRefreshMs: 10_000,
    logFields: { ...target },
    messages: {
      stateLocation: `the stage ${target.stage} in ${target.region}`,
      noStateRemedy: "Deploy the stack.",
    },
  };
}

/** `shardloop forward`. Its cluster client and metrics server stay out of the other commands. */
export async function runReplica(options: ReplicaOptions, stop: AbortSignal): Promise<void> {
  return (await import("./host/replica.ts")).runReplica(options, stop);
}
