import { atMost } from "../../base/clock.ts";
import { namingCluster } from "../../base/suggested-commands.ts";
import { SharedReads } from "../decide/shared-reads.ts";
import { DeadlineError } from "../errors.ts";
import { RateLimit } from "../rate-limit.ts";
import { clusterInFleet, type Settings } from "../settings.ts";
import type { AdmissionEngine } from "./call.ts";
import { kindToReview } from "./exemptions.ts";
import type { ActiveHook } from "./hook.ts";
import { KnownIdentity } from "./known-identity.ts";
import { KnownPauses, PAUSE_POLL_MS } from "./known-pauses.ts";
import { Recorder } from "./recorder.ts";
import { answerOf, describeReview } from "./report.ts";
import { reviewSpan } from "./span.ts";
import {
  encodeReview,
  MAX_REVIEW_BYTES,
  parseReview,
  type ReviewRequest,
  type ReviewResponse,
} from "./wire.ts";

const LAST_SAVE_MS = 2000;
/** In a fleet, a cluster with no review for this long reads its pauses only this often. */
const REST_MS = 30_000;
/** How long the reviews that end a rest wait for the pauses. */
const WAKING_MS = 250;

export interface ReviewCall {
  /** A hook's `path`, with no query. */
  readonly path: string;
  readonly body: string;
  /** What is left of the `?timeout=` that the API server put in the URL. Default: the hook's timeout. */
  readonly timeoutMs?: number;
  /** For a host that cannot keep the pauses current between reviews: waits a moment for them to be read. */
  awaitPauses?(reading: Promise<void>): Promise<void>;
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
  return Math.max(Math.floor(leftMs - Math.min(leftMs / 4, 1000)), 1);
}

function failureResponse({ handler }: ActiveHook, error: unknown, settings: Settings): ReviewResponse {
  const policy = settings.admission?.failurePolicy;
  // The error itself may quote what the caller is not allowed to read.
  const what = error instanceof DeadlineError ? "did not answer in time" : "failed";
  const message = namingCluster(
    `${handler} ${what}. \`shardloop status\` has the cause`,
    clusterInFleet(settings),
  );
  return policy === "Fail" ? { refusal: { code: 500, message } } : { warnings: [`not reviewed: ${message}`] };
}

interface Served {
  readonly hook: ActiveHook;
  /** One for each hook, so that one which reads a lot does not hold up another. */
  readonly limit: RateLimit;
  readonly recorder: Recorder;
}

/** Answers the API server's reviews for one cluster. It knows no HTTP, and no answer waits long for the store. */
export class Reviewer {
  readonly #engine: AdmissionEngine;
  readonly #served = new Map<string, Served>();
  readonly #shared: SharedReads;
  readonly #pauses: KnownPauses;
  readonly #identity: KnownIdentity;
  #cancelTimer: (() => void) | undefined;
  #reviewedAt = Number.NEGATIVE_INFINITY;
  #polledAt = Number.NEGATIVE_INFINITY;
  #waking: Promise<unknown> | undefined;

  constructor(engine: AdmissionEngine) {
    const { clock, settings } = engine;
    this.#engine = engine;
    for (const hook of settings.admission?.hooks ?? []) {
      const limit = new RateLimit(clock, settings.requestsPerSecond);
      this.#served.set(hook.path, { hook, limit, recorder: new Recorder(engine, hook.path) });
    }
    this.#shared = new SharedReads(engine);
    this.#pauses = new KnownPauses(engine);
    this.#identity = new KnownIdentity(engine);
  }

  /** For a process that stays up: keeps the pauses current and saves the records, until `stop`. */
  start(): void {
    const { clock } = this.#engine;
    this.#cancelTimer?.();
    if (this.#isResting() && clock.monotonic() - this.#polledAt < REST_MS) void this.save("due");
    else {
      this.#polledAt = clock.monotonic();
      void this.sync(0);
    }
    this.#cancelTimer = clock.after(PAUSE_POLL_MS, () => this.start());
  }

  #isResting(): boolean {
    const { settings, clock } = this.#engine;
    const isPolling = this.#cancelTimer !== undefined;
    return isPolling && settings.fleet !== undefined && clock.monotonic() - this.#reviewedAt >= REST_MS;
  }

