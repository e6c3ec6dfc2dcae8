import { stringify } from "yaml";
import { describeObject, type ObjectRef } from "../../../../events/request.ts";
import { relativeTime } from "../../../base/relative-time.ts";
import { PAUSE_ANNOTATION } from "../../../engine/index.ts";
import type { Manifest, OwnerReference } from "../../../kube/objects.ts";
import type { DeletedObject } from "../../../ops/restore/restore.ts";
import { header, type Text } from "../output.ts";
import { table } from "../table.ts";

export function deletedLines(
  deleted: readonly (DeletedObject & { readonly cluster?: string })[],
  now: number,
): Text[] {
  if (deleted.length === 0) return ["Nothing was deleted in the last 30 days."];
  const rows = deleted.map(({ cluster, object, at, confirmed, handler, uid, reason }) => [
    ...(cluster === undefined ? [] : [cluster]),
    describeObject(object),
    relativeTime(at, now) + (confirmed ? "" : " (not confirmed)"),
    handler,
    uid,
    reason,
  ]);
  const first = deleted[0]?.cluster === undefined ? [] : ["CLUSTER"];
  return table([header(...first, "OBJECT", "DELETED", "HANDLER", "UID", "REASON"), ...rows]);
}

export function restoredLine(object: ObjectRef, cluster?: string): Text {
  return `Restored ${describeObject(object)}${cluster === undefined ? "" : ` in ${cluster}`}. It is left alone for as long as it has the annotation ${PAUSE_ANNOTATION}.`;
}

export function droppedOwnerLine({ kind, name }: OwnerReference): Text {
  return `Left out the ownerReference to ${kind} ${name}, which is gone or could not be checked.`;
}

/** In YAML 1.1, which is what kubectl reads. */
export function manifestYaml(manifest: Manifest): string {
  return stringify(manifest, { version: "1.1", lineWidth: 0 });
}
