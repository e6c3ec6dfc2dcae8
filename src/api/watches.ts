import type { GroupResource, KubeObject, Labels, ObjectKey } from "../kube/objects.ts";
import { groupOf } from "../kube/objects.ts";
import type { Kind } from "./kind.ts";

/** One of the handler's own objects, to be reconciled. */
export interface Target extends ObjectKey {
  /** Needed only to choose between several kinds under `for`. */
  readonly kind?: string;
  readonly group?: string;
  /** What changed for it. Absent means everything. */
  readonly parts?: readonly string[];
}

/** What the forwarder knows of one own object. It is a Target as it stands. */
export interface Indexed<Summary = unknown> extends ObjectKey {
  readonly kind: string;
  readonly group: string;
  readonly labels: Labels;
  /** What the handler's `summarize` returned. */
  readonly summary: Summary;
}

export interface Index<Summary = unknown> {
  all(): Iterable<Indexed<Summary>>;
  inNamespace(namespace: string | undefined): Iterable<Indexed<Summary>>;
  /** The link that another of the handler's watches, one of a single kind, keeps for an object. */
  link<Link>(watch: Watch<Link, Summary>, key: ObjectKey): Link | undefined;
  /** The own objects for which this watch's `references` returned the key. */
  referring(watch: Watch<unknown, Summary>, key: ObjectKey): Iterable<Indexed<Summary>>;
}

/** A resource to watch: a Kind, or a name whose version discovery finds. */
export type WatchedResource = (Kind | GroupResource) & { readonly metadataOnly?: boolean };

/** `before` is undefined for an object that is new to the watch, and `after` for one that has gone. */
export interface Change<Link = unknown, T extends KubeObject = KubeObject> {
  readonly before: Link | undefined;
  readonly after: Link | undefined;
  readonly object: T;
}

/**
 * How changes of related objects become requests for own objects. The forwarder keeps no related
 * object, only its `link` and a hash of its `changesIn`. A change goes to the targets of both the
 * old link and the new one.
 */
export interface Watch<
  Link = unknown,
  Summary = unknown,
  T extends KubeObject = KubeObject,
  Total = unknown,
> {
  /** One kind, for as long as the handler runs. */
  readonly kind?: Kind<T>;
  /** Or the resources that one own object needs. Each is watched while any object needs it. */
  resources?(summary: Summary): readonly WatchedResource[];
  readonly labelSelector?: string;
  /** The functions below then see only `metadata`. */
  readonly metadataOnly?: boolean;
  /** A new object causes no request. */
  readonly ignoreCreation?: boolean;
  /** The part of the object that matters, as JSON. An update that leaves it and the link alone is dropped. */
  changesIn?(object: T, resource: GroupResource): unknown;
  /** The objects of this kind that an own object names, for `index.referring`. */
  references?(own: KubeObject): readonly ObjectKey[];
  /** The little that `route` needs to know of the object, which is compared by value. */
  link(object: T, resource: GroupResource): Link;
  /**
   * Keeps a running total of the links in each namespace, for the handler's `evidence`. It gets each listed
   * object, and each change of a link. The total is undefined at first, and may be changed in place.
   */
  fold?(total: Total | undefined, change: Change<Link, T>): Total;
  /** Beside a `fold`: how long to remember each change, so that evidence can say which new objects it covers. */
  readonly keepRecentMs?: number;
  route(link: Link, index: Index<Summary>, resource: GroupResource): Iterable<Target>;
  /**
   * For a change whose earlier link is unknown, as after a restart: every own object that it could
   * have led to. Default: all of them.
   */
  routeUnknown?(link: Link, index: Index<Summary>, resource: GroupResource): Iterable<Target>;
}

export type WatchOptions<T extends KubeObject> = Pick<
  Watch<unknown, unknown, T>,
  "labelSelector" | "metadataOnly" | "ignoreCreation" | "changesIn"
>;

/** The general form, for what `ownedBy` and `mapped` cannot say. */
export function watch<Link, Summary = unknown, T extends KubeObject = KubeObject, Total = unknown>(
  definition: Watch<Link, Summary, T, Total>,
): Watch<Link, Summary, KubeObject, Total> {
  return definition;
}

/** Reconciles the controller owner of each object of this kind. Without `changesIn` it reads metadata only. */
export function ownedBy<T extends KubeObject>(kind: Kind<T>, options: WatchOptions<T> = {}): Watch {
  return watch<{ namespace?: string; owner?: Target }, unknown, T>({
    kind,
    metadataOnly: options.changesIn === undefined,
    ...options,
    link({ metadata: { namespace, ownerReferences } }) {
      const owner = ownerReferences?.find((reference) => reference.controller);
      return {
        namespace,
        owner: owner && { group: groupOf(owner.apiVersion), kind: owner.kind, name: owner.name },
      };
    },
    // An owner is in its child's namespace, or cluster-scoped.
    route: ({ namespace, owner }) => (owner === undefined ? [] : [{ ...owner, namespace }, owner]),
    routeUnknown: ({ namespace }, index) => [
      ...index.inNamespace(namespace),
      ...index.inNamespace(undefined),
    ],
  });
}

/** Reconciles the own objects that `map` names for each object of this kind. */
export function mapped<T extends KubeObject>(
  kind: Kind<T>,
  map: (object: T) => readonly Target[],
  options: WatchOptions<T> = {},
): Watch {
  return watch<readonly Target[], unknown, T>({
    kind,
    ...options,
    link: (object) => map(object),
    route: (targets) => targets,
  });
}

/** Reconciles every own object in the namespace of each object of this kind. */
export function sameNamespace<T extends KubeObject>(kind: Kind<T>, options: WatchOptions<T> = {}): Watch {
  const route = (namespace: string | undefined, index: Index): Iterable<Target> =>
    index.inNamespace(namespace);
  return watch({
    kind,
    ...options,
    link: ({ metadata }: T) => metadata.namespace,
    route,
    routeUnknown: route,
  });
}
