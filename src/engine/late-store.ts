import { ShardloopError } from "../base/errors.ts";
import type { Store } from "./store.ts";

/** For what starts before its store is known. While `find` gives none, every call rejects, and says what is `missing`. */
export function lateStore(
  find: () => Store | undefined | Promise<Store | undefined>,
  fleet: () => Store | undefined,
  missing: string,
): Store {
  const required = async (): Promise<Store> => {
    const store = await find();
    if (store !== undefined) return store;
    throw new ShardloopError("STORE_UNAVAILABLE", `${missing} The log says why.`);
  };
  return {
    get: async (key) => (await required()).get(key),
    put: async (key, write) => (await required()).put(key, write),
    delete: async (key, revision) => (await required()).delete(key, revision),
    list: async (partition, query) => (await required()).list(partition, query),
    get fleet() {
      return fleet();
    },
  };
}
