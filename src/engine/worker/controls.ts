import type { Clock } from "../../base/clock.ts";
import type { Engine } from "../engine.ts";
import { type Block, BlockedError } from "../errors.ts";
import { bindCluster } from "../records/identity.ts";
import { PAUSE_CACHE_MS, type Pauses, pauseOf, readPauses } from "../records/pause.ts";
import { clusterInFleet } from "../settings.ts";

const IDENTITY_CACHE_MS = 60_000;

interface Answer<T> {
  readonly value: T;
  isFresh(): boolean;
}

/** Shares one recent answer among callers. Its age counts from when it was asked for. A failure is not kept. */
function recent<T>(clock: Clock, keepMs: number, load: () => Promise<T>): () => Promise<Answer<T>> {
  let last: { isFresh(): boolean; answer: Promise<Answer<T>> } | undefined;
  return () => {
    if (last?.isFresh()) return last.answer;
    const [wall, monotonic] = [clock.now(), clock.monotonic()];
    // The monotonic clock stands still while a machine sleeps.
    const isFresh = (): boolean => Math.max(clock.now() - wall, clock.monotonic() - monotonic) < keepMs;
    const answer = load().then((value) => ({ value, isFresh }));
    last = { isFresh, answer };
    answer.catch(() => {
      last = undefined;
    });
    return answer;
  };
}

function blockOf(pauses: Pauses, handler: string, cluster: string | undefined): Block | undefined {
  const pause = pauseOf(pauses, handler);
  if (pause === undefined) return undefined;
  const flag = cluster === undefined || pause.fleet ? "" : ` --cluster ${cluster}`;
  const message = `Writes are paused${pause.reason ? ` (${pause.reason})` : ""}. Run \`shardloop resume${flag}\` to restart them.`;
  return { outcome: "paused", code: "PAUSED", message };
}

/** The switches that stop a worker from writing, read from the store at most every few seconds. */
export class Controls {
  readonly requireOwnCluster: () => Promise<unknown>;
  readonly #pauses: () => Promise<Answer<Pauses>>;
  readonly #cluster: string | undefined;

  constructor(engine: Engine) {
    this.#cluster = clusterInFleet(engine.settings);
    this.requireOwnCluster = recent(engine.clock, IDENTITY_CACHE_MS, () => bindCluster(engine));
    this.#pauses = recent(engine.clock, PAUSE_CACHE_MS, () => readPauses(engine.store));
  }

  async pauseOf(handler: string): Promise<Block | undefined> {
    return blockOf((await this.#pauses()).value, handler, this.#cluster);
  }

  /** Just before a write. An answer that was slow in coming may be older than a `pause` that has returned. */
  async requireUnpaused(handler: string, signal: AbortSignal): Promise<void> {
    for (;;) {
      const { value, isFresh } = await this.#pauses();
      const block = blockOf(value, handler, this.#cluster);
      if (block !== undefined) throw new BlockedError(block);
      if (isFresh()) return;
      signal.throwIfAborted();
    }
  }
}
