// On a standard queue, SQS takes a message's group for its tenant, and serves quiet tenants before noisy ones.
import { createHash } from "node:crypto";
import type { ReconcileRequest } from "../../../events/request.ts";

/** What both SQS and EventBridge take as a group. */
const GROUP = /^[!-~]{1,100}$/;

/** The key of an event's detail that holds the group, for the rule's target to read. */
export const GROUP_KEY = "tenant";

/**
 * `cluster/namespace`, or in a fleet the cluster, which would otherwise gain a share with each namespace.
 * A cluster's resync is one tenant of its own: its messages mix namespaces, and it
 * is then resync that SQS finds noisy, not a namespace whose changes would wait with it.
 */
export function messageGroupOf({ cluster, fleet, object, cause }: ReconcileRequest): string {
  const ofChanges = fleet === undefined ? `${cluster}/${object.namespace ?? ""}` : cluster;
  const group = cause === "resync" ? `${cluster}:resync` : ofChanges;
  return GROUP.test(group) ? group : createHash("sha256").update(group).digest("hex");
}
