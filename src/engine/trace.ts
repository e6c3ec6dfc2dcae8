import { ShardloopError } from "../base/errors.ts";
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
  /** The code or class of what was thrown. */
  readonly errorType?: string;
  readonly durationMs: number;
  readonly attributes: SpanAttributes;
}

/** Notes calls, and makes spans of them only at `end`. So one that is never ended costs next to nothing. */
export interface Trace {
  follow(calls: ClusterCalls): ClusterCalls;
  /** Ends one span, whose children are the calls since the last. */
  end(summary: SpanSummary): void;
}

/** Never the error's `name` or `code` if a handler made it, since it could have put anything there. */
export function errorTypeOf(error: unknown): string {
  if (error instanceof ShardloopError) return error.code;
  return (error instanceof Error && error.constructor.name) || "_OTHER";
}

export function traced(calls: ClusterCalls, trace: Trace | undefined): ClusterCalls {
  return trace?.follow(calls) ?? calls;
}
