import { describeObject, objectId } from "../../../events/request.ts";
import type { ApplyOptions } from "../../api/actions.ts";
import { TerminalError } from "../../api/handler.ts";
import { isWrittenBy, MADE_FOR, makerOf, markFor } from "../../api/made-for.ts";
import { fingerprint } from "../../base/fingerprint.ts";
import { isRecord } from "../../base/json.ts";
import {
  isSecret,
  type KubeObject,
  type Manifest,
  type ObjectKey,
  type ResourceType,
} from "../../kube/objects.ts";
import { refOf } from "../routing.ts";

/** Tells a manifest that has lost a field from one that is unchanged, which the live object cannot. */
export const APPLIED_ANNOTATION = "shardloop.dev/applied";

type NamedManifest = Manifest & { metadata: ObjectKey };

function mapValues(
  values: unknown,
  change: (value: unknown, key: string) => unknown,
): Record<string, unknown> {
  return Object.fromEntries(
    Object.entries(isRecord(values) ? values : {}).map(([key, value]) => [key, change(value, key)]),
  );
}

/** A Secret as the server stores it, and what of it may be hashed: a hash of a weak value gives it away. */
function storedSecret({ stringData, ...secret }: Manifest): [stored: Manifest, hashable: unknown] {
  const encoded = mapValues(stringData, (value, key) => {
    if (value === undefined || value === null || String(value) === "[object Object]")
      throw new TerminalError(
        `The Secret's stringData.${key} is not text, so nothing was written. Give it a string.`,
      );
    return Buffer.from(String(value)).toString("base64");
  });
  const data = { ...(isRecord(secret.data) ? secret.data : {}), ...encoded };
  return [
    { ...secret, data },
    { ...secret, data: Object.keys(data) },
  ];
}

/** The handler, and the object that it is reconciling. */
export interface Parent {
  readonly handler: string;
  readonly owner: KubeObject;
}

type Marked = Pick<KubeObject, "metadata">;

/** Where the object goes. By default that is its owner's namespace. */
export function keyOfChild(
  given: Manifest,
  type: ResourceType,
  owner: KubeObject,
  options: ApplyOptions,
): ObjectKey {
  const { name } = given.metadata ?? {};
  const namespace = type.namespaced ? (given.metadata?.namespace ?? owner.metadata.namespace) : undefined;
  if (!name || (type.namespaced && !namespace)) {
    throw new TerminalError(
      `A child ${type.kind} needs metadata.name, and under a cluster-scoped owner a namespace.`,
    );
  }
  if (
    options.owner !== false &&
    owner.metadata.namespace !== undefined &&
    namespace !== owner.metadata.namespace
  ) {
    throw new TerminalError(
      `The child ${type.kind} ${name} must be in its owner's namespace, ${owner.metadata.namespace}: ` +
        "Kubernetes does not honour an owner anywhere else. To make it with no owner, pass { owner: false }.",
    );
  }
  return { name, namespace };
}

/** The manifest with what says whose it is: an ownerReference, or with `owner: false` a mark. */
export function childManifest(
  given: Manifest,
  type: ResourceType,
  { handler, owner }: Parent,
  options: ApplyOptions,
): NamedManifest {
  const key = keyOfChild(given, type, owner, options);
  const [manifest, hashable] = isSecret(given) ? storedSecret(given) : [given, given];
  const { labels, ownerReferences = [] } = manifest.metadata;
  const { uid, name } = owner.metadata;
  const annotations = { ...manifest.metadata.annotations, [APPLIED_ANNOTATION]: fingerprint(hashable) };
  const reference = { apiVersion: owner.apiVersion, kind: owner.kind, name, uid, controller: true };
  const whose =
    options.owner === false
      ? {
          labels: { ...labels, [MADE_FOR]: uid },
          annotations: { ...annotations, [MADE_FOR]: markFor({ handler, ...refOf(owner), uid }, type, key) },
        }
      : {
          annotations,
          ownerReferences: [reference, ...ownerReferences.filter((other) => other.uid !== uid)],
        };
  return { ...manifest, metadata: { ...manifest.metadata, ...key, ...whose } };
}

export function madeForSelector({ metadata }: KubeObject): string {
  return `${MADE_FOR}=${metadata.uid}`;
}

export function isMadeBy({ handler, owner }: Parent, type: ResourceType, object: Marked): boolean {
  const maker = makerOf(type, object);
  return maker?.handler === handler && maker.uid === owner.metadata.uid;
}

function isOwnedBy({ owner }: Parent, { metadata }: Marked): boolean {
  return (
    metadata.ownerReferences?.some(({ controller, uid }) => controller && uid === owner.metadata.uid) ?? false
  );
}

/** Another handler or controller can have children of the same owner, and those are not ours to prune. */
export function isAppliedBy(parent: Parent, type: ResourceType, object: Marked): boolean {
  return (
    isMadeBy(parent, type, object) ||
    (isOwnedBy(parent, object) && isWrittenBy(parent.handler, object, APPLIED_ANNOTATION))
  );
}

export function refuseForeign(
  child: KubeObject,
  type: ResourceType,
  parent: Parent,
  { inherit }: ApplyOptions,
): void {
  if (isOwnedBy(parent, child) || isMadeBy(parent, type, child)) return;
  const owner = refOf(parent.owner);
  const maker = makerOf(type, child);
  const isPredecessors = maker?.handler === parent.handler && objectId(maker) === objectId(owner);
  if (isPredecessors && inherit) return;
  const remedy = isPredecessors
    ? "It was made for an earlier one of that name. Delete it, or pass { inherit: true } to take it over."
    : "Delete it, or give the child another name.";
  // Not terminal: the other object's going causes no request for this owner.
  throw new Error(
    `${describeObject(refOf(child))} already exists and does not belong to ${describeObject(owner)}, so it was left alone. ${remedy}`,
  );
}
