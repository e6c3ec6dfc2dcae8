import { type Observer, Reviewer } from "../../../engine/index.ts";
import { ADMISSION_METRICS } from "../names.ts";
import type { Telemetry } from "../telemetry.ts";
import { createHost, type Deployment, type Host } from "./host.ts";
import { UrlReviews } from "./url-reviews.ts";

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

export function createAdmissionHost(deployment: Deployment): AdmissionHost {
  const host = createHost(deployment);
  const observer = { ...host.engine.observer, ...admissionMetrics(host.telemetry) };
  const reviewer = new Reviewer({ ...host.engine, observer });
  const reviews = new UrlReviews(host.engine.clock, async (path) => ({ reviewer, path }));
  return { ...host, flushMs: FLUSH_MS, answer: (event, deadline) => reviews.answer(event, deadline) };
}
