import { cloneJson, isRecord } from "../../base/json.ts";
import type { LargeIntegers } from "../../base/large-integers.ts";
import { pathOfNonNumber } from "../decide/result.ts";
import { HandlerMistakeError } from "../errors.ts";
import type { ActiveHook } from "./hook.ts";
import { type PatchOperation, toJsonPatch } from "./json-patch.ts";
import { mistypedMetadata } from "./metadata.ts";
import type { ReviewRequest } from "./wire.ts";

const MAX_MESSAGE_LENGTH = 4096;
const MAX_WARNINGS = 32;

export interface HookResult {
  readonly deny?: string;
  readonly warnings: readonly string[];
  readonly patch: readonly PatchOperation[];
  /** What `patch` was made from. */
  readonly mergePatch: object;
}

/** What a hook returned. A mistake in it is a failure, since read loosely it would allow what was to be refused. */
export function checkHookResult(
  result: unknown,
  { type }: ActiveHook,
  { object, operation }: ReviewRequest,
  integers: LargeIntegers,
): HookResult {
  function refuse(problem: string): never {
    throw new HandlerMistakeError(`The result of ${type} is not valid: ${problem}. Correct the handler.`);
  }
  if (result === undefined || result === null)
    refuse('it returned nothing. Write `return {}` to allow, or `return { deny: "why" }`');
  if (!isRecord(result)) refuse('it is not an object. Return {} to allow, or { deny: "why" }');
  const keys = type === "mutate" ? ["patch", "deny", "warnings"] : ["deny", "warnings"];
  const stray = Object.keys(result).find((key) => !keys.includes(key));
  if (stray !== undefined) refuse(`it has the key ${JSON.stringify(stray)}, and may have ${keys.join(", ")}`);

  const [deny, warnings, patch] = [result.deny ?? undefined, result.warnings ?? [], result.patch ?? {}];
  if (deny !== undefined && (typeof deny !== "string" || deny === ""))
    refuse("deny must be a message, or be left out");
  if (!Array.isArray(warnings) || !warnings.every((warning) => typeof warning === "string"))
    refuse("warnings must be a list of messages");
  if (!isRecord(patch)) refuse('patch must be a merge patch, such as { metadata: { labels: { a: "b" } } }');
  const path = pathOfNonNumber(patch);
  if (path !== undefined) refuse(`patch.${path.join(".")} is NaN, infinite or an invalid date`);

  const exact = integers.restore(patch, () =>
    refuse(
      "the patch copies one of several large integers that are the same as numbers. Give it as a BigInt",
    ),
  );
  const mistake = mistypedMetadata(cloneJson(exact));
  if (mistake !== undefined) refuse(`patch.${mistake}`);
  const operations = deny === undefined && Object.keys(patch).length > 0 ? toJsonPatch(object, exact) : [];
  if (operation === "DELETE" && operations.length > 0) refuse("a DELETE cannot be patched");
  return {
    deny: deny?.slice(0, MAX_MESSAGE_LENGTH),
    // The API server drops a warning that has a control character.
    warnings: warnings
      .slice(0, MAX_WARNINGS)
      .map((warning) => warning.slice(0, MAX_MESSAGE_LENGTH).replace(/\p{Cc}+/gu, " ")),
    patch: operations,
    mergePatch: patch,
  };
}
