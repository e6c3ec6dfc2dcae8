import { fleetResyncEventSchema } from "../../events/fleet-invocations.ts";
import type { FleetDeployment } from "../../src/runtime/aws/fleet/host.ts";
import {
  consumeFleetEvents,
  createFleetResyncHost,
  resyncFleetByHand,
  resyncFleetOnSchedule,
} from "../../src/runtime/aws/fleet/resync.ts";
import { fleetSelfCheck } from "../../src/runtime/aws/fleet/self-check.ts";
import { type LambdaHandler, lambdaHandler } from "../middleware.ts";

/** Runs every minute, by hand, and for outside events, each for every cluster. */
export function createHandler(deployment: FleetDeployment): LambdaHandler {
  const host = createFleetResyncHost(deployment);
  return lambdaHandler(host, fleetResyncEventSchema, (event, deadline) => {
    if (event.action === "doctor") return fleetSelfCheck(host, deployment, "resync", event.cluster, deadline);
    if (event.action === "resync") return resyncFleetByHand(host, event, deadline);
    return event.Records
      ? consumeFleetEvents(host, event.Records, deadline)
      : resyncFleetOnSchedule(host, deadline);
  });
}
