import { Counter, Histogram, type Registry } from "prom-client";
import { type ActiveHook, LATENCY_BOUNDS_MS, REVIEW_OUTCOMES, type ReviewReport } from "../engine/index.ts";

const HOOK = ["controller", "hook", "type"];

export class AdmissionMetrics {
  readonly #reviews: Counter;
  readonly #time: Histogram;

  constructor(registry: Registry, hooks: readonly ActiveHook[]) {
    const registers = [registry];
    this.#reviews = new Counter({
      name: "shardloop_admission_reviews_total",
      help: "Reviews, by outcome.",
      labelNames: [...HOOK, "outcome"],
      registers,
    });
    this.#time = new Histogram({
      name: "shardloop_admission_review_seconds",
      help: "How long a hook took.",
      labelNames: HOOK,
      buckets: LATENCY_BOUNDS_MS.map((ms) => ms / 1000),
      registers,
    });
    // A counter that first appears at 1 shows no increase.
    for (const { handler, name, type } of hooks) {
      for (const outcome of REVIEW_OUTCOMES)
        this.#reviews.inc({ controller: handler, hook: name, type, outcome }, 0);
    }
  }

  reviewed({ handler, hook, type, outcome, durationMs }: ReviewReport): void {
    const labels = { controller: handler, hook, type };
    this.#reviews.inc({ ...labels, outcome });
    this.#time.observe(labels, durationMs / 1000);
  }
}
