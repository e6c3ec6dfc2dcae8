import type { ClusterCalls } from "./calls.ts";

/** Names, codes and numbers only: never a message, a reason or anything from an object's body. */
export type SpanAttributes = Readonly<Record<string, string | number | boolean | string[] | undefined>>;

export interface SpanSummary {
  readonly type: "reconcile" | "review";
  readonly cluster: string;
  readonly handler: string;
  readonly object: { readonly kind: string; readonly namespace?: string; readonly name?: string };
  readonly outcome: string;
  readonly failed: boolean;
  readonly durationMs: number;
  readonly attributes: SpanAttributes;
}

/** Notes calls, and makes spans of them only at `end`. So one that is never ended costs next to nothing. */
export interface Trace {
  follow(calls: ClusterCalls): ClusterCalls;
  /** Ends one span, whose children are the calls since the last. */
  end(summary: SpanSummary): void;
}

export function traced(calls: ClusterCalls, trace: Trace | undefined): ClusterCalls {
  return trace?.follow(calls) ?? calls;
}
