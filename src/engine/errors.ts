import { describeObject, type ObjectRef } from "../../events/request.ts";
import { TerminalError } from "../api/handler.ts";
import { formatDuration } from "../base/duration.ts";
import { messageOf, ShardloopError } from "../base/errors.ts";
import { ApiError, KindNotServedError, VersionNotServedError } from "../kube/errors.ts";
import type { Outcome } from "./outcomes.ts";

export class StoreError extends ShardloopError {}

export class DeadlineError extends ShardloopError {
  constructor(timeoutMs: number, remedy = "Check the API server and whatever else the handler calls") {
    super(
      "RECONCILE_TIMEOUT",
      `The reconcile did not finish within ${formatDuration(timeoutMs)}. ${remedy}, or raise limits.reconcileTimeout.`,
    );
  }
}

/** The object changed after it was read, so the decision must be made again. */
export class StaleReadError extends Error {
  constructor(ref: ObjectRef, cause: unknown) {
    super(`${describeObject(ref)} keeps changing between the read and the write. It will be tried again.`, {
      cause,
    });
  }
}

/** Why an action cannot be made yet. Nothing has failed, and the actions after it wait too. */
export interface Block {
  readonly outcome: Extract<Outcome, "paused" | "blocked" | "over-budget" | "waiting-for-slot">;
  readonly code: string;
  readonly message: string;
  /** When it may have passed. */
  readonly retryAt?: number;
}

export class BlockedError extends ShardloopError {
  readonly block: Block;

  constructor(block: Block) {
    super(block.code, block.message);
    this.block = block;
  }
}

/** A server that asks for a longer wait gets this one. */
const MAX_RETRY_AFTER_MS = 5 * 60_000;

export type ErrorClass =
  // The API server's answers.
  | "kind-not-served"
  | "version-not-served"
  | "bad-request"
  | "forbidden"
  | "not-found"
  | "conflict"
  | "expired"
  | "denied"
  | "overloaded"
  // The engine's own.
  | "timeout"
  | "blocked"
  | "stale-read"
  | "terminal"
  | "store-unusable"
  /** Any other failure whose message names its cause, such as a network's. */
  | "known"
  /** Probably a bug, so its stack is worth having. */
  | "unexpected";

export interface ClassifiedError {
  readonly is: ErrorClass;
  /** The server said no, so nothing was written and sending the same again will not help. */
  readonly refused: boolean;
  /** The HTTP status, if the API server answered. */
  readonly status?: number;
  /** How long the server asked to be left alone. */
  readonly retryAfterMs?: number;
}

const BY_STATUS: Readonly<Record<number, ErrorClass>> = {
  400: "bad-request",
  403: "forbidden",
  404: "not-found",
  409: "conflict",
  410: "expired",
  429: "overloaded",
};

function classOf(error: unknown): ErrorClass {
  if (error instanceof ApiError)
    return BY_STATUS[error.status] ?? (error.status < 500 ? "denied" : "overloaded");
  if (error instanceof KindNotServedError) return "kind-not-served";
  if (error instanceof VersionNotServedError) return "version-not-served";
  if (error instanceof DeadlineError) return "timeout";
  if (error instanceof BlockedError) return "blocked";
  if (error instanceof StaleReadError) return "stale-read";
  if (error instanceof TerminalError) return "terminal";
  if (error instanceof StoreError && error.code !== "STORE_CONTENDED") return "store-unusable";
  return error instanceof ShardloopError ? "known" : "unexpected";
}

/** A mistake in a handler's code, in the engine's words. Unlike the handler's own errors, it quotes no value. */
export class HandlerMistakeError extends TerminalError {
  override readonly name = "TerminalError";
}

const MAX_CAUSES = 5;

/** A failure's message, with those of its causes: "fetch failed" alone says nothing. */
export function describeFailure(error: unknown): string {
  let text = messageOf(error);
  let link = error;
  for (let depth = 0; depth < MAX_CAUSES; depth++) {
    // The engine's own errors say all that may be said of their cause.
    if (!(link instanceof Error) || !["unexpected", "terminal"].includes(classOf(link))) break;
    const { message } = link;
    link = link.cause ?? (link instanceof AggregateError ? link.errors[0] : undefined);
    if (link === undefined || link === null) break;
    const said = messageOf(link);
    if (message.includes(said) || said === "AggregateError") continue;
    // A parser quotes its input, which may be a secret.
    text += `, caused by: ${link instanceof SyntaxError ? link.name : said}`;
  }
  return text;
}

/** What a failure means. The engine decides by this, and never by an error's type, status or words. */
export function classifyError(error: unknown): ClassifiedError {
  const is = classOf(error);
  if (!(error instanceof ApiError)) return { is, refused: false };
  return {
    is,
    refused: is !== "overloaded",
    status: error.status,
    retryAfterMs: error.retryAfterMs && Math.min(error.retryAfterMs, MAX_RETRY_AFTER_MS),
  };
}
