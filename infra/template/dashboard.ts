import { UNHEALTHY_CLUSTERS_METRIC } from "../../src/runtime/aws/fleet/names.ts";
import {
  ADMISSION_METRICS,
  FAILING_MESSAGES_METRIC,
  FORWARDER_CAPACITY_METRIC,
  HEALTH_METRICS,
  METRIC_DIMENSION,
  METRIC_NAMESPACE,
  RESYNC_HEARTBEAT_METRIC,
} from "../../src/runtime/aws/names.ts";
import type { Installation } from "../installation.ts";
import type { Resources } from "./cloudformation.ts";
import { stackFunctions } from "./functions.ts";

const COLUMNS = 3;
const SIZE = { width: 24 / COLUMNS, height: 6 };

/** A namespace, a metric, a dimension and its value, and how to draw them. */
type Line = readonly [string, string, string, string, { readonly stat: string; readonly label: string }];
type Graph = readonly [title: string, lines: readonly Line[]];

function ownGraphs({ config, names, settings }: Installation): Graph[] {
  const lines = (stat: string, ...metrics: string[]): Line[] =>
    metrics.map((metric) => [
      METRIC_NAMESPACE,
      metric,
      METRIC_DIMENSION,
      names.stack,
      { stat, label: `${metric} ${stat}` },
    ]);
  const capacity = config.forwarder.runIn === "lambda" ? lines("Maximum", FORWARDER_CAPACITY_METRIC) : [];
  const { reviews, refusals, errors, time } = ADMISSION_METRICS;
  const admission: Graph[] = [
    ["Admission", lines("Sum", reviews, refusals, errors)],
    ["Milliseconds of admission", ["p50", "p99"].flatMap((stat) => lines(stat, time))],
  ];
  return [
    [
      "Trouble",
      [
        ...lines(
          "Maximum",
          ...Object.values(HEALTH_METRICS),
          ...(settings.fleet ? [UNHEALTHY_CLUSTERS_METRIC] : []),
        ),
        ...lines("Sum", FAILING_MESSAGES_METRIC),
      ],
    ],
    ["Reconciles", lines("Sum", "Reconciles", "ReconcileErrors")],
    ["Writes", lines("Sum", "Writes", "Deletions")],
    [
      "Milliseconds of waiting and of work",
      ["p50", "p99"].flatMap((stat) => lines(stat, "WaitTime", "ReconcileTime")),
    ],
    ["Resync", lines("Sum", RESYNC_HEARTBEAT_METRIC, "ResyncRequests", "ResyncFailedLists")],
    ["Per cent of the forwarder's capacity", capacity],
    ...(settings.admission ? admission : []),
  ];
}

function serviceGraphs(installation: Installation): Graph[] {
  const { names, settings } = installation;
  const queues = (metric: string, which: "queue" | "deadLetters"): Line[] =>
    settings.shards.map(({ name }) => [
      "AWS/SQS",
      metric,
      "QueueName",
      names.shard(name)[which],
      { stat: "Maximum", label: name },
    ]);
  const functions = (metric: string, stat: string): Line[] =>
    stackFunctions(installation).map(({ name }) => [
      "AWS/Lambda",
      metric,
      "FunctionName",
      name,
      { stat, label: name },
    ]);
  return [
    ["Backlog", queues("ApproximateNumberOfMessagesVisible", "queue")],
    ["Age of the oldest message in seconds", queues("ApproximateAgeOfOldestMessage", "queue")],
    ["Dead letters", queues("ApproximateNumberOfMessagesVisible", "deadLetters")],
    ["Function errors", functions("Errors", "Sum")],
    ["Function throttles", functions("Throttles", "Sum")],
    ["Function instances", functions("ConcurrentExecutions", "Maximum")],
  ];
}

export function dashboardResources(installation: Installation): Resources {
  const { config, names, region } = installation;
  if (!config.aws.dashboard) return {};
  const graphs = [...(config.aws.metrics ? ownGraphs(installation) : []), ...serviceGraphs(installation)];
  const widgets = graphs
    .filter(([, metrics]) => metrics.length > 0)
    .map(([title, metrics], index) => ({
      type: "metric",
      x: (index % COLUMNS) * SIZE.width,
      y: Math.floor(index / COLUMNS) * SIZE.height,
      ...SIZE,
      properties: { title, region, view: "timeSeries", period: 60, metrics },
    }));
  return {
    Dashboard: {
      Type: "AWS::CloudWatch::Dashboard",
      // Dashboards are global, and the same stack may stand in two regions.
      Properties: { DashboardName: `${names.stack}_${region}`, DashboardBody: JSON.stringify({ widgets }) },
    },
  };
}
