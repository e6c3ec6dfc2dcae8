import { type Clock, systemClock } from "../../base/clock.ts";
import { ShardloopError } from "../../base/errors.ts";
import type { Store } from "../../engine/index.ts";

/** For what starts before its store does. Until there is one, every call rejects at once. */
export function lateStore(current: () => Store | undefined): Store {
  const required = (): Store => {
    const store = current();
    if (store !== undefined) return store;
    throw new ShardloopError("STORE_UNAVAILABLE", "The store has not been opened yet. The log says why.");
  };
  return {
    get: async (key) => required().get(key),
    put: async (key, write) => required().put(key, write),
    delete: async (key, revision) => required().delete(key, revision),
    list: async (partition, query) => required().list(partition, query),
    get fleet() {
      return current()?.fleet;
    },
  };
}

/** The store's time once that is known, since replicas must agree on it. */
export function lateClock(current: () => Clock | undefined): Clock {
  return { ...systemClock, now: () => (current() ?? systemClock).now() };
}
