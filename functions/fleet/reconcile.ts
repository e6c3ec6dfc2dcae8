import { fleetReconcileEventSchema } from "../../events/fleet-invocations.ts";
import type { FleetDeployment } from "../../src/runtime/aws/fleet/host.ts";
import { createFleetShardHost } from "../../src/runtime/aws/fleet/reconcile.ts";
import { fleetSelfCheck } from "../../src/runtime/aws/fleet/self-check.ts";
import { type LambdaHandler, lambdaHandler } from "../middleware.ts";

/** One shard's worker for every cluster, fed by the shard's queue. */
export function createHandler(deployment: FleetDeployment): LambdaHandler {
  const host = createFleetShardHost(deployment);
  return lambdaHandler(host, fleetReconcileEventSchema, (event, deadline) =>
    event.action === "doctor"
      ? fleetSelfCheck(host, deployment, "reconcile", event.cluster, deadline)
      : host.reconcile(event.Records, deadline),
  );
}
