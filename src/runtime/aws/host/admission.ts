import { type AdmissionEngine, type Observer, Reviewer } from "../../../engine/index.ts";
import { unknownPathLog } from "../../../webhook/paths.ts";
import { ADMISSION_METRICS } from "../names.ts";
import type { Telemetry } from "../telemetry.ts";
import { createHost, type Deployment, type Host } from "./host.ts";
import { type Route, UrlReviews } from "./url-reviews.ts";

/** The API server is waiting, so a slow collector loses the spans. */
const FLUSH_MS = 100;

export interface AdmissionHost extends Host {
  readonly answer: UrlReviews["answer"];
}

function admissionMetrics(telemetry: Telemetry): Observer {
  return {
    reviewed({ outcome, durationMs }) {
      telemetry.count(ADMISSION_METRICS.reviews);
      telemetry.count(ADMISSION_METRICS.refusals, Number(outcome === "refused"));
      telemetry.count(ADMISSION_METRICS.errors, Number(outcome === "failed"));
      telemetry.time(ADMISSION_METRICS.time, durationMs);
    },
  };
}

function toOneCluster(engine: AdmissionEngine): Route {
  const reviewer = new Reviewer(engine);
  return async (path) => ({ reviewer, path });
}

export function createAdmissionHost(deployment: Deployment, routeFor = toOneCluster): AdmissionHost {
  const host = createHost(deployment);
  const observer = { ...host.engine.observer, ...admissionMetrics(host.telemetry) };
  const reviews = new UrlReviews(host.engine.clock, routeFor({ ...host.engine, observer }));
  const logUnknown = unknownPathLog(host.engine.log, host.engine.clock);
  const answer: AdmissionHost["answer"] = async (event, deadline) => {
    const response = await reviews.answer(event, deadline);
    if (response.statusCode === 404) logUnknown(event.rawPath);
    return response;
  };
  return { ...host, flushMs: FLUSH_MS, answer };
}
