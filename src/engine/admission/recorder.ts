import { messageOf } from "../../base/errors.ts";
import type { ReviewReport } from "../observer.ts";
import { addReviews, mergeReviews, NO_REVIEWS, oneReview, type Reviews } from "../records/reviews.ts";
import type { AdmissionEngine } from "./call.ts";

/** Someone is waiting to see a refusal. Counts alone can wait longer. */
const SAVE_REFUSALS_MS = 1000;
const SAVE_COUNTS_MS = 10_000;
const LINES_PER_MINUTE = 60;

/** Gathers one hook's reviews in memory, and adds them to the store a batch at a time. */
export class Recorder {
  readonly #engine: AdmissionEngine;
  readonly #path: string;
  #gathered = NO_REVIEWS;
  /** It may have been stored, so it is sent again just as it is. */
  #unconfirmed: { readonly batch: string; readonly reviews: Reviews } | undefined;
  #saving: Promise<void> | undefined;
  #triedAt = Number.NEGATIVE_INFINITY;
  #logged = { since: Number.NEGATIVE_INFINITY, lines: 0 };

  constructor(engine: AdmissionEngine, path: string) {
    this.#engine = engine;
    this.#path = path;
  }

  add(report: ReviewReport): void {
    const { clock, observer } = this.#engine;
    const { outcome, durationMs, object, generateName, operation, user, message } = report;
    const details = message === undefined ? undefined : { object, generateName, operation, user, message };
    const isKept = outcome !== "patched";
    const review = oneReview(clock.now(), outcome, durationMs, isKept ? details : undefined);
    this.#gathered = mergeReviews(this.#gathered, review);
    observer.reviewed?.(report);
    if (isKept && details && observer.decided === undefined) this.#log(report);
  }

  #log(report: ReviewReport): void {
    const { clock, log } = this.#engine;
    const now = clock.monotonic();
    if (now - this.#logged.since >= 60_000) this.#logged = { since: now, lines: 0 };
    const lines = ++this.#logged.lines;
    if (lines > LINES_PER_MINUTE) return;
    const { message: reason, durationMs: _durationMs, ...fields } = report;
    const text = lines === LINES_PER_MINUTE ? "reviewed; no more are logged for a minute" : "reviewed";
    log[report.outcome === "failed" ? "error" : "info"]({ ...fields, reason }, text);
  }

  hasUnsavedTrouble(): boolean {
    return this.#gathered.recent.some(({ outcome }) => outcome !== "would-patch");
  }

  /** Never rejects. What the store does not take is kept for the next time. */
  async saveIfDue(): Promise<void> {
    const intervalMs = this.#gathered.recent.length > 0 ? SAVE_REFUSALS_MS : SAVE_COUNTS_MS;
    // By the wall clock, which goes on while a function is frozen.
    if (Math.abs(this.#engine.clock.now() - this.#triedAt) >= intervalMs) this.#begin();
    await this.#saving;
  }

  async saveAll(): Promise<void> {
    await this.#saving;
    this.#begin();
    await this.#saving;
  }

  #begin(): void {
    if (this.#saving || (this.#gathered === NO_REVIEWS && !this.#unconfirmed)) return;
    this.#triedAt = this.#engine.clock.now();
    this.#saving = this.#save().finally(() => {
      this.#saving = undefined;
    });
  }

  async #save(): Promise<void> {
    const engine = this.#engine;
    const retried = this.#unconfirmed;
    try {
      if (retried) await addReviews(engine, this.#path, retried.batch, retried.reviews);
      if (this.#gathered !== NO_REVIEWS) {
        this.#unconfirmed = { batch: engine.clock.token(), reviews: this.#gathered };
        this.#gathered = NO_REVIEWS;
        await addReviews(engine, this.#path, this.#unconfirmed.batch, this.#unconfirmed.reviews);
      }
      this.#unconfirmed = undefined;
    } catch (error) {
      if (!retried)
        engine.log.warn({ hook: this.#path, error: messageOf(error) }, "reviews not saved; will try again");
    }
  }
}
