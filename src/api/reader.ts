import type { ProxyReply, ProxyRequest, ServedResource } from "../kube/cluster.ts";
import type { GroupResource, KubeObject, Manifest, ObjectKey, ResourceType } from "../kube/objects.ts";
import type { ServerVersion } from "../kube/version.ts";
import type { Kind } from "./kind.ts";

export interface Query {
  /** Absent: every namespace that the config includes. */
  readonly namespace?: string;
  readonly labelSelector?: string;
  readonly fieldSelector?: string;
}

export interface SharedQuery<T, Kept> extends Pick<Query, "namespace"> {
  /** The little that is needed of an object, or undefined for nothing. Callers share a list if they pass the same function. */
  readonly keep: (object: T) => Kept | undefined;
  /** In milliseconds. A list that began after this reconcile was requested is recent enough too. */
  readonly maxAge: number;
}

/**
 * A handler's view of the cluster: live, read-only, blind to shards, and limited to the declared
 * permissions. A kind whose CRD is not installed throws KindNotServedError, and one that the cluster
 * serves only in other versions throws VersionNotServedError.
 */
export interface ClusterReader {
  get<T extends KubeObject>(kind: Kind<T>, key: ObjectKey): Promise<T | undefined>;
  list<T extends KubeObject>(kind: Kind<T>, query?: Query): Promise<T[]>;
  /** Like `list`, with one page in memory at a time. */
  pages<T extends KubeObject>(kind: Kind<T>, query?: Query): AsyncIterable<T[]>;
  /** Pages of metadata alone: no body leaves the server. */
  metadataPages(type: ResourceType, query?: Query): AsyncIterable<Pick<KubeObject, "metadata">[]>;
  /**
   * What `keep` takes from a list that many reconciles share. An earlier list never grounds a deletion: if the
   * result deletes anything, the handler is called again, and the answer then has every change up to that call.
   */
  sharedList<T extends KubeObject, Kept>(kind: Kind<T>, query: SharedQuery<T, Kept>): Promise<Kept[]>;
  /**
   * The names of this kind's objects whose controller owner is the object being reconciled; none if the
   * kind is not served. Many reconciles share one list for it, so `get` each before acting. Needs list.
   */
  ownedNames(kind: Kind): Promise<readonly string[]>;
  /** The objects of this kind that were made, with `owner: false`, for the object being reconciled. Needs list. */
  made<T extends KubeObject>(kind: Kind<T>): Promise<T[]>;
  /**
   * Each version of the object being reconciled after this resourceVersion, up to the one that the handler
   * was given. Undefined if the server no longer has them all, or if they are more than 200.
   */
  versionsSince<T extends KubeObject = KubeObject>(resourceVersion: string): Promise<T[] | undefined>;
  /**
   * The object as the API server would store it, after its defaults and every webhook. Nothing is stored, and a
   * refusal throws ApiError. Needs create.
   */
  dryRunCreate<T extends KubeObject>(kind: Kind<T>, manifest: Manifest): Promise<T>;
  /** Undefined if the cluster does not serve the resource. */
  discover(resource: GroupResource): Promise<ServedResource | undefined>;
  /** At most a minute old, so an upgrade shows without a restart. Needs no permission. */
  serverVersion(): Promise<ServerVersion>;
  /** A GET through the service proxy. Needs `allow(subresource(Service, "proxy"), "get")`. */
  proxy(request: ProxyRequest): Promise<ProxyReply>;
}
