import {
  DescribeRuleCommand,
  type EventBridgeClient,
  ListTargetsByRuleCommand,
} from "@aws-sdk/client-eventbridge";
import { messageOf, ShardloopError } from "../../../base/errors.ts";
import { type Engine, outsideEventRules, type Settings } from "../../../engine/index.ts";
import { awsCall } from "../calls.ts";
import type { StackNames } from "../names.ts";

/** Each call is a management event, which CloudTrail can bill. */
export const RULE_CHECK_INTERVAL_MS = 10 * 60_000;

interface Rule {
  readonly bus: string;
  readonly rule: string;
  readonly queue: string;
}

function rulesOf(names: StackNames, { shards, handlers }: Settings): Rule[] {
  const outside = handlers.flatMap((handler) =>
    outsideEventRules(handler).map((_, index) => names.outsideEventRule(handler.definition.name, index + 1)),
  );
  return [
    ...shards.map(({ name }) => ({ ...names.shard(name), bus: names.bus })),
    ...outside.map((rule) => ({ bus: "default", rule, queue: names.outsideEvents })),
  ];
}

async function faultOf(client: EventBridgeClient, { bus, rule, queue }: Rule): Promise<string | undefined> {
  const resource = `the rule ${rule}`;
  try {
    const described = client.send(new DescribeRuleCommand({ EventBusName: bus, Name: rule }));
    if ((await awsCall("events:DescribeRule", resource, described)).State === "DISABLED") return "disabled";
    const listed = client.send(new ListTargetsByRuleCommand({ EventBusName: bus, Rule: rule }));
    const { Targets = [] } = await awsCall("events:ListTargetsByRule", resource, listed);
    return Targets.some(({ Arn }) => Arn?.endsWith(`:${queue}`)) ? undefined : "without its target";
  } catch (error) {
    if (error instanceof ShardloopError && error.code === "AWS_NOT_FOUND") return "missing";
    throw error;
  }
}

/**
 * EventBridge has no metric for a rule that drops its events, so resync asks. The returned function counts
 * such rules, and gives undefined if it could not. A clean answer is kept for a while.
 */
export function brokenRuleCounter(
  client: EventBridgeClient,
  names: StackNames,
  { settings, clock, log }: Pick<Engine, "settings" | "clock" | "log">,
): () => Promise<number | undefined> {
  let cleanAt = Number.NEGATIVE_INFINITY;
  return async () => {
    if (Math.abs(clock.now() - cleanAt) < RULE_CHECK_INTERVAL_MS) return 0;
    let broken = 0;
    try {
      // One at a time, since the quota for these calls is low.
      for (const rule of rulesOf(names, settings)) {
        const fault = await faultOf(client, rule);
        if (fault === undefined) continue;
        log.error({ rule: rule.rule, fault }, "a rule is dropping its events");
        broken++;
      }
    } catch (error) {
      log.warn({ error: messageOf(error) }, "could not check the rules");
      return broken || undefined;
    }
    if (broken === 0) cleanAt = clock.now();
    return broken;
  };
}
