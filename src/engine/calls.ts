import type { LargeIntegers } from "../base/large-integers.ts";
import type { Cluster } from "../kube/cluster.ts";
import type { Deadline } from "./deadline.ts";
import { classifyError } from "./errors.ts";
import type { Turns } from "./rate-limit.ts";

/** The calls that a reconcile makes. */
export interface ClusterCalls
  extends Pick<Cluster, "get" | "list" | "create" | "patch" | "delete" | "proxy" | "watch"> {
  /** Runs a change outside the cluster, under the same last checks as a write. */
  effect<T>(run: (signal: AbortSignal) => Promise<T>): Promise<T>;
  /** How many writes and effects have passed those checks. */
  readonly sent: number;
  /** Set once the server has asked to be left alone, even if the handler caught that error. */
  readonly retryAfterMs: number | undefined;
}

/**
 * The cluster as one reconcile sees it: every call waits its turn, and none starts after the deadline.
 * `permitWrite` has the last word on each write, after the wait, and throws to stop it.
 */
export function limitedCalls(
  cluster: Cluster,
  turns: Turns,
  deadline: Deadline,
  permitWrite?: () => Promise<void>,
): ClusterCalls {
  const { signal } = deadline;
  let sent = 0;
  let toldToWait: unknown;

  async function lastChecks(): Promise<void> {
    await permitWrite?.();
    deadline.check();
  }

  async function inTurn<T>(call: () => Promise<T>, isWrite = false): Promise<T> {
    if (toldToWait !== undefined) throw toldToWait;
    await turns.take(signal);
    if (isWrite) await permitWrite?.();
    deadline.check();
    if (isWrite) sent++;
    try {
      return await call();
    } catch (error) {
      if (classifyError(error).retryAfterMs) toldToWait = error;
      throw error;
    }
  }

  const write = { signal, beforeRetry: lastChecks };
  return {
    get sent() {
      return sent;
    },
    get retryAfterMs() {
      return classifyError(toldToWait).retryAfterMs;
    },
    get: (type, key, options) => inTurn(() => cluster.get(type, key, { ...options, signal })),
    list: (type, options) => inTurn(() => cluster.list(type, { ...options, signal })),
    async *watch(type, options) {
      yield* await inTurn(async () => cluster.watch(type, { ...options, signal }));
    },
    create: (type, manifest, options) =>
      options?.dryRun
        ? inTurn(() => cluster.create(type, manifest, { ...options, signal }))
        : inTurn(() => cluster.create(type, manifest, { ...options, ...write }), true),
    patch: (type, key, body, options) =>
      inTurn(() => cluster.patch(type, key, body, { ...options, ...write }), true),
    delete: (type, key, options) => inTurn(() => cluster.delete(type, key, { ...options, ...write }), true),
    proxy: (request) =>
      inTurn(() =>
        cluster.proxy({
          ...request,
          signal: request.signal ? AbortSignal.any([signal, request.signal]) : signal,
        }),
      ),
    async effect(run) {
      await permitWrite?.();
      deadline.check();
      sent++;
      return run(signal);
    },
  };
}

export function notingIntegers(calls: ClusterCalls, integers: LargeIntegers): ClusterCalls {
  return {
    ...calls,
    get: async (...args) => integers.learn(await calls.get(...args)),
    async list(...args) {
      const page = await calls.list(...args);
      for (const item of page.items) integers.learn(item);
      return page;
    },
  };
}
