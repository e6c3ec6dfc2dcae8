import { resyncEventSchema } from "../events/invocations.ts";
import type { Deployment } from "../src/runtime/aws/host/host.ts";
import { consumeOutsideEvents } from "../src/runtime/aws/host/outside-events.ts";
import { createResyncHost, resyncByHand, resyncOnSchedule } from "../src/runtime/aws/host/resync.ts";
import { selfCheck } from "../src/runtime/aws/host/self-check.ts";
import { type LambdaHandler, lambdaHandler } from "./middleware.ts";

/** Runs every minute, by hand, and for outside events. */
export function createHandler(deployment: Deployment): LambdaHandler {
  const host = createResyncHost(deployment);
  return lambdaHandler(host, resyncEventSchema, (event, deadline) => {
    if (event.action === "doctor") return selfCheck(host, "resync", deadline);
    if (event.action === "resync") return resyncByHand(host, event, deadline);
    return event.Records
      ? consumeOutsideEvents(host, event.Records, deadline)
      : resyncOnSchedule(host, deadline);
  });
}
