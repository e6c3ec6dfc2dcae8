import * as z from "zod";
import { Namespace } from "../../api/kinds.ts";
import { ShardloopError } from "../../base/errors.ts";
import type { Cluster } from "../../kube/cluster.ts";
import { StoreError } from "../errors.ts";
import type { Store } from "../store.ts";
import { type RecordKey, readRecord, type Storage, updateRecord } from "./record.ts";
import { storedObject } from "./schemas.ts";

const identitySchema = storedObject({ uid: z.string() });

const key: RecordKey<z.infer<typeof identitySchema>> = {
  partition: "control",
  id: "cluster",
  schema: identitySchema,
};

export async function clusterUid(cluster: Cluster, signal?: AbortSignal): Promise<string> {
  const namespace = await cluster.get(Namespace, { name: "kube-system" }, { metadataOnly: true, signal });
  if (namespace !== undefined) return namespace.metadata.uid;
  throw new ShardloopError(
    "CLUSTER_UNIDENTIFIED",
    `${cluster.server} has no kube-system namespace, by which shardloop tells clusters apart. Wait for it to finish starting.`,
  );
}

function refuseOther(cluster: Cluster, remembered: string, actual: string): void {
  if (remembered === actual) return;
  throw new StoreError(
    "WRONG_CLUSTER",
    `This store belongs to another cluster: its kube-system namespace had the uid ${remembered}, and that of ` +
      `${cluster.server} has ${actual}. Check the kubeconfig and context. If the cluster was rebuilt, ` +
      "give it a store of its own: another --state-dir, with --store another cluster.name, or on AWS another cluster.name or stage.",
  );
}

export async function readPinnedUid(store: Store): Promise<string | undefined> {
  return (await readRecord(store, key))?.uid;
}

/** Binds an empty store to this cluster, and refuses a store that is bound to another. */
export async function bindCluster(engine: Storage & { readonly cluster: Cluster }): Promise<void> {
  const uid = await clusterUid(engine.cluster);
  const { result } = await updateRecord(engine, key, (identity) =>
    identity === undefined ? { write: { uid }, result: uid } : { result: identity.uid },
  );
  refuseOther(engine.cluster, result, uid);
}

/** Like `bindCluster`, without writing. */
export async function checkCluster({ store, cluster }: { store: Store; cluster: Cluster }): Promise<void> {
  const identity = await readRecord(store, key);
  if (identity !== undefined) refuseOther(cluster, identity.uid, await clusterUid(cluster));
}
