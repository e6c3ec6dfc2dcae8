import { isDeepStrictEqual } from "node:util";
import { MADE_FOR } from "../../api/made-for.ts";
import { applyMergePatch } from "../../api/merge-patch.ts";
import { rebased } from "../../api/rebase.ts";
import { cloneJson, isRecord, withBigInts } from "../../base/json.ts";
import type { CheckedAction } from "../../engine/index.ts";
import { APPLIED_ANNOTATION, type CheckedWrite } from "../../engine/index.ts";
import { isSecret } from "../../kube/objects.ts";

export interface FieldChange {
  /** Such as `spec.tolerations[0].key` or `metadata.labels["example.com/team"]`. */
  readonly path: string;
  readonly change: "add" | "remove" | "replace";
  /** Both are absent for a Secret's content. */
  readonly before?: unknown;
  readonly after?: unknown;
}

type Path = readonly (string | number)[];

interface Difference {
  readonly path: Path;
  readonly before: unknown;
  readonly after: unknown;
}

function formatPath(path: Path): string {
  const parts = path.map((key) =>
    /^[A-Za-z_][\w-]*$/.test(String(key)) ? `.${key}` : `[${JSON.stringify(key)}]`,
  );
  return parts.join("").replace(/^\./, "");
}

function listDifferences(before: unknown[], after: unknown[], path: Path, onlyNamed: boolean): Difference[] {
  if (before.length === after.length) {
    return after.flatMap((item, index) => differences(before[index], item, [...path, index], onlyNamed));
  }
  const unmatched = new Map(before.entries());
  const added = after.flatMap((item, index) => {
    const same = [...unmatched].find(([, old]) => differences(old, item, [], onlyNamed).length === 0);
    if (same === undefined) return [{ path: [...path, index], before: undefined, after: item }];
    unmatched.delete(same[0]);
    return [];
  });
  const removed = [...unmatched].map(([index, old]) => ({
    path: [...path, index],
    before: old,
    after: undefined,
  }));
  return [...removed, ...added];
}

/** With `onlyNamed`, a key that `after` leaves out stays as it is, as in a server-side apply. */
function differences(before: unknown, after: unknown, path: Path, onlyNamed: boolean): Difference[] {
  if (isDeepStrictEqual(before, after) || (onlyNamed && (after === undefined || after === null))) return [];
  const [oldList, newList, oldMap, newMap] = [before ?? [], after ?? [], before ?? {}, after ?? {}];
  let inside: Difference[] | undefined;
  if (Array.isArray(oldList) && Array.isArray(newList)) {
    inside = listDifferences(oldList, newList, path, onlyNamed);
  } else if (isRecord(oldMap) && isRecord(newMap)) {
    const [old, next] = [new Map(Object.entries(oldMap)), new Map(Object.entries(newMap))];
    inside = [...new Set([...old.keys(), ...next.keys()])].flatMap((key) =>
      differences(old.get(key), next.get(key), [...path, key], onlyNamed),
    );
  }
  // An empty list or map that comes or goes has no field of its own to show.
  const whole =
    inside === undefined || (inside.length === 0 && (before === undefined || after === undefined));
  return whole ? [{ path, before, after }] : (inside ?? []);
}

function differencesOf(action: CheckedWrite): Difference[] {
  if (action.verb === "delete") return [];
  if (action.verb === "patch") {
    return differences(
      action.object,
      applyMergePatch(action.object, withBigInts(cloneJson(rebased(action.patch, action.object)))),
      [],
      false,
    );
  }
  const implied = {
    apiVersion: null,
    kind: null,
    metadata: { name: null, namespace: null, ownerReferences: null },
  };
  const all = differences(
    withBigInts(action.object) ?? {},
    applyMergePatch(action.manifest, implied),
    [],
    true,
  );
  const telling = all.filter(({ path }) => path.at(-1) !== APPLIED_ANNOTATION && path.at(-1) !== MADE_FOR);
  return telling.length > 0 ? telling : all;
}

/** What a patch or an apply changes, field by field. */
export function fieldChanges(action: CheckedAction): FieldChange[] {
  if (action.verb === "effect") return [];
  return differencesOf(action).map(({ path, before, after }) => {
    // Annotations count as content: kubectl and others copy the data into them.
    const isPublic =
      path[0] === "type" || (path[0] === "metadata" && path.length > 1 && path[1] !== "annotations");
    return {
      path: formatPath(path),
      change: before === undefined ? "add" : after === undefined ? "remove" : "replace",
      ...((!isSecret(action.type) || isPublic) && { before, after }),
    };
  });
}
