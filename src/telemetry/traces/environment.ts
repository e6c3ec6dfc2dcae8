import type { Logger, Observer } from "../../engine/index.ts";

/** Optional peers, since they would add about 28 MB to every install. */
export const TRACING_PACKAGES = [
  "@opentelemetry/api",
  "@opentelemetry/exporter-trace-otlp-http",
  "@opentelemetry/exporter-trace-otlp-proto",
  "@opentelemetry/resources",
  "@opentelemetry/sdk-trace-base",
] as const;

export const INSTALL_TRACING =
  "Install the OpenTelemetry packages that node_modules/shardloop/docs/traces.md lists.";

export interface Tracing {
  /** The same observer, which also traces. */
  addTo(observer: Observer): Observer;
  /** Sends the spans that have ended. It waits no longer than this, never rejects, and gives false if the time ran out. */
  flush(maxWaitMs: number): Promise<boolean>;
}

/** A variable for traces alone comes before the general one. An empty one counts as unset. */
function otlpVariable(name: string, env: NodeJS.ProcessEnv): string | undefined {
  return (
    env[`OTEL_EXPORTER_OTLP_TRACES_${name}`]?.trim() || env[`OTEL_EXPORTER_OTLP_${name}`]?.trim() || undefined
  );
}

/** Without the user, path and query, any of which may hold a credential. */
export function collectorOrigin(env = process.env): string {
  const endpoint = otlpVariable("ENDPOINT", env) ?? "";
  // The SDK falls back to this.
  return URL.canParse(endpoint) ? new URL(endpoint).origin : "http://localhost:4318";
}

/** The protocol to export by, or undefined if traces are off. Unlike the SDK, it takes no variables to mean off. */
export function otlpProtocol(log: Logger, env = process.env): "http/protobuf" | "http/json" | undefined {
  if (env.OTEL_SDK_DISABLED?.trim().toLowerCase() === "true") return undefined;
  const exporter = env.OTEL_TRACES_EXPORTER?.trim() || (otlpVariable("ENDPOINT", env) ? "otlp" : "none");
  if (exporter === "none") return undefined;
  const protocol = otlpVariable("PROTOCOL", env) ?? "http/protobuf";
  if (!exporter.split(/\s*,\s*/).includes("otlp"))
    log.warn({}, "traces are off: only OTLP is supported; set OTEL_TRACES_EXPORTER to otlp or none");
  else if (protocol === "http/protobuf" || protocol === "http/json") return protocol;
  else log.warn({}, "traces are off: set OTEL_EXPORTER_OTLP_PROTOCOL to http/protobuf or http/json");
  return undefined;
}
