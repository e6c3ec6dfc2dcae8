import { ROOT_CONTEXT, type Span, SpanKind, SpanStatusCode, type Tracer, trace } from "@opentelemetry/api";
import type { SpanSummary, Trace } from "../../engine/index.ts";
import { type NotedCall, notingCalls } from "./calls.ts";

/** Well within the SDK's queue, so that one reconcile cannot push out the spans of the others. */
const MAX_CALLS = 500;

function finish(span: Span, at: number, error: string | undefined): void {
  if (error !== undefined) span.setAttribute("error.type", error).setStatus({ code: SpanStatusCode.ERROR });
  span.end(at);
}

function emit(tracer: Tracer, summary: SpanSummary, calls: readonly NotedCall[], dropped: number): void {
  const { type, cluster, handler, object, outcome, failed, durationMs } = summary;
  const now = performance.now();
  // Taken afresh, since the monotonic clock may stand still while a function is frozen.
  const epoch = Date.now() - now;
  const attributes = {
    "k8s.cluster.name": cluster,
    "k8s.namespace.name": object.namespace,
    "shardloop.handler": handler,
    "shardloop.object.kind": object.kind,
    "shardloop.object.name": object.name,
    "shardloop.outcome": outcome,
    "shardloop.dropped_calls": dropped || undefined,
    ...summary.attributes,
  };
  // The first read begins while the claim is being stored.
  const startTime = epoch + Math.min(now - durationMs, calls[0]?.startedAt ?? now);
  const kind = type === "review" ? SpanKind.SERVER : SpanKind.CONSUMER;
  const parent = tracer.startSpan(`${type} ${handler}`, { kind, startTime, attributes }, ROOT_CONTEXT);
  const context = trace.setSpan(ROOT_CONTEXT, parent);
  for (const { name, attributes, startedAt, endedAt, error } of parent.isRecording() ? calls : []) {
    const child = tracer.startSpan(
      name,
      { kind: SpanKind.CLIENT, startTime: epoch + startedAt, attributes },
      context,
    );
    finish(child, epoch + (endedAt ?? now), endedAt === undefined ? "UNFINISHED" : error);
  }
  finish(parent, epoch + now, failed ? (summary.errorType ?? outcome) : undefined);
}

export function newTrace(tracer: Tracer): Trace {
  const noted: NotedCall[] = [];
  let dropped = 0;
  return {
    follow: (calls) =>
      notingCalls(calls, (call) => {
        if (noted.length < MAX_CALLS) noted.push(call);
        else dropped++;
      }),
    end(summary) {
      emit(tracer, summary, noted.splice(0), dropped);
      dropped = 0;
    },
  };
}
