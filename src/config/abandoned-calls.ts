import { ShardloopError } from "../base/errors.ts";

const MAX_PER_OBJECT = 3;
const MAX_REVIEWS_PER_NAMESPACE = 100;

/** One handler's calls that are still running after their deadline, counted by the object's uid. */
export class AbandonedCalls {
  readonly #counts = new Map<string, number>();
  // A promise that has been collected can never go on, and holds nothing.
  readonly #collected = new FinalizationRegistry<string>((uid) => this.#count(uid, -1));

  /** Throws if another call for the object would only add to the pile. */
  requireRoom(uid: string): void {
    if ((this.#counts.get(uid) ?? 0) < MAX_PER_OBJECT) return;
    throw new ShardloopError(
      "HANDLER_STILL_RUNNING",
      `${MAX_PER_OBJECT} earlier reconciles of this object timed out and are still running, so no more are ` +
        "started until one ends. Pass context.signal to whatever the handler waits for.",
    );
  }

  requireRoomForReview(key: string): void {
    if ((this.#counts.get(key) ?? 0) < MAX_REVIEWS_PER_NAMESPACE) return;
    throw new ShardloopError(
      "HANDLER_STILL_RUNNING",
      `${MAX_REVIEWS_PER_NAMESPACE} earlier reviews in this namespace timed out and are still running, so no more ` +
        "are started until one ends. Pass context.signal to whatever the hook waits for.",
    );
  }

  add(uid: string, call: Promise<unknown>): void {
    this.#count(uid, 1);
    const token = {};
    this.#collected.register(call, uid, token);
    const end = (): void => {
      if (this.#collected.unregister(token)) this.#count(uid, -1);
    };
    call.then(end, end);
  }

  #count(uid: string, change: number): void {
    const count = (this.#counts.get(uid) ?? 0) + change;
    if (count === 0) this.#counts.delete(uid);
    else this.#counts.set(uid, count);
  }
}
