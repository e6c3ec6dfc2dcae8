import { atMost } from "../../base/clock.ts";
import { SharedReads } from "../decide/shared-reads.ts";
import { classifyError } from "../errors.ts";
import { RateLimit } from "../rate-limit.ts";
import { type AdmissionEngine, callHook } from "./call.ts";
import { kindToReview } from "./exemptions.ts";
import type { ActiveHook } from "./hook.ts";
import { KnownPauses, PAUSE_POLL_MS } from "./known-pauses.ts";
import {
  encodeReview,
  MAX_REVIEW_BYTES,
  parseReview,
  type ReviewRequest,
  type ReviewResponse,
} from "./wire.ts";

export interface ReviewCall {
  /** A hook's `path`, with no query. */
  readonly path: string;
  readonly body: string;
  /** What is left of the `?timeout=` that the API server put in the URL. Default: the hook's timeout. */
  readonly timeoutMs?: number;
}

export interface ReviewReply {
  readonly status: 200 | 400 | 404 | 413;
  /** JSON. */
  readonly body: string;
}

function rejected(status: ReviewReply["status"], message: string): ReviewReply {
  return { status, body: JSON.stringify({ message }) };
}

/** The hook's time, which leaves some for the answer to reach the API server. */
function timeFor(
  { timeoutSeconds }: ActiveHook,
  { timeoutMs = Number.POSITIVE_INFINITY }: ReviewCall,
): number {
  const leftMs = Math.min(timeoutMs, timeoutSeconds * 1000);
  return Math.floor(leftMs - Math.min(leftMs / 4, 1000));
}

/** Answers the API server's reviews for one cluster. It knows no HTTP, and no answer waits for the store. */
export class Reviewer {
  readonly #engine: AdmissionEngine;
  readonly #hooks: ReadonlyMap<string, { readonly hook: ActiveHook; readonly limit: RateLimit }>;
  readonly #shared: SharedReads;
  readonly #pauses: KnownPauses;
  #cancelTimer: (() => void) | undefined;

  constructor(engine: AdmissionEngine) {
    const { clock, settings } = engine;
    this.#engine = engine;
    // A limit for each, so that one which reads a lot does not hold up another.
    this.#hooks = new Map(
      settings.admission?.hooks.map((hook) => [
        hook.path,
        { hook, limit: new RateLimit(clock, settings.requestsPerSecond) },
      ]),
    );
    this.#shared = new SharedReads(engine);
    this.#pauses = new KnownPauses(engine);
  }

  /** For a process that stays up: keeps the pauses current and saves the records, until `stop`. */
  start(): void {
    this.#cancelTimer?.();
    void this.sync(0);
    this.#cancelTimer = this.#engine.clock.after(PAUSE_POLL_MS, () => this.start());
  }

  /** Reads the pauses and saves the records, if either is due. It waits no longer than this, and never rejects. */
  async sync(maxWaitMs: number): Promise<void> {
    await atMost(this.#engine.clock, maxWaitMs, this.#pauses.refresh());
  }

  async stop(): Promise<void> {
    this.#cancelTimer?.();
  }

  /** Never rejects. */
  async answer(call: ReviewCall): Promise<ReviewReply> {
    const served = this.#hooks.get(call.path);
    if (served === undefined) return rejected(404, "No hook has this path.");
    if (Buffer.byteLength(call.body) > MAX_REVIEW_BYTES)
      return rejected(413, `A review may have at most ${MAX_REVIEW_BYTES} bytes.`);
    const request = parseReview(call.body);
    if (request === undefined)
      return rejected(400, "The body is not an admission.k8s.io/v1 AdmissionReview.");
    const response = await this.#review(served.hook, served.limit, request, timeFor(served.hook, call));
    return { status: 200, body: encodeReview(request.uid, response) };
  }

  async #review(
    hook: ActiveHook,
    limit: RateLimit,
    request: ReviewRequest,
    timeoutMs: number,
  ): Promise<ReviewResponse> {
    const engine = this.#engine;
    const kind = kindToReview(engine.settings, hook, request);
    if (kind === undefined) return {};
    const enforced = hook.mode === "apply" && !this.#pauses.isPaused(hook.handler);
    const dryRun = request.dryRun || !enforced;
    try {
      const call = { engine, shared: this.#shared, limit, hook, kind, request, dryRun, timeoutMs };
      const { deny, patch, warnings } = await callHook(call);
      if (!enforced) return {};
      return deny === undefined ? { patch, warnings } : { refusal: { code: 403, message: deny }, warnings };
    } catch (error) {
      if (!enforced) return {};
      // The error itself may quote what the caller is not allowed to read.
      const what = classifyError(error).is === "timeout" ? "did not answer in time" : "failed";
      const message = `${hook.handler} ${what}. \`shardloop status\` has the cause`;
      return engine.settings.admission?.failurePolicy === "Fail"
        ? { refusal: { code: 500, message } }
        : { warnings: [`not reviewed: ${message}`] };
    }
  }
}
