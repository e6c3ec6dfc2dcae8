import type { ObjectRef } from "../../../events/request.ts";
import { ShardloopError } from "../../base/errors.ts";
import { resourceName } from "../../kube/objects.ts";
import { classifyError, describeFailure, HandlerMistakeError } from "../errors.ts";
import type { ReviewReport } from "../observer.ts";
import { refTo } from "../routing.ts";
import { callHook, type HookCall } from "./call.ts";
import { type ActiveHook, isKnownByPlural } from "./hook.ts";
import type { HookResult } from "./result.ts";

const MAX_NAME_LENGTH = 253;
const MAX_MESSAGE_LENGTH = 400;
const WITHHELD = "(not kept, since it may quote the Secret)";

export type Answer = { readonly result: HookResult } | { readonly error: unknown };

export function answerOf(call: HookCall): Promise<Answer> {
  return callHook(call).then(
    (result) => ({ result }),
    (error: unknown) => ({ error }),
  );
}

/** Callers are not trusted, and not every store takes a NUL or half a surrogate pair. */
function clipped(text: string, length: number): string {
  const short = text.length > length ? `${text.slice(0, length - 3)}...` : text;
  return short.replace(/[\p{Cc}\p{Cs}]/gu, " ");
}

function failureOf(error: unknown, hook: ActiveHook, mayQuote: boolean): string {
  if (classifyError(error).is === "timeout") {
    return `${hook.type} did not answer within its timeout of ${hook.timeoutSeconds}s. Check whatever it calls, or raise its timeout.`;
  }
  const cause = error instanceof Error ? (error.cause ?? error) : error;
  // A parser quotes its input.
  const isSafe = error instanceof ShardloopError || !(cause instanceof SyntaxError);
  if (mayQuote ? isSafe : error instanceof HandlerMistakeError) return describeFailure(error);
  const site = error instanceof Error && error.cause ? /^\S+:\d+:\d+: /.exec(error.message)?.[0] : undefined;
  const name = cause instanceof Error ? cause.name : "An error";
  return `${site ?? ""}${error instanceof ShardloopError ? error.code : name}, whose message may quote the object`;
}

/** All that may be stored, logged or shown of a review. It has no value from the object but what a message quotes. */
export function describeReview(
  { hook, kind, request }: HookCall,
  answer: Answer,
  enforced: boolean,
): Omit<ReviewReport, "durationMs"> {
  const { name, generateName }: { name?: string; generateName?: string } = request.object.metadata;
  const { kind: sent }: { kind?: unknown } = request.object;
  const isNamedBySender = isKnownByPlural(kind) && typeof sent === "string";
  const type = { group: kind.group, kind: isNamedBySender ? clipped(sent, MAX_NAME_LENGTH) : kind.kind };
  const object: ObjectRef = refTo(type, {
    name: clipped(name || generateName || "", MAX_NAME_LENGTH),
    namespace: kind.namespaced ? clipped(request.namespace ?? "", MAX_NAME_LENGTH) : undefined,
  });
  const about = {
    handler: hook.handler,
    hook: hook.name,
    type: hook.type,
    object,
    generateName: generateName ? clipped(generateName, MAX_NAME_LENGTH) : undefined,
    operation: request.operation,
    user: clipped(request.user.username, MAX_NAME_LENGTH),
  };
  const mayQuote = resourceName(kind) !== "secrets";
  const ending = (outcome: ReviewReport["outcome"], message: string): Omit<ReviewReport, "durationMs"> => ({
    ...about,
    outcome,
    message: clipped(message, MAX_MESSAGE_LENGTH),
  });
  if ("error" in answer) return ending("failed", failureOf(answer.error, hook, mayQuote));
  const { deny, patch } = answer.result;
  if (deny !== undefined) return ending(enforced ? "refused" : "would-refuse", mayQuote ? deny : WITHHELD);
  if (patch.length === 0) return { ...about, outcome: "allowed" };
  const changes = patch.map(({ op, path }) => `${op === "add" ? "sets" : "removes"} ${path}`);
  return ending(enforced ? "patched" : "would-patch", changes.join(", "));
}
