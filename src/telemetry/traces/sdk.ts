// Only `loadTracing`, and the bundle of a stack with `aws.tracing`, may import this file.
import { OTLPTraceExporter as JsonExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { OTLPTraceExporter as ProtobufExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import {
  defaultResource,
  detectResources,
  envDetector,
  resourceFromAttributes,
} from "@opentelemetry/resources";
import { BasicTracerProvider, BatchSpanProcessor, type SpanExporter } from "@opentelemetry/sdk-trace-base";
import { atMost, systemClock } from "../../base/clock.ts";
import type { Logger, Observer } from "../../engine/index.ts";
import { otlpProtocol, type Tracing } from "./environment.ts";
import { newTrace } from "./spans.ts";

const WARN_EVERY_MS = 60_000;

/** The SDK says nothing of a failed export. Its error is not quoted, since the endpoint may hold a credential. */
function warningOfFailures(exporter: SpanExporter, log: Logger): SpanExporter {
  let warnedAt = Number.NEGATIVE_INFINITY;
  return {
    export: (spans, done) =>
      exporter.export(spans, (result) => {
        if (result.code !== 0 && performance.now() - warnedAt > WARN_EVERY_MS) {
          warnedAt = performance.now();
          const { code } = (result.error ?? {}) as { code?: unknown };
          const variable = code === 401 || code === 403 ? "HEADERS" : "ENDPOINT";
          log.warn(
            { code },
            `could not export traces; check OTEL_EXPORTER_OTLP_${variable} and the collector`,
          );
        }
        done(result);
      }),
    shutdown: () => exporter.shutdown(),
  };
}

/** Undefined if the `OTEL_*` variables do not ask for traces. It registers nothing globally, so a handler may have an SDK of its own. */
export function createTracing(log: Logger): Tracing | undefined {
  const protocol = otlpProtocol(log);
  if (protocol === undefined) return undefined;
  // Lambda drops a connection that is idle while the function is frozen.
  const options = { keepAlive: process.env.AWS_LAMBDA_FUNCTION_NAME === undefined };
  const exporter = protocol === "http/json" ? new JsonExporter(options) : new ProtobufExporter(options);
  const provider = new BasicTracerProvider({
    resource: defaultResource()
      .merge(resourceFromAttributes({ "service.name": "shardloop" }))
      .merge(detectResources({ detectors: [envDetector] })),
    spanProcessors: [new BatchSpanProcessor(warningOfFailures(exporter, log))],
  });
  const tracer = provider.getTracer("shardloop");
  const addTo = ({ forCluster, ...observer }: Observer): Observer => ({
    ...observer,
    trace: () => newTrace(tracer),
    forCluster: forCluster && ((name) => addTo(forCluster(name))),
  });
  return {
    addTo,
    async flush(maxWaitMs) {
      let ended = false;
      // The exporter's own flush covers a batch that was already on its way.
      const sending = Promise.allSettled([provider.forceFlush(), exporter.forceFlush()]).then(() => {
        ended = true;
      });
      await atMost(systemClock, maxWaitMs, sending);
      return ended;
    },
  };
}
