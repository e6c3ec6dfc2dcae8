import { admissionEventSchema } from "../events/function-url.ts";
import { createAdmissionHost } from "../src/runtime/aws/host/admission.ts";
import type { Deployment } from "../src/runtime/aws/host/host.ts";
import { selfCheck } from "../src/runtime/aws/host/self-check.ts";
import { type LambdaHandler, lambdaHandler } from "./middleware.ts";

/** Answers the API server's reviews, behind a function URL. */
export function createHandler(deployment: Deployment): LambdaHandler {
  const host = createAdmissionHost(deployment);
  return lambdaHandler(host, admissionEventSchema, (event, deadline) =>
    event.action === "doctor" ? selfCheck(host, "admission", deadline) : host.answer(event, deadline),
  );
}
