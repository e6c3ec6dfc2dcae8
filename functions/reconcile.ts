import { reconcileEventSchema } from "../events/invocations.ts";
import type { Deployment } from "../src/runtime/aws/host/host.ts";
import { createShardHost } from "../src/runtime/aws/host/reconcile.ts";
import { selfCheck } from "../src/runtime/aws/host/self-check.ts";
import { type LambdaHandler, lambdaHandler } from "./middleware.ts";

/** One shard's worker, fed by its queue. */
export function createHandler(deployment: Deployment): LambdaHandler {
  const host = createShardHost(deployment);
  return lambdaHandler(host, reconcileEventSchema, (event, deadline) =>
    event.action === "doctor"
      ? selfCheck(host, "reconcile", deadline)
      : host.reconcile(event.Records, deadline),
  );
}
