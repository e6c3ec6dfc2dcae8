import type { Store } from "../store.ts";

/** The home of the cluster that the installation served before it became a fleet. */
export const FIRST_HOME = "";

/** A home is what the partitions of one cluster's records begin with. */
export function homeNamed(name: string): string {
  return `cluster/${name}/`;
}

export function viewOf(store: Store, home: () => string | Promise<string>): Store {
  const at = async (partition: string): Promise<string> => (await home()) + partition;
  return {
    get: async ({ partition, id }) => store.get({ partition: await at(partition), id }),
    put: async ({ partition, id }, write) => store.put({ partition: await at(partition), id }, write),
    delete: async ({ partition, id }, revision) =>
      store.delete({ partition: await at(partition), id }, revision),
    list: async (partition, query) => store.list(await at(partition), query),
  };
}

/** The records that are no one cluster's: the fleet's pauses, budget and inventory. */
export function fleetStoreOf(store: Store): Store {
  return viewOf(store, () => "fleet/");
}

/** A view of the store at one cluster's home. */
export function storeAt(store: Store, home: () => string | Promise<string>): Store {
  return { ...viewOf(store, home), fleet: fleetStoreOf(store) };
}