  /** What a review must wait for, so that a pause holds as soon for a cluster that was at rest. */
  #wake(): Promise<unknown> | undefined {
    const { clock } = this.#engine;
    if (this.#isResting()) {
      this.#waking = atMost(clock, WAKING_MS, this.#pauses.refresh()).then(() => {
        this.#waking = undefined;
      });
    }
    this.#reviewedAt = clock.monotonic();
    return this.#waking;
  }

  /** Reads the pauses and saves the records, if either is due. It waits no longer than this, and never rejects. */
  async sync(maxWaitMs: number): Promise<void> {
    const saving = this.save("due");
    await atMost(this.#engine.clock, maxWaitMs, Promise.all([this.#pauses.refresh(), saving]));
  }

  /** Saves the records. It takes as long as the store does, and never rejects. */
  save(which: "due" | "all"): Promise<unknown> {
    const recorders = [...this.#served.values()].map(({ recorder }) => recorder);
    return Promise.all(recorders.map((one) => (which === "all" ? one.saveAll() : one.saveIfDue())));
  }

  /** Whether a refusal or a failure is only in memory. */
  hasUnsavedTrouble(): boolean {
    return [...this.#served.values()].some(({ recorder }) => recorder.hasUnsavedTrouble());
  }

  /** Saves what is left, if the store takes it soon. */
  async stop(): Promise<void> {
    this.#cancelTimer?.();
    await atMost(this.#engine.clock, LAST_SAVE_MS, this.save("all"));
  }

  /** Never rejects. */
  async answer(call: ReviewCall): Promise<ReviewReply> {
    const served = this.#served.get(call.path);
    if (served === undefined) return rejected(404, "No hook has this path.");
    if (Buffer.byteLength(call.body) > MAX_REVIEW_BYTES)
      return rejected(413, `A review may have at most ${MAX_REVIEW_BYTES} bytes.`);
    const request = parseReview(call.body);
    if (request === undefined)
      return rejected(400, "The body is not an admission.k8s.io/v1 AdmissionReview.");
    let timeoutMs = timeFor(served.hook, call);
    const start = this.#engine.clock.monotonic();
    const waiting = call.awaitPauses?.(this.#pauses.refresh()) ?? this.#wake();
    const checking = served.hook.sideEffects ? this.#identity.refresh(timeoutMs / 4) : undefined;
    if (waiting || checking) {
      await waiting;
      await checking;
      timeoutMs = Math.max(Math.floor(timeoutMs - (this.#engine.clock.monotonic() - start)), 1);
    }
    const response = await this.#review(served, request, timeoutMs);
    return { status: 200, body: encodeReview(request.uid, response) };
  }

  async #review(
    { hook, limit, recorder }: Served,
    request: ReviewRequest,
    timeoutMs: number,
  ): Promise<ReviewResponse> {
    const engine = this.#engine;
    const kind = kindToReview(engine.settings, hook, request);
    if (kind === undefined) return {};
    // Failing instead would shut a rebuilt cluster for as long as it kept its name.
    const isMisplaced = hook.sideEffects && this.#identity.isOther;
    const enforced = hook.mode === "apply" && !isMisplaced && !this.#pauses.isPaused(hook.handler);
    const observing = !enforced;
    const trace = engine.observer.trace?.();
    const call = { engine, shared: this.#shared, limit, hook, kind, request, observing, timeoutMs, trace };
    const startedAt = engine.clock.monotonic();
    const answer = await answerOf(call);
    const report = {
      ...describeReview(call, answer, enforced),
      durationMs: engine.clock.monotonic() - startedAt,
    };
    recorder.add(report);
    trace?.end(reviewSpan(engine.settings.clusterName, report, "error" in answer ? answer.error : undefined));
    if (!enforced) return {};
    if ("error" in answer) return failureResponse(hook, answer.error, engine.settings);
    const { deny, patch, warnings } = answer.result;
    return deny === undefined ? { patch, warnings } : { refusal: { code: 403, message: deny }, warnings };
  }
}
