import { describeObject } from "../../../../events/request.ts";
import type { Handler } from "../../../api/index.ts";
import { type Observer, traitsOf } from "../../../engine/index.ts";
import {
  ADMISSION_METRICS,
  BROKEN_RULES_METRIC,
  FAILING_MESSAGES_METRIC,
  FORWARDER_CAPACITY_METRIC,
  HEALTH_METRICS,
  METRIC_DIMENSION,
  RESYNC_HEARTBEAT_METRIC,
} from "../names.ts";
import type { Telemetry } from "../telemetry.ts";

/** A handler's figure under one of these names would distort the stack's own metrics and alarms. */
const TAKEN_NAMES: ReadonlySet<string> = new Set([
  ...["Reconciles", "ReconcileErrors", "Writes", "Deletions", "ReconcileTime", "WaitTime", "ResyncRequests"],
  ...Object.values(HEALTH_METRICS),
  ...Object.values(ADMISSION_METRICS),
  BROKEN_RULES_METRIC,
  FAILING_MESSAGES_METRIC,
  FORWARDER_CAPACITY_METRIC,
  RESYNC_HEARTBEAT_METRIC,
  METRIC_DIMENSION,
]);

type Declaring = Pick<Handler, "name" | "cloudWatchMetrics">;

function declaredBy(
  { name: handler, cloudWatchMetrics = {} }: Declaring,
  { log }: Telemetry,
  alsoTaken: readonly string[],
) {
  return Object.entries(cloudWatchMetrics).filter(([metric]) => {
    if (!TAKEN_NAMES.has(metric) && !alsoTaken.includes(metric)) return true;
    log.warn({ handler, metric }, "shardloop uses this metric name itself; rename it in cloudWatchMetrics");
    return false;
  });
}

/** Turns each reconcile into the stack's metrics, and those that its handler declares. */
export function reconcileMetrics(
  telemetry: Telemetry,
  handlers: readonly Declaring[],
  alsoTaken: readonly string[] = [],
): Observer {
  const declared = new Map(
    handlers.map((handler) => [handler.name, declaredBy(handler, telemetry, alsoTaken)]),
  );
  const observerFor = (cluster?: string): Observer => ({
    reconciled({ handler, object, outcome, writes, durationMs, requestedAt, startedAt, gauges = {} }) {
      telemetry.count("Reconciles");
      telemetry.count("ReconcileErrors", Number(traitsOf(outcome).failed ?? false));
      telemetry.count("Writes", writes.length);
      telemetry.count("Deletions", writes.filter((verb) => verb === "delete").length);
      telemetry.time("ReconcileTime", durationMs);
      telemetry.time("WaitTime", Math.max(startedAt - requestedAt, 0));
      for (const [metric, { gauge, above }] of declared.get(handler) ?? []) {
        const value = gauges[gauge];
        if (typeof value !== "number") continue;
        telemetry.count(metric, above === undefined ? value : Number(value > above));
      }
      // As metrics gauges would be billed for each object, so they are logged for a metric filter to pick from.
      if (Object.keys(gauges).length > 0) {
        telemetry.log.info({ cluster, handler, object: describeObject(object), gauges }, "gauges");
      }
    },
  });
  return { ...observerFor(), forCluster: observerFor };
}
