import type { UrlEvent, UrlResponse } from "../../../../events/function-url.ts";
import type { Clock } from "../../../base/clock.ts";
import type { Reviewer } from "../../../engine/index.ts";
import { HEALTH_PATH, timeoutMsIn } from "../../../webhook/query.ts";
import { StoreWaits } from "./store-waits.ts";

/** A flood of made-up refusals must not become a flood of writes. */
export const PROMPT_SAVES_PER_MINUTE = 20;

/** The reviewer that a URL's path leads to, and the hook's own path. Otherwise the answer. */
export type Route = (
  path: string,
  leftMs: number,
) => Promise<{ readonly reviewer: Reviewer; readonly path: string } | UrlResponse>;

function response(statusCode: number, body: string): UrlResponse {
  return { statusCode, headers: { "content-type": "application/json" }, body };
}

export function plainAnswer(statusCode: number, message: string): UrlResponse {
  return response(statusCode, JSON.stringify({ message }));
}

/** Turns a function URL's requests into reviews, and saves their records before the instance is frozen. */
export class UrlReviews {
  readonly #clock: Clock;
  readonly #route: Route;
  readonly #waits: StoreWaits;
  #promptSaves = { since: Number.NEGATIVE_INFINITY, count: 0 };

  constructor(clock: Clock, route: Route) {
    this.#clock = clock;
    this.#route = route;
    this.#waits = new StoreWaits(clock);
  }

  /** `deadline` is the end of the invocation. It never rejects, so no caller can raise the function's errors. */
  async answer(event: UrlEvent, deadline: number): Promise<UrlResponse> {
    const { rawPath, rawQueryString, requestContext, isBase64Encoded } = event;
    const { method } = requestContext.http;
    if (method === "GET" && rawPath.endsWith(HEALTH_PATH)) return plainAnswer(200, "Ready.");
    if (method !== "POST") return plainAnswer(405, "POST an AdmissionReview.");
    // The API server's time has been running through any cold start.
    const arrivedAt = Math.min(requestContext.timeEpoch, this.#clock.now());
    const endsAt = Math.min(arrivedAt + (timeoutMsIn(rawQueryString) ?? Number.POSITIVE_INFINITY), deadline);
    const leftMs = (): number => Math.max(endsAt - this.#clock.now(), 0);

    const found = await this.#route(rawPath, leftMs());
    if ("statusCode" in found) return found;
    const { reviewer, path } = found;
    const text = event.body ?? "";
    const { status, body } = await reviewer.answer({
      path,
      body: isBase64Encoded ? Buffer.from(text, "base64").toString() : text,
      timeoutMs: leftMs(),
      awaitPauses: (reading) => this.#waits.wait(reading, leftMs()),
    });
    if (status === 200) {
      const isPrompt = reviewer.hasUnsavedTrouble() && this.#maySavePromptly();
      await this.#waits.wait(reviewer.save(isPrompt ? "all" : "due"), leftMs());
    }
    return response(status, body);
  }

  #maySavePromptly(): boolean {
    const now = this.#clock.now();
    if (Math.abs(now - this.#promptSaves.since) >= 60_000) this.#promptSaves = { since: now, count: 0 };
    return ++this.#promptSaves.count <= PROMPT_SAVES_PER_MINUTE;
  }
}
