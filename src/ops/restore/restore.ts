import { describeObject, type ObjectRef, objectId } from "../../../events/request.ts";
import { ownKinds } from "../../api/declarations.ts";
import { applyMergePatch } from "../../api/merge-patch.ts";
import { ShardloopError } from "../../base/errors.ts";
import { isRecord } from "../../base/json.ts";
import {
  checkCluster,
  type Deletion,
  listDeletions,
  manifestOf,
  PAUSE_ANNOTATION,
} from "../../engine/index.ts";
import type { Cluster } from "../../kube/cluster.ts";
import { hasStatus, inAnyVersion, KindNotServedError } from "../../kube/errors.ts";
import { groupOf, type KubeObject, type Manifest, type OwnerReference } from "../../kube/objects.ts";
import { type ObjectName, resolveObject } from "../names.ts";
import type { Operator } from "../operator.ts";

export type DeletedObject = Pick<
  Deletion,
  "object" | "uid" | "at" | "handler" | "reason" | "confirmed" | "redacted"
> & {
  /** The object whose reconcile made the deletion. */
  readonly for: ObjectRef;
};

export interface Restoration {
  readonly manifest: Manifest;
  /** Owners that are gone or could not be checked. The garbage collector would delete a dependant of theirs. */
  readonly droppedOwners: readonly OwnerReference[];
}

export function deletedObject({
  object,
  uid,
  at,
  handler,
  owner,
  reason,
  confirmed,
  redacted,
}: Deletion): DeletedObject {
  return { object, uid, at, handler, for: owner, reason, confirmed, redacted };
}

/** Newest first: all, or those made for one object. */
export async function recentDeletions(
  { store }: Pick<Operator, "store">,
  madeFor?: Parameters<typeof listDeletions>[1],
): Promise<Deletion[]> {
  const deletions: Deletion[] = [];
  for await (const deletion of listDeletions(store, madeFor)) deletions.push(deletion);
  return deletions.sort((a, b) => b.at - a.at);
}

/** The latest deletion of an object, or the one with this uid. */
export async function findDeletion(
  operator: Operator,
  cluster: Cluster | Error,
  name: ObjectName,
  uid?: string,
): Promise<Deletion> {
  const deletions = await recentDeletions(operator);
  const missing = (what: string): ShardloopError =>
    new ShardloopError(
      "NOT_DELETED",
      `No manifest of ${what} was saved in the last 30 days. "shardloop restore" lists those that were.`,
    );
  if (deletions.length === 0) throw missing(name.text);
  const { object } = await resolveObject(
    name,
    deletions.map(({ type }) => type),
    "kind with a saved manifest",
    cluster,
  );
  const found = deletions.find(
    (one) => objectId(one.object) === objectId(object) && (uid ?? one.uid) === one.uid,
  );
  if (found === undefined) throw missing(describeObject(object) + (uid ? ` with the uid ${uid}` : ""));
  return found;
}

async function isOwnerAlive(
  { settings }: Operator,
  cluster: Cluster,
  { object }: Deletion,
  owner: OwnerReference,
): Promise<boolean> {
  const kind = settings.handlers
    .flatMap(({ definition }) => ownKinds(definition))
    .find((own) => own.group === groupOf(owner.apiVersion) && own.kind === owner.kind);
  if (kind === undefined) return false;
  const key = { name: owner.name, namespace: kind.namespaced ? object.namespace : undefined };
  const live = await inAnyVersion(kind, (type) => cluster.get(type, key, { metadataOnly: true })).catch(
    (error) => {
      if (!(error instanceof KindNotServedError || hasStatus(error, 403))) throw error;
    },
  );
  return live?.metadata.uid === owner.uid && live.metadata.deletionTimestamp === undefined;
}

/** The server made a Job's selector from its uid, and refuses it for a new Job. */
function withoutJobSelector(saved: KubeObject): KubeObject {
  const spec = "spec" in saved && isRecord(saved.spec) ? saved.spec : {};
  if (saved.apiVersion !== "batch/v1" || saved.kind !== "Job" || spec.manualSelector === true) return saved;
  const metadata = { labels: { "controller-uid": null, "batch.kubernetes.io/controller-uid": null } };
  return applyMergePatch(saved, { metadata, spec: { selector: null, template: { metadata } } }) as KubeObject;
}

/** The saved manifest, less what the server and other controllers set, and marked so that it stays. */
export async function prepareRestoration(
  operator: Operator,
  cluster: Cluster,
  deletion: Deletion,
): Promise<Restoration> {
  await checkCluster({ store: operator.store, cluster });
  const {
    apiVersion,
    kind,
    metadata,
    status: _,
    ...content
  }: KubeObject & { status?: unknown } = withoutJobSelector(manifestOf(deletion));
  const { name, namespace, labels, annotations, ownerReferences = [] } = metadata;
  const alive = await Promise.all(
    ownerReferences.map((owner) => isOwnerAlive(operator, cluster, deletion, owner)),
  );
  const owners = ownerReferences.filter((_, index) => alive[index]);

  return {
    manifest: {
      apiVersion,
      kind,
      metadata: {
        name,
        namespace,
        labels,
        annotations: { ...annotations, [PAUSE_ANNOTATION]: "true" },
        ownerReferences: owners.length > 0 ? owners : undefined,
      },
      ...content,
    },
    droppedOwners: ownerReferences.filter((owner) => !owners.includes(owner)),
  };
}

/** Only ever creates, so whatever has the name now is left as it is. */
export async function restore(
  cluster: Cluster,
  deletion: Deletion,
  { manifest }: Restoration,
): Promise<KubeObject> {
  const { type, object, uid, redacted } = deletion;
  const subject = describeObject(object);
  if (redacted) {
    throw new ShardloopError(
      "RESTORE_SECRET",
      `The data of ${subject} was not saved, as no Secret's is, and an empty Secret could do harm. Add --dry-run to print the rest, fill in the data and apply that.`,
    );
  }
  try {
    return await cluster.create(type, manifest);
  } catch (cause) {
    const live = hasStatus(cause, 409) ? await cluster.get(type, object, { metadataOnly: true }) : undefined;
    if (live === undefined) throw cause;
    const why =
      live.metadata.uid !== uid
        ? `Another ${subject} exists now, and was left alone. Add --dry-run to print the saved one and compare.`
        : live.metadata.deletionTimestamp === undefined
          ? `${subject} still exists: its manifest was saved, but the deletion never happened.`
          : `${subject} is still being deleted. Try again once its finalizers have let it go.`;
    throw new ShardloopError("RESTORE_EXISTS", why, { cause });
  }
}

/** Newest first. */
export async function listDeleted(operator: Operator, namespace?: string): Promise<DeletedObject[]> {
  return (await recentDeletions(operator))
    .filter(({ object }) => namespace === undefined || object.namespace === namespace)
    .map(deletedObject);
}

export interface RestoreResult extends Restoration {
  readonly object: ObjectRef;
  /** Absent in a dry run. */
  readonly created?: KubeObject;
}

/** Brings back the latest deletion of an object, or the one with this uid. */
export async function restoreByName(
  operator: Operator,
  cluster: Cluster,
  name: ObjectName,
  { uid, dryRun }: { readonly uid?: string; readonly dryRun?: boolean },
): Promise<RestoreResult> {
  const deletion = await findDeletion(operator, cluster, name, uid);
  const restoration = await prepareRestoration(operator, cluster, deletion);
  const created = dryRun ? undefined : await restore(cluster, deletion, restoration);
  return { ...restoration, object: deletion.object, created };
}
