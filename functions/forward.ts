import { forwardEventSchema } from "../events/invocations.ts";
import { forwardOnSchedule } from "../src/runtime/aws/host/forward.ts";
import { createHost, type Deployment } from "../src/runtime/aws/host/host.ts";
import { selfCheck } from "../src/runtime/aws/host/self-check.ts";
import { type LambdaHandler, lambdaHandler } from "./middleware.ts";

/** Runs every minute, and stays to watch the cluster when no other invocation will. */
export function createHandler(deployment: Deployment): LambdaHandler {
  const host = createHost(deployment);
  return lambdaHandler(host, forwardEventSchema, (event, deadline) =>
    event.action === "doctor" ? selfCheck(host, "forward", deadline) : forwardOnSchedule(host, deadline),
  );
}
