import { describeObject } from "../../events/request.ts";
import { ownKinds } from "../api/declarations.ts";
import { messageOf, ShardloopError } from "../base/errors.ts";
import {
  type Address,
  checkCluster,
  isAlive,
  isInNamespaces,
  listOwnObjects,
  newRequest,
  ownershipOf,
  ownKindOf,
  reachableShard,
  readCheckpoint,
  readLease,
} from "../engine/index.ts";
import type { Cluster } from "../kube/cluster.ts";
import { type Live, lookUp, type MaybeCluster } from "./explain/live.ts";
import { type ObjectName, resolveObject, unknownName } from "./names.ts";
import type { Operator } from "./operator.ts";
import { refuseIfElsewhere } from "./waves.ts";

export interface Requested {
  readonly handler: string;
  readonly objects: number;
  readonly error?: string;
}

/** Where the requests for an object would go. */
export async function reconcileAddresses(
  { settings, store }: Operator,
  cluster: MaybeCluster,
  name: ObjectName,
): Promise<{ addresses: Address[]; live: Live }> {
  const elsewhere = settings.elsewhere?.handlers ?? [];
  const kinds = [...settings.handlers, ...elsewhere].flatMap(({ definition }) => ownKinds(definition));
  const { type, object } = await resolveObject(
    name,
    kinds,
    "kind that an enabled handler reconciles",
    cluster,
  );
  if (!settings.handlers.some((one) => ownKindOf(one, object)))
    refuseIfElsewhere(settings, elsewhere.find((one) => ownKindOf(one, object))?.definition.name);
  const live = await lookUp(cluster, store, type, object);
  const addresses: Address[] = [];
  for (const handler of settings.handlers.filter((one) => ownKindOf(one, object))) {
    const { definition } = handler;
    const checkpoint = await readCheckpoint(store, definition.name, object);
    if (checkpoint === undefined && (live.state === "absent" || !isInNamespaces(settings.namespaces, object)))
      continue;
    const ownership =
      live.state === "found"
        ? ownershipOf(settings, handler, { ref: object, object: live, hasSlot: true })
        : undefined;
    const shard = reachableShard(settings, ownership?.shard ?? checkpoint?.shard);
    addresses.push({ handler: definition.name, object, shard });
  }
  if (addresses.length === 0) {
    const why =
      live.state === "absent"
        ? "does not exist. Check the name and the namespace"
        : "is outside the config's namespaces, so it is never reconciled";
    throw new ShardloopError("NOTHING_TO_RECONCILE", `${describeObject(object)} ${why}.`);
  }
  return { addresses, live };
}

/** Asks each handler of the object's kind to reconcile it, whatever its back-off. */
export async function requestReconcile(
  operator: Operator,
  cluster: MaybeCluster,
  name: ObjectName,
): Promise<Address[]> {
  const { addresses } = await reconcileAddresses(operator, cluster, name);
  await operator.bus.publish(addresses.map((address) => newRequest(operator, address, "manual")));
  return addresses;
}

/** Asks one handler, or each, to reconcile all of its objects, whatever their back-off. */
export async function requestAll(operator: Operator, cluster: Cluster, only?: string): Promise<Requested[]> {
  const { settings, store, bus } = operator;
  const names = settings.handlers.map(({ definition }) => definition.name);
  refuseIfElsewhere(operator.settings, only);
  if (only !== undefined && !names.includes(only)) throw unknownName("handler", only, names);
  await checkCluster({ store, cluster });
  const results = [];
  for (const handler of settings.handlers) {
    const result = { handler: handler.definition.name, objects: 0 };
    if ((only ?? result.handler) !== result.handler) continue;
    try {
      for await (const page of listOwnObjects({ ...operator, cluster }, handler, { metadataOnly: true })) {
        await bus.publish(page.map(({ address }) => newRequest(operator, address, "manual")));
        result.objects += page.length;
      }
      results.push(result);
    } catch (error) {
      results.push({ ...result, error: messageOf(error) });
    }
  }
  return results;
}

/** Returns dead letters to their queue, for one shard or all, and for one cluster of a fleet or all. */
export async function redrive(
  { settings, queues }: Operator,
  only?: string,
  cluster?: string,
): Promise<{ shard: string; moved: number }[]> {
  const names = settings.shards.map(({ name }) => name);
  if (only !== undefined && !names.includes(only)) throw unknownName("shard", only, names);
  const results = [];
  for (const shard of only === undefined ? names : [only])
    results.push({ shard, moved: await queues.redrive(shard, cluster) });
  return results;
}

export async function isForwarding({ store, clock }: Operator): Promise<boolean> {
  return isAlive(await readLease(store), clock.now());
}
