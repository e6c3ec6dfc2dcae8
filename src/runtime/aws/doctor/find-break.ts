import { EventBridgeClient } from "@aws-sdk/client-eventbridge";
import { LambdaClient } from "@aws-sdk/client-lambda";
import { ShardloopError } from "../../../base/errors.ts";
import type { Settings } from "../../../engine/index.ts";
import type { ProblemCode } from "../../../ops/smoke/problems.ts";
import { clientConfig } from "../calls.ts";
import { eventPattern, stackNames } from "../names.ts";
import type { AwsTarget } from "../open.ts";
import { checkRule, checkTrigger, type Finding } from "./resources.ts";

/** A check that could not be made, as for want of a permission, shows no break. */
function isBroken(check: Promise<Finding>): Promise<boolean> {
  return check.then(
    ({ status }) => status === "failed",
    (error: unknown) => error instanceof ShardloopError && error.code === "AWS_NOT_FOUND",
  );
}

/** Where the way from the bus to a shard's function is broken, if it is. */
export async function findBreak(
  settings: Settings,
  { stage, ...client }: AwsTarget,
  shard: string,
): Promise<ProblemCode | undefined> {
  const names = stackNames(settings.clusterName, stage);
  const own = names.shard(shard);
  const pattern = eventPattern(
    shard,
    settings.shards.map(({ name }) => name),
  );
  const events = new EventBridgeClient(clientConfig(client));
  const lambda = new LambdaClient(clientConfig(client));
  try {
    const route = { ...own, bus: names.bus, pattern, carries: ["the shard's", "requests"] as const };
    if (await isBroken(checkRule({ events }, route))) return "RULE_BROKEN";
    return (await isBroken(checkTrigger({ lambda }, own))) ? "EVENT_SOURCE_BROKEN" : undefined;
  } finally {
    events.destroy();
    lambda.destroy();
  }
}
