import { formatDuration } from "../../src/base/duration.ts";
import { outsideEventRules } from "../../src/engine/index.ts";
import { UNHEALTHY_CLUSTERS_METRIC } from "../../src/runtime/aws/fleet/names.ts";
import {
  ADMISSION_METRICS,
  BROKEN_RULES_METRIC,
  FAILING_MESSAGES_METRIC,
  FORWARDER_CAPACITY_METRIC,
  HEALTH_METRICS,
  METRIC_DIMENSION,
  METRIC_NAMESPACE,
  RESYNC_HEARTBEAT_METRIC,
} from "../../src/runtime/aws/names.ts";
import type { Installation } from "../installation.ts";
import { alarmTopic, topicResources } from "./alarm-topic.ts";
import { logicalName, type Resource, type Resources } from "./cloudformation.ts";
import { stackFunctions } from "./functions.ts";

const PERIOD_SECONDS = 60;
/** The most that CloudWatch lets one alarm add up. */
const METRICS_PER_ALARM = 10;

interface Alarm {
  /** Ends the alarm's name, and is its heading in the runbook. */
  readonly entry: string;
  /** Tells apart the alarms of one entry: a shard's name, or a number. */
  readonly suffix?: string;
  readonly meaning: string;
  readonly metric: object;
  /** It fires when this many of the last minutes were bad, out of that many. */
  readonly minutes: readonly [bad: number, of: number];
  readonly test?: object;
}

function alarm(
  installation: Installation,
  { entry, suffix, meaning, metric, minutes, test }: Alarm,
): Resource {
  return {
    Type: "AWS::CloudWatch::Alarm",
    Properties: {
      AlarmName: installation.names.member(entry, ...(suffix === undefined ? [] : [suffix])),
      AlarmDescription: `${meaning} See docs/runbook.md#${entry} in the shardloop package.`,
      DatapointsToAlarm: minutes[0],
      EvaluationPeriods: minutes[1],
      ComparisonOperator: "GreaterThanThreshold",
      Threshold: 0,
      ...(!("Metrics" in metric) && { Period: PERIOD_SECONDS, Statistic: "Maximum" }),
      ...metric,
      ...test,
      AlarmActions: [alarmTopic(installation)],
      // A new alarm turns OK too, so this sends a notice for each at the first deploy.
      ...(installation.config.aws.alarms.notifyWhenClear && { OKActions: [alarmTopic(installation)] }),
    },
  };
}

function shardAlarms({ config, names }: Installation, shard: string): Record<string, Alarm> {
  const { queue, deadLetters } = names.shard(shard);
  const { queueAge } = config.aws.alarms;
  const sqs = (MetricName: string, Value: string): object => ({
    Namespace: "AWS/SQS",
    MetricName,
    Dimensions: [{ Name: "QueueName", Value }],
    // An empty, idle queue reports nothing.
    TreatMissingData: "notBreaching",
  });
  return {
    [`Shard${logicalName(shard)}DeadLettersAlarm`]: {
      entry: "dead-letters",
      suffix: shard,
      meaning: `Shard ${shard} has requests that could not be delivered or handled.`,
      metric: sqs("ApproximateNumberOfMessagesVisible", deadLetters),
      minutes: [1, 5],
    },
    [`Shard${logicalName(shard)}QueueAgeAlarm`]: {
      entry: "queue-age",
      suffix: shard,
      meaning: `A request has waited in the queue of shard ${shard} for over ${formatDuration(queueAge)}.`,
      metric: sqs("ApproximateAgeOfOldestMessage", queue),
      minutes: [3, 5],
      test: { Threshold: Math.round(queueAge / 1000) },
    },
  };
}

function stackMetric({ names }: Installation, MetricName: string): object {
  return {
    Namespace: METRIC_NAMESPACE,
    MetricName,
    Dimensions: [{ Name: METRIC_DIMENSION, Value: names.stack }],
    // A silent function has its own alarm, and must not announce that another trouble has passed.
    TreatMissingData: "ignore",
  };
}

function stackAlarms(installation: Installation): Record<string, Alarm> {
  const { config } = installation;
  const embedded = (name: string): object => stackMetric(installation, name);
  return {
    FailingObjectsAlarm: {
      entry: "failing-objects",
      meaning: "Some objects keep failing to reconcile.",
      metric: embedded(HEALTH_METRICS.failingObjects),
      minutes: [12, 15],
    },
    DeletionBudgetAlarm: {
      entry: "deletion-budget",
      meaning: "The deletion budget is spent, and deletions are being held.",
      metric: embedded(HEALTH_METRICS.overBudgetObjects),
      minutes: [1, 5],
    },
    StalledWatchAlarm: {
      entry: "stalled-watch",
      meaning: "A watch has lost contact with the API server.",
      metric: embedded(HEALTH_METRICS.stalledWatches),
      minutes: [4, 5],
    },
    SilentForwarderAlarm: {
      entry: "silent-forwarder",
      meaning: "No forwarder is running, so changes wait for resync.",
      metric: embedded(HEALTH_METRICS.forwarderSilent),
      minutes: [4, 5],
    },
    ...(config.forwarder.runIn === "lambda" && {
      ForwarderCapacityAlarm: {
        entry: "forwarder-capacity",
        meaning: "The cluster is outgrowing the forward function. Raise forwarder.memoryMb.",
        metric: embedded(FORWARDER_CAPACITY_METRIC),
        // Longer than an invocation, which may report only at its start.
        minutes: [1, 20],
        test: { Threshold: 85, TreatMissingData: "notBreaching" },
      },
    }),
    ...(installation.settings.admission && {
      FailingAdmissionAlarm: {
        entry: "failing-admission",
        meaning: "An admission hook keeps throwing or timing out, so its failurePolicy decides.",
        metric: embedded(ADMISSION_METRICS.errors),
        minutes: [2, 10],
        test: { TreatMissingData: "notBreaching" },
      },
    }),
    ...(installation.settings.fleet && {
      UnhealthyClustersAlarm: {
        entry: "unhealthy-clusters",
        meaning: "A cluster of the fleet is down, behind or unwatched, or discovery is failing.",
        metric: embedded(UNHEALTHY_CLUSTERS_METRIC),
        minutes: [8, 10],
      },
    }),
    SilentResyncAlarm: {
      entry: "silent-resync",
      meaning: "Resync is failing or not running, so nothing repairs a lost request.",
      metric: embedded(RESYNC_HEARTBEAT_METRIC),
      minutes: [10, 10],
      test: {
        Statistic: "Sum",
        ComparisonOperator: "LessThanThreshold",
        Threshold: 1,
        TreatMissingData: "breaching",
      },
    },
  };
}

