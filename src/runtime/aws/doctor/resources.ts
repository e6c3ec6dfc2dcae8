import { isDeepStrictEqual } from "node:util";
import {
  DescribeContinuousBackupsCommand,
  DescribeTimeToLiveCommand,
  type DynamoDBClient,
} from "@aws-sdk/client-dynamodb";
import {
  DescribeRuleCommand,
  type EventBridgeClient,
  ListTargetsByRuleCommand,
} from "@aws-sdk/client-eventbridge";
import { type LambdaClient, ListEventSourceMappingsCommand } from "@aws-sdk/client-lambda";
import type { Queues } from "../../../engine/index.ts";
import type { Check } from "../../../ops/doctor/checks.ts";
import { awsCall } from "../calls.ts";
import type { StackNames } from "../names.ts";

export interface StackView {
  readonly names: StackNames;
  readonly shards: readonly string[];
  readonly dynamo: DynamoDBClient;
  readonly events: EventBridgeClient;
  readonly lambda: LambdaClient;
  readonly queues: Queues;
}

export type Finding = Omit<Check, "name">;

// A deploy mends only what differs in the template, not what was changed by hand.
const UNDO_DRIFT =
  "Deploy this config. If it is deployed, undo the change that CloudFormation's drift detection shows.";

export async function checkTable({ names: { table: TableName }, dynamo }: StackView): Promise<Finding> {
  const resource = `the table ${TableName}`;
  const [expiry, backups] = await Promise.all([
    awsCall(
      "dynamodb:DescribeTimeToLive",
      resource,
      dynamo.send(new DescribeTimeToLiveCommand({ TableName })),
    ),
    awsCall(
      "dynamodb:DescribeContinuousBackups",
      resource,
      dynamo.send(new DescribeContinuousBackupsCommand({ TableName })),
    ),
  ]);
  const recovery = backups.ContinuousBackupsDescription?.PointInTimeRecoveryDescription;
  const off = [
    ...(expiry.TimeToLiveDescription?.TimeToLiveStatus?.startsWith("ENABL") ? [] : ["time to live"]),
    ...(recovery?.PointInTimeRecoveryStatus === "ENABLED" ? [] : ["point-in-time recovery"]),
  ];
  if (off.length === 0)
    return { status: "ok", detail: `${TableName} has time to live and point-in-time recovery` };
  return {
    status: "warning",
    detail: `${TableName} has no ${off.join(" and no ")}`,
    remedy: 'Turn that on in DynamoDB. Time to live goes by the attribute "ttl".',
  };
}

/** A rule as the config has it. */
export interface Route {
  readonly bus: string;
  readonly rule: string;
  readonly pattern: object;
  readonly queue: string;
  /** Whose queue it is, and what the rule sends there, for the messages. */
  readonly carries: readonly [whose: string, what: string];
}

export async function checkRule({ events }: Pick<StackView, "events">, route: Route): Promise<Finding> {
  const {
    bus: EventBusName,
    rule,
    pattern,
    queue,
    carries: [whose, what],
  } = route;
  const resource = `the rule ${rule}`;
  const { State, EventPattern = "{}" } = await awsCall(
    "events:DescribeRule",
    resource,
    events.send(new DescribeRuleCommand({ EventBusName, Name: rule })),
  );
  if (State === "DISABLED") {
    const remedy = `Run: aws events enable-rule --event-bus-name ${EventBusName} --name ${rule}`;
    return { status: "failed", detail: `${rule} is disabled, so ${whose} ${what} are dropped`, remedy };
  }
  const { Targets = [] } = await awsCall(
    "events:ListTargetsByRule",
    resource,
    events.send(new ListTargetsByRuleCommand({ EventBusName, Rule: rule })),
  );
  if (!Targets.some(({ Arn }) => Arn?.endsWith(`:${queue}`))) {
    return { status: "failed", detail: `${rule} does not send to ${queue}`, remedy: UNDO_DRIFT };
  }
  return isDeepStrictEqual(JSON.parse(EventPattern), pattern)
    ? { status: "ok", detail: `${rule} sends to ${whose} queue` }
    : { status: "failed", detail: `The pattern of ${rule} is not that of this config`, remedy: UNDO_DRIFT };
}

export async function checkQueues({ queues }: StackView, shard: string): Promise<Finding> {
  const { backlog, deadLetters } = await queues.depth(shard);
  if (deadLetters === 0) return { status: "ok", detail: `Backlog ${backlog}, and no dead letter` };
  return {
    status: "warning",
    detail: `Backlog ${backlog}, dead letters ${deadLetters}`,
    remedy: 'Find the cause in the log of the shard\'s function, then run "shardloop redrive --aws".',
  };
}

export async function checkTrigger(
  { lambda }: Pick<StackView, "lambda">,
  { function: FunctionName, queue }: { readonly function: string; readonly queue: string },
): Promise<Finding> {
  const { EventSourceMappings = [] } = await awsCall(
    "lambda:ListEventSourceMappings",
    `the function ${FunctionName}`,
    lambda.send(new ListEventSourceMappingsCommand({ FunctionName })),
  );
  const mapping = EventSourceMappings.find(({ EventSourceArn }) => EventSourceArn?.endsWith(`:${queue}`));
  if (mapping === undefined) {
    return { status: "failed", detail: `Nothing feeds ${queue} to ${FunctionName}`, remedy: UNDO_DRIFT };
  }
  if (!mapping.State?.startsWith("Disabl"))
    return { status: "ok", detail: `The queue feeds ${FunctionName}` };
  const remedy = `Run: aws lambda update-event-source-mapping --enabled --uuid ${mapping.UUID}`;
  return { status: "failed", detail: `The event source of ${FunctionName} is disabled`, remedy };
}
