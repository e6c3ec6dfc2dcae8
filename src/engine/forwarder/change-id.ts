import { hash } from "node:crypto";
import { describeObject, type ReconcileRequest } from "../../../events/request.ts";
import { type GroupResource, type KubeObject, resourceName } from "../../kube/objects.ts";
import type { Logger } from "../logger.ts";

const ID_LENGTH = 12;

/**
 * Gives a request the id of the change that led to it. The id comes from the change alone, so it is the same
 * for every handler, and from a forwarder that replays it. A line for each request is too much for the default level.
 */
export function withChange(
  log: Logger,
  request: ReconcileRequest,
  resource: GroupResource,
  changed: KubeObject | undefined,
): ReconcileRequest {
  if (changed === undefined) return request;
  const { uid, resourceVersion, namespace, name } = changed.metadata;
  const changes = [hash("sha1", `${uid} ${resourceVersion}`).slice(0, ID_LENGTH)];
  const { handler, object, shard } = request;
  const source = describeObject({ kind: resourceName(resource), namespace, name });
  log.debug(
    { handler, object: describeObject(object), shard, changes, source, resourceVersion },
    "requested",
  );
  return { ...request, changes };
}
