import { isDeepStrictEqual } from "node:util";
import { fingerprint } from "../../base/fingerprint.ts";
import { isRecord, withBigInts } from "../../base/json.ts";
import { groupOf, isSecret, type KubeObject, type Manifest } from "../../kube/objects.ts";
import { APPLIED_ANNOTATION } from "./children.ts";

/** A node of a manager's fieldsV1. An empty one stands for the whole value below it. */
type Managed = Record<string, unknown> | undefined;

function below(managed: Managed, key: string | undefined): Managed {
  if (managed === undefined || Object.keys(managed).length === 0) return managed;
  const node = key === undefined ? undefined : managed[key];
  return isRecord(node) ? node : undefined;
}

function keyOfItem(managed: Managed, item: unknown): string | undefined {
  if (!isRecord(item)) return undefined;
  return Object.keys(managed ?? {}).find(
    (key) =>
      key.startsWith("k:") &&
      Object.entries(JSON.parse(key.slice(2))).every(([name, value]) => item[name] === value),
  );
}

/**
 * The server stores a built-in kind without many of its false, zero and empty values. Such a value is
 * still as applied for as long as `managed` lists it: whoever removes a field takes it off that list.
 */
function contains(live: unknown, wanted: unknown, managed: Managed, isBuiltIn: boolean): boolean {
  if (wanted === undefined || wanted === null) return true;
  if (Array.isArray(wanted)) {
    if (!Array.isArray(live)) return isBuiltIn && wanted.length === 0;
    return (
      live.length === wanted.length &&
      wanted.every((item, index) =>
        contains(live[index], item, below(managed, keyOfItem(managed, live[index])), isBuiltIn),
      )
    );
  }
  if (!isRecord(wanted)) return live === wanted || (live === undefined && !wanted && managed !== undefined);
  const fields = Object.entries(wanted);
  if (fields.length === 0) return isRecord(live) || managed !== undefined;
  return fields.every(([key, value]) =>
    contains(isRecord(live) ? live[key] : undefined, value, below(managed, `f:${key}`), isBuiltIn),
  );
}

function containsManifest(child: KubeObject, manifest: Manifest, fieldManager: string): boolean {
  const group = groupOf(child.apiVersion);
  const isBuiltIn = !group.includes(".") || group.endsWith(".k8s.io");
  const ours = child.metadata.managedFields?.find(
    ({ manager, operation }) => manager === fieldManager && operation === "Apply",
  );
  // No object is stored with an empty map or list in its metadata.
  const metadata = Object.entries(manifest.metadata).filter(
    ([, value]) => !isDeepStrictEqual(value, {}) && !isDeepStrictEqual(value, []),
  );
  return contains(
    withBigInts(child),
    { ...manifest, metadata: Object.fromEntries(metadata) },
    isBuiltIn ? ours?.fieldsV1 : undefined,
    isBuiltIn,
  );
}

/** What the live object has in the fields that a manifest or a patch names. */
export function fieldsNamed(live: unknown, named: unknown): unknown {
  if (Array.isArray(live) && Array.isArray(named))
    return live.map((item, index) => fieldsNamed(item, named[index]));
  if (!isRecord(live) || !isRecord(named)) return live ?? null;
  return Object.keys(named).map((key) => fieldsNamed(live[key], named[key]));
}

function spelling(child: KubeObject, manifest: Manifest): string {
  // A Secret's data is compared as it is, since a hash of a weak value gives it away.
  const { status: _, ...named } = isSecret(child) ? ({ ...manifest, data: {} } as Manifest) : manifest;
  return fingerprint(fieldsNamed(withBigInts(child), named));
}

/** What to remember of an apply, if the server respelt it (0.5 becomes 500m) so that it cannot be compared. */
export function respellingOf(
  applied: KubeObject,
  manifest: Manifest,
  fieldManager: string,
): string | undefined {
  return containsManifest(applied, manifest, fieldManager) ? undefined : spelling(applied, manifest);
}

/** Whether applying would change nothing. */
export function isUpToDate(
  child: KubeObject,
  manifest: Manifest,
  fieldManager: string,
  remembered: string | undefined,
): boolean {
  if (containsManifest(child, manifest, fieldManager)) return true;
  const sameManifest =
    child.metadata.annotations?.[APPLIED_ANNOTATION] === manifest.metadata.annotations?.[APPLIED_ANNOTATION];
  if (!sameManifest || remembered === undefined) return false;
  if (isSecret(child) && !contains(child, { data: manifest.data }, {}, true)) return false;
  // Format 1 remembered the resourceVersion.
  return remembered === spelling(child, manifest) || remembered === child.metadata.resourceVersion;
}
