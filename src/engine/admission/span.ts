import type { ReviewReport } from "../observer.ts";
import { errorTypeOf, type SpanSummary } from "../trace.ts";

/** Without the user and the message. */
export function reviewSpan(cluster: string, report: ReviewReport, error?: unknown): SpanSummary {
  const { handler, hook, type, object, operation, outcome, durationMs } = report;
  const attributes = {
    "shardloop.hook": hook,
    "shardloop.hook.type": type,
    "shardloop.operation": operation,
  };
  const failed = outcome === "failed";
  return {
    type: "review",
    cluster,
    handler,
    object,
    outcome,
    failed,
    errorType: errorTypeOf(error),
    durationMs,
    attributes,
  };
}
