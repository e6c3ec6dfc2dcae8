import { relative } from "node:path";
import type { Admission } from "../api/admission.ts";
import type { Handler } from "../api/handler.ts";
import { messageOf, ShardloopError } from "../base/errors.ts";
import { isRecord } from "../base/json.ts";

/** The functions that take an object and a context. */
export const DECIDING: ReadonlySet<string> = new Set(["reconcile", "finalize", "release"]);

/** The innermost place in the error's stack that is in one of the files, as `file:line:column`. */
export function throwSite(error: unknown, files: readonly string[]): string | undefined {
  if (!(error instanceof Error)) return undefined;
  // The message may quote another stack.
  const frames = (error.stack ?? "").replace(error.message, "").split("\n");
  for (const frame of frames) {
    const [, start = "", position] = /^\s+at (.*):(\d+:\d+)\)?$/.exec(frame) ?? [];
    const file = files.find((path) => start.endsWith(path));
    if (file !== undefined) return `${relative(process.cwd(), file)}:${position}`;
  }
  return undefined;
}

function locating<Args extends unknown[]>(
  call: (...args: Args) => unknown,
  files: readonly string[],
): (...args: Args) => unknown {
  const rethrow = (error: unknown): never => {
    // The engine acts on the class of its own errors, and they name their cause already.
    // A bad name is the exception: it is a mistake at one place in the handler.
    const isEngines = error instanceof ShardloopError && error.code !== "KUBE_NAME_INVALID";
    const site = isEngines ? undefined : throwSite(error, files);
    if (site === undefined) throw error;
    const located = new Error(`${site}: ${messageOf(error)}`, { cause: error });
    throw Object.assign(located, { stack: (error as Error).stack });
  };
  return (...args) => {
    try {
      const result = call(...args);
      return result instanceof Promise ? result.catch(rethrow) : result;
    } catch (error) {
      return rethrow(error);
    }
  };
}

export type Method = (...args: unknown[]) => unknown;

/** A copy with each of its own functions wrapped. */
export function withMethods<T extends object>(
  original: T,
  wrap: (method: Method, name: string) => Method,
): T {
  const copy: T = Object.create(Object.getPrototypeOf(original));
  const entries = Object.entries(original).map(([key, value]) => [
    key,
    typeof value === "function" ? wrap(value.bind(original), key) : value,
  ]);
  return Object.assign(copy, Object.fromEntries(entries));
}

/** A handler's result, or the promise of one, with the function of each of its effects wrapped. */
export function withEffects(result: unknown, wrap: (run: Method) => Method): unknown {
  if (result instanceof Promise) return result.then((settled) => withEffects(settled, wrap));
  if (!isRecord(result) || !Array.isArray(result.actions)) return result;
  const actions = result.actions.map((action: unknown) =>
    isRecord(action) && action.verb === "effect" ? withMethods(action, wrap) : action,
  );
  return { ...result, actions };
}

/** The key `admission` of a handler that has it, with the functions of each entry wrapped. */
export function wrappedHooks(
  handler: Handler | Admission,
  wrap: (method: Method, name: string) => Method,
): { admission: unknown } | undefined {
  const { admission } = handler as Partial<Handler>;
  const each = (entries: unknown): unknown =>
    Array.isArray(entries) ? entries.map((one) => (isRecord(one) ? withMethods(one, wrap) : one)) : entries;
  if (typeof admission !== "function") return admission && { admission: each(admission) };
  return { admission: wrap((options) => each(admission.call(handler, options)), "admission") };
}

/** The same handler, but what its functions throw starts with the place, for `explain`, `plan` and the log. */
export function withThrowSites<T extends Handler | Admission>(handler: T, files: readonly string[]): T {
  const locate = (method: Method): Method => locating(method, files);
  const wrap = (method: Method, name: string): Method =>
    locate(DECIDING.has(name) ? (...args) => withEffects(method(...args), locate) : method);
  const { finalizer } = handler as Partial<Handler>;
  return Object.assign(
    withMethods(handler, wrap),
    finalizer && { finalizer: withMethods(finalizer, wrap) },
    wrappedHooks(handler, wrap),
  );
}
