import { isDeepStrictEqual } from "node:util";
import { applyMergePatch } from "../../api/merge-patch.ts";
import { cloneJson, isRecord, withBigInts } from "../../base/json.ts";

export type PatchOperation =
  | { readonly op: "add"; readonly path: string; readonly value: unknown }
  | { readonly op: "remove"; readonly path: string };

function onlyRemoves(change: unknown): boolean {
  const values = isRecord(change) ? Object.values(change) : [];
  return change === null || (values.length > 0 && values.every(onlyRemoves));
}

function operationsAt(parent: string, target: Record<string, unknown>, changes: object): PatchOperation[] {
  return Object.entries(changes).flatMap(([key, change]): PatchOperation[] => {
    const path = `${parent}/${key.replaceAll("~", "~0").replaceAll("/", "~1")}`;
    const has = Object.hasOwn(target, key);
    const current = has ? target[key] : undefined;
    // The RFC would add an empty parent for a field that is to be removed.
    if (!has && onlyRemoves(change)) return [];
    if (change === null) return [{ op: "remove", path }];
    if (isRecord(change) && isRecord(current)) return operationsAt(path, current, change);
    const value = applyMergePatch(undefined, change);
    // On an object's field, "add" also replaces.
    return isDeepStrictEqual(current, value) ? [] : [{ op: "add", path, value }];
  });
}

/**
 * The JSON Patch (RFC 6902) that does to a parsed object what the merge patch (RFC 7386) would, less whatever
 * is already so. Large integers come out as BigInts.
 */
export function toJsonPatch(object: object, mergePatch: object): PatchOperation[] {
  const exact = (value: unknown): Record<string, unknown> => withBigInts(value) as Record<string, unknown>;
  return operationsAt("", exact(object), exact(cloneJson(mergePatch)));
}
