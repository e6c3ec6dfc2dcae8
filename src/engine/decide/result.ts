import * as z from "zod";
// Through z.core it would bring all of zod's locales into the bundles.
import { toDotPath } from "zod/v4/core";
import type { Action } from "../../api/actions.ts";
import { type Result, TerminalError } from "../../api/handler.ts";
import { type Note, warn } from "../../api/notes.ts";
import { isRecord } from "../../base/json.ts";
import type { KubeObject } from "../../kube/objects.ts";

// Nothing has type-checked a user's handler. These schemas refuse only what would do harm, or could not be
// stored: a null where nothing is meant, or an unknown key, passes.

const MAX_NAME_LENGTH = 32_000;
const MAX_EVENTS = 2000;

const isFunction = z.custom((value) => typeof value === "function", "expected a function");
const fields = z.custom(isRecord, "expected an object of fields");
/** JSON has only null for these, and in a patch a null removes the field. */
export function pathOfNonNumber(value: unknown): string[] | undefined {
  if (typeof value === "number" || value instanceof Date)
    return Number.isFinite(Number(value)) ? undefined : [];
  for (const [key, item] of typeof value === "object" && value !== null ? Object.entries(value) : []) {
    const path = pathOfNonNumber(item);
    if (path !== undefined) return [key, ...path];
  }
  return undefined;
}

const written = fields.superRefine((value, context) => {
  const path = pathOfNonNumber(value);
  if (path !== undefined)
    context.addIssue({ code: "custom", path, message: "it is NaN, infinite or an invalid date" });
});
const name = z.string().min(1).max(MAX_NAME_LENGTH);
const subject = z.object({
  apiVersion: z.string(),
  kind: name,
  metadata: z.object({ name, namespace: name.optional() }),
});
const event = z.object({ message: z.string() }).nullish();
const explained = { reason: z.string(), event };

const actionSchema = z.discriminatedUnion(
  "verb",
  [
    z.object({ verb: z.literal("delete"), object: fields, ...explained }),
    z.object({ verb: z.literal("patch"), object: fields, patch: written, ...explained }),
    z.object({
      verb: z.enum(["apply", "create"]),
      manifest: written.pipe(z.object({ apiVersion: z.string(), kind: z.string() })),
      owner: z.boolean().optional(),
      ...explained,
    }),
    z.object({
      verb: z.literal("prune"),
      kinds: z.array(z.object({ plural: z.string(), check: isFunction })),
      namespace: name.optional(),
      ...explained,
    }),
    z.object({ verb: z.literal("effect"), run: isFunction, deletes: z.boolean().optional(), ...explained }),
  ],
  "expected what remove, patch, patchStatus, setConditions, apply, create, prune or effect returns",
);

const noteSchema = z.discriminatedUnion(
  "type",
  [
    z.object({ type: z.enum(["keep", "wait", "info", "warning"]), object: subject, ...explained }),
    z.object({ type: z.literal("later"), action: actionSchema, event }),
  ],
  "expected what keep, wait, info, warn or later returns",
);

const resultSchema = z.object({
  actions: z.array(actionSchema),
  notes: z
    .array(noteSchema)
    .refine(
      (notes) => notes.filter((note) => note.event).length <= MAX_EVENTS,
      `at most ${MAX_EVENTS} may have an event`,
    ),
  failure: z.string().optional(),
  requeueParts: z.array(z.string()).optional(),
});

export type CheckedResult = Result & { readonly actions: readonly Action[]; readonly notes: readonly Note[] };

const KEYS: Record<keyof Result, true> = {
  actions: true,
  notes: true,
  state: true,
  requeueAfter: true,
  requeueParts: true,
  failure: true,
  gauges: true,
  slot: true,
  routine: true,
};

/** A key that the engine does not know is most likely mistyped, but must not fail a released handler. */
export function withUnknownKeysNoted(result: CheckedResult, object: KubeObject): CheckedResult {
  const unknown = Object.keys(result).filter((key) => !Object.hasOwn(KEYS, key));
  if (unknown.length === 0) return result;
  const message = `the handler's result has ${unknown.join(" and ")}, which is ignored. Its keys are ${Object.keys(KEYS).join(", ")}`;
  return { ...result, notes: [...result.notes, warn(object, message)] };
}

function refuse(field: string, problem: string): never {
  throw new TerminalError(
    `The handler's result is not valid at ${field}, so nothing was written: ${problem}. Correct the handler.`,
  );
}

function listOf(value: unknown): unknown {
  return typeof value === "object" && value !== null && Symbol.iterator in value
    ? [...(value as Iterable<unknown>)]
    : (value ?? undefined);
}

/** What a handler returned, in a form that the rest of the engine can rely on. */
export function checkResult(returned: unknown): CheckedResult {
  if ([returned].flat().some((one) => isRecord(one) && "verb" in one && "reason" in one)) {
    refuse("actions", "it returned actions by themselves, where { actions: [...] } was expected");
  }
  const given: Result = isRecord(returned) ? returned : {};
  // Ignored, this mistake would let a finalizer go without its cleanup.
  if ("action" in given && given.actions === undefined) refuse("action", "the key is actions");
  const result = {
    ...given,
    actions: listOf(given.actions) ?? [],
    notes: listOf(given.notes) ?? [],
    requeueParts: listOf(given.requeueParts),
    slot: given.slot || undefined,
  };
  const [issue] = resultSchema.safeParse(result).error?.issues ?? [];
  if (issue !== undefined) refuse(toDotPath(issue.path), issue.message.replace(/^Invalid input: /, ""));
  return result as CheckedResult;
}
