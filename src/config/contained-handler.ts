import type { Effect } from "../api/actions.ts";
import type { Admission, AdmissionContext } from "../api/admission.ts";
import type { Context, Handler } from "../api/handler.ts";
import { onAbort } from "../base/abort.ts";
import { isRecord } from "../base/json.ts";
import type { KubeObject } from "../kube/objects.ts";
import { AbandonedCalls } from "./abandoned-calls.ts";
import { logStrayErrors, newOrigin, type Origin, runAs } from "./stray-errors.ts";
import { DECIDING, type Method, withEffects, withMethods, wrappedHooks } from "./throw-site.ts";

/** The lists whose entries have functions of their own. */
const WATCHING = new Set(["watches", "outsideEvents"]);

const REVIEWING = new Set(["mutate", "validate"]);

const containedWatches = new WeakSet<object>();

async function* pagesAsEngine(pages: AsyncIterable<unknown>): AsyncGenerator<unknown> {
  const iterator = pages[Symbol.asyncIterator]();
  const next = (): Promise<IteratorResult<unknown>> => runAs(undefined, () => iterator.next());
  try {
    for (let page = await next(); !page.done; page = await next()) yield page.value;
  } finally {
    await runAs(undefined, () => iterator.return?.());
  }
}

/** What the engine starts for a read, such as a connection, stays its own. The answer is the handler's. */
function readerAsEngine<Reader extends object>(reader: Reader): Reader {
  return withMethods(reader, (read) => (...args) => {
    const answer = runAs(undefined, () => read(...args));
    if (answer instanceof Promise) return answer.then((value) => value);
    return isRecord(answer) && Symbol.asyncIterator in answer
      ? pagesAsEngine(answer as AsyncIterable<unknown>)
      : answer;
  });
}

/** Calls a handler's function as the handler, and counts the call if it outlasts its signal. */
function callUntil(
  signal: AbortSignal,
  { origin, abandoned, uid }: { origin: Origin; abandoned: AbandonedCalls; uid: string },
  call: (signal: AbortSignal) => unknown,
): unknown {
  // A signal of its own, because listeners run as whoever aborts.
  const own = new AbortController();
  if (signal.aborted) own.abort(signal.reason);
  onAbort(signal, (reason) => runAs(origin, () => own.abort(reason)));
  const result = runAs(origin, () => call(own.signal));
  if (!(result instanceof Promise)) return result;
  return result.finally(onAbort(signal, () => abandoned.add(uid, result)));
}

function containedDecision(decide: Method, origin: Origin, abandoned: AbandonedCalls): Method {
  return (...args) => {
    const [object, context] = args as [KubeObject, Context | undefined];
    // A unit test may call it with less than the engine gives.
    if (context?.signal === undefined) return runAs(origin, () => decide(...args));
    const caller = { origin, abandoned, uid: object.metadata.uid };
    abandoned.requireRoom(caller.uid);
    const cluster = readerAsEngine(context.cluster);
    const result = callUntil(context.signal, caller, (signal) =>
      decide(object, { ...context, signal, cluster }),
    );
    return withEffects(result, (run) => (...effectArgs) => {
      const [given] = effectArgs as Parameters<Effect>;
      return callUntil(given.signal, caller, (signal) => run({ ...given, signal }));
    });
  };
}

function containedReview(review: Method, origin: Origin, abandoned: AbandonedCalls): Method {
  return (...args) => {
    const [object, context] = args as [KubeObject, AdmissionContext | undefined];
    if (context?.signal === undefined) return runAs(origin, () => review(...args));
    // A new object has no lasting identity, so the calls are counted by namespace.
    const caller = { origin, abandoned, uid: `namespace ${object.metadata.namespace ?? ""}` };
    abandoned.requireRoomForReview(caller.uid);
    const cluster = readerAsEngine(context.cluster);
    return callUntil(context.signal, caller, (signal) => review(object, { ...context, signal, cluster }));
  };
}

/**
 * A user's handler, with its faults kept to itself: what its functions leave uncaught is known to be
 * theirs, and calls that ignore their deadline do not pile up.
 */
export function containHandler<T extends Handler | Admission>(handler: T, origin: Origin): T {
  const { watches, outsideEvents, finalizer, evidence } = handler as Partial<Handler>;
  origin.name = handler.name;
  const abandoned = new AbandonedCalls();
  const contained = (method: Method, name: string): Method => {
    if (DECIDING.has(name)) return containedDecision(method, origin, abandoned);
    if (REVIEWING.has(name)) return containedReview(method, origin, abandoned);
    return (...args) => runAs(origin, () => method(...args));
  };
  // In place, because a handler names its other watches by identity.
  const containWatches = (watches: unknown): unknown => {
    for (const watch of Array.isArray(watches) ? watches : []) {
      if (!isRecord(watch) || Object.isFrozen(watch) || containedWatches.has(watch)) continue;
      containedWatches.add(Object.assign(watch, withMethods(watch, contained)));
    }
    return watches;
  };
  containWatches(watches);
  containWatches(outsideEvents);
  const copy = withMethods(handler, (method, name) =>
    contained(WATCHING.has(name) ? (...args) => containWatches(method(...args)) : method, name),
  );
  return Object.assign(
    copy,
    finalizer && { finalizer: withMethods(finalizer, contained) },
    evidence && { evidence: withMethods(evidence, contained) },
    wrappedHooks(handler, contained),
  );
}

/** For a Lambda bundle, whose handlers load before the function has its logger. */
export async function importContained<T extends Handler | Admission>(
  key: string,
  load: () => Promise<{ default: T }>,
): Promise<T> {
  logStrayErrors({
    error: (fields, message) =>
      process.stdout.write(`${JSON.stringify({ level: "ERROR", message, ...fields })}\n`),
  });
  const origin = newOrigin(key, []);
  return containHandler((await runAs(origin, load)).default, origin);
}
