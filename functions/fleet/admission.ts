import { admissionEventSchema } from "../../events/function-url.ts";
import { FleetReviewers } from "../../src/runtime/aws/fleet/admission.ts";
import { FEW_SOCKETS, type FleetDeployment } from "../../src/runtime/aws/fleet/host.ts";
import { fleetSelfCheck } from "../../src/runtime/aws/fleet/self-check.ts";
import { createAdmissionHost } from "../../src/runtime/aws/host/admission.ts";
import { type LambdaHandler, lambdaHandler } from "../middleware.ts";

/** Answers the reviews of every cluster, each under a path of its own. */
export function createHandler(deployment: FleetDeployment): LambdaHandler {
  const host = createAdmissionHost(
    deployment,
    (engine) =>
      new FleetReviewers({ ...engine, connect: (entry) => deployment.connect(entry, FEW_SOCKETS) }).route,
  );
  return lambdaHandler(host, admissionEventSchema, (event, deadline) =>
    event.action === "doctor"
      ? fleetSelfCheck(host, deployment, "admission", event.cluster, deadline)
      : host.answer(event, deadline),
  );
}