/** As few alarms as it takes to watch one metric of AWS's on each of several functions or rules. */
function summed(
  id: string,
  definition: Omit<Alarm, "metric">,
  metric: { readonly Namespace: string; readonly MetricName: string },
  sources: readonly Readonly<Record<string, string>>[],
): Record<string, Alarm> {
  const alarms: Record<string, Alarm> = {};
  for (let start = 0; start < sources.length; start += METRICS_PER_ALARM) {
    const suffix = start === 0 ? undefined : String(start / METRICS_PER_ALARM + 1);
    const terms = sources.slice(start, start + METRICS_PER_ALARM).map((source, index) => {
      const Dimensions = Object.entries(source).map(([Name, Value]) => ({ Name, Value }));
      const MetricStat = { Metric: { ...metric, Dimensions }, Period: PERIOD_SECONDS, Stat: "Sum" };
      return { Id: `m${index}`, MetricStat, ReturnData: false };
    });
    const Metrics = [...terms, { Id: "total", Expression: "SUM(METRICS())", ReturnData: true }];
    alarms[`${id}${suffix ?? ""}Alarm`] = {
      ...definition,
      suffix,
      metric: { Metrics, TreatMissingData: "notBreaching" },
    };
  }
  return alarms;
}

/** On the way from the bus to a worker. Their windows span the waits between a message's deliveries. */
function deliveryAlarms(installation: Installation): Record<string, Alarm> {
  const { names, settings } = installation;
  const functions = stackFunctions(installation).map(({ name }) => ({ FunctionName: name }));
  const rules = [
    ...settings.shards.map(({ name }) => ({ EventBusName: names.bus, RuleName: names.shard(name).rule })),
    // A rule on the default bus has no dimension for it.
    ...settings.handlers.flatMap((handler) =>
      outsideEventRules(handler).map((_, index) => ({
        RuleName: names.outsideEventRule(handler.definition.name, index + 1),
      })),
    ),
  ];
  return {
    FailingMessagesAlarm: {
      entry: "failing-messages",
      meaning: "Some messages fail again and again, which a queue's age does not show.",
      metric: stackMetric(installation, FAILING_MESSAGES_METRIC),
      minutes: [2, 30],
      test: { TreatMissingData: "notBreaching" },
    },
    BrokenRulesAlarm: {
      entry: "broken-rules",
      meaning: "A rule is disabled, missing or without its target, so its events are dropped.",
      metric: stackMetric(installation, BROKEN_RULES_METRIC),
      minutes: [2, 3],
    },
    ...summed(
      "FunctionErrors",
      {
        entry: "function-errors",
        meaning: "A function keeps crashing, timing out or throwing.",
        minutes: [3, 20],
      },
      { Namespace: "AWS/Lambda", MetricName: "Errors" },
      functions,
    ),
    ...summed(
      "FunctionThrottles",
      {
        entry: "function-throttles",
        meaning: "Lambda has no concurrency left for a function.",
        minutes: [3, 20],
      },
      { Namespace: "AWS/Lambda", MetricName: "Throttles" },
      functions,
    ),
    ...summed(
      "FailedDeliveries",
      {
        entry: "failed-deliveries",
        meaning: "A rule could not send an event to its queue.",
        minutes: [1, 15],
      },
      { Namespace: "AWS/Events", MetricName: "FailedInvocations" },
      rules,
    ),
  };
}

/** The logical IDs of the alarms that give way when the stack is full, the least needed first. */
export function optionalAlarms(installation: Installation): string[] {
  return Object.keys(deliveryAlarms(installation)).reverse();
}

export function alarmResources(installation: Installation): Resources {
  const resources = topicResources(installation);
  const perShard = installation.settings.shards.map(({ name }) => shardAlarms(installation, name));
  const onMetrics = installation.config.aws.metrics
    ? [stackAlarms(installation), deliveryAlarms(installation)]
    : [];
  for (const [id, definition] of [...onMetrics, ...perShard].flatMap(Object.entries<Alarm>)) {
    resources[id] = alarm(installation, definition);
  }
  return resources;
}
