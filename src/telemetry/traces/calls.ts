import { ShardloopError } from "../../base/errors.ts";
import type { ClusterCalls, SpanAttributes } from "../../engine/index.ts";
import { type GroupResource, resourceName } from "../../kube/objects.ts";

/** Times are on the monotonic clock. */
export interface NotedCall {
  readonly name: string;
  readonly attributes: SpanAttributes;
  readonly startedAt: number;
  endedAt?: number;
  /** A code. A message could quote an object or a credential. */
  error?: string;
}

interface Place {
  readonly namespace?: string;
  readonly name?: string;
}

/** The same calls, each passed to `note` as it starts. No body, selector or proxied path is noted. */
export function notingCalls(calls: ClusterCalls, note: (call: NotedCall) => void): ClusterCalls {
  function start(verb: string, type?: GroupResource, place: Place = {}, subresource?: string): NotedCall {
    const resource = type && [resourceName(type), subresource].filter(Boolean).join("/");
    const attributes = {
      "shardloop.verb": verb,
      "shardloop.resource": resource,
      "k8s.namespace.name": place.namespace,
      "shardloop.object.name": place.name,
    };
    const call = { name: resource ? `${verb} ${resource}` : verb, attributes, startedAt: performance.now() };
    note(call);
    return call;
  }

  function fail(call: NotedCall, error: unknown): never {
    call.error = error instanceof ShardloopError ? error.code : "_OTHER";
    throw error;
  }

  async function ending<T>(call: NotedCall, result: Promise<T>): Promise<T> {
    try {
      return await result;
    } catch (error) {
      return fail(call, error);
    } finally {
      call.endedAt = performance.now();
    }
  }

  return {
    get sent() {
      return calls.sent;
    },
    get retryAfterMs() {
      return calls.retryAfterMs;
    },
    get: (type, key, options) => ending(start("get", type, key), calls.get(type, key, options)),
    list: (type, options) =>
      ending(start("list", type, { namespace: options?.namespace }), calls.list(type, options)),
    async *watch(type, options) {
      const call = start("watch", type, { namespace: options.namespace });
      try {
        yield* calls.watch(type, options);
      } catch (error) {
        fail(call, error);
      } finally {
        call.endedAt = performance.now();
      }
    },
    create: (type, manifest, options) =>
      ending(start("create", type, manifest.metadata), calls.create(type, manifest, options)),
    patch: (type, key, body, options) =>
      ending(start("patch", type, key, options?.subresource), calls.patch(type, key, body, options)),
    delete: (type, key, options) => ending(start("delete", type, key), calls.delete(type, key, options)),
    proxy(request) {
      const place = { namespace: request.namespace, name: request.service };
      return ending(start("get", { group: "", plural: "services" }, place, "proxy"), calls.proxy(request));
    },
    effect: (run) => ending(start("effect"), calls.effect(run)),
  };
}
