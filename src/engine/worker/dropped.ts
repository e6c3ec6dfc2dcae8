// The API server answers "OK" to a write even if it stores only part of it.
import { isDeepStrictEqual } from "node:util";
import { applyMergePatch } from "../../api/merge-patch.ts";
import { isRecord } from "../../base/json.ts";
import { isSecret, type KubeObject } from "../../kube/objects.ts";
import type { CheckedWrite } from "../decide/actions.ts";

/** The server leaves most such values out of a built-in kind, and means the same by it. */
function isBlank(value: unknown): boolean {
  if (Array.isArray(value)) return value.length === 0;
  return isRecord(value) ? Object.values(value).every(isBlank) : !value;
}

/** `stored` has each value at this path. A list's items are not paired, since the server may add to them or reorder them. */
function missing(sent: unknown, stored: readonly unknown[], path: string): string[] {
  if (isBlank(sent)) return [];
  if (stored.length === 0) return [path];
  if (Array.isArray(sent)) return sent.flatMap((item) => missing(item, stored.flat(), `${path}[*]`));
  if (!isRecord(sent)) return [];
  return Object.entries(sent).flatMap(([name, value]) => {
    const held = stored.flatMap((one) => (isRecord(one) && Object.hasOwn(one, name) ? [one[name]] : []));
    return missing(value, held, path === "" ? name : `${path}.${name}`);
  });
}

/** The paths of the fields that were sent with a value, and that the stored object lacks. */
export function droppedFields(sent: object, stored: KubeObject): string[] {
  // The server owns much of the metadata, and moves a Secret's stringData into its data.
  const body = { ...sent, metadata: undefined, ...(isSecret(stored) && { stringData: undefined }) };
  // An object whose whole status was dropped has none, and the names within it say more.
  return [...new Set(missing(body, [{ status: {}, ...stored }], ""))];
}

function statusOf(object: unknown): unknown {
  return (isRecord(object) ? object.status : undefined) ?? {};
}

/** What to tell the handler's author about a write that was not stored whole. It names no values. */
export function warningAbout(action: CheckedWrite, stored: KubeObject): string | undefined {
  if (action.verb === "delete") return undefined;
  const sent = action.verb === "patch" ? action.patch : action.manifest;
  const before = statusOf(action.object);
  const ignoredStatus =
    !(action.verb === "patch" && action.subresource) &&
    isDeepStrictEqual(statusOf(stored), before) &&
    !isBlank(statusOf(sent)) &&
    !isDeepStrictEqual(applyMergePatch(before, statusOf(sent)), before);
  const fields = droppedFields(ignoredStatus ? { ...sent, status: undefined } : sent, stored);
  const warnings = [
    ignoredStatus && `the API server ignored the status in this ${action.verb}; use patchStatus`,
    fields.length > 0 &&
      `the API server dropped ${fields.join(", ")} from this ${stored.kind}; check the spelling, and that the installed schema has each field`,
  ];
  return warnings.filter(Boolean).join("; ") || undefined;
}
