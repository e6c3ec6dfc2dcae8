import { fleetForwardEventSchema } from "../../events/fleet-invocations.ts";
import { forwardFleetOnSchedule } from "../../src/runtime/aws/fleet/forward.ts";
import type { FleetDeployment } from "../../src/runtime/aws/fleet/host.ts";
import { fleetSelfCheck } from "../../src/runtime/aws/fleet/self-check.ts";
import { createHost } from "../../src/runtime/aws/host/host.ts";
import { type LambdaHandler, lambdaHandler } from "../middleware.ts";

/** Runs every minute, and stays to watch every cluster when no other invocation will. */
export function createHandler(deployment: FleetDeployment): LambdaHandler {
  const host = createHost(deployment);
  return lambdaHandler(host, fleetForwardEventSchema, (event, deadline) =>
    event.action === "doctor"
      ? fleetSelfCheck(host, deployment, "forward", event.cluster, deadline)
      : forwardFleetOnSchedule(host, deployment, deadline),
  );
}
