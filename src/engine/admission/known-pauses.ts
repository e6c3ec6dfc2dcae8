import { messageOf } from "../../base/errors.ts";
import { PAUSE_CACHE_MS, type Pauses, pauseOf, readPauses } from "../records/pause.ts";
import type { AdmissionEngine } from "./call.ts";

export const PAUSE_POLL_MS = PAUSE_CACHE_MS / 2;
/** A read that has taken this long may never end, so another starts. */
const HUNG_MS = 10_000;

/** The pauses as they were last read. Nobody waits for the store, and while it is away they stay as they are. */
export class KnownPauses {
  readonly #engine: AdmissionEngine;
  #pauses: Pauses = {};
  #isFailing = false;
  #last: { readonly wall: number; readonly monotonic: number; done?: true; read?: Promise<void> } | undefined;

  constructor(engine: AdmissionEngine) {
    this.#engine = engine;
  }

  isPaused(handler: string): boolean {
    void this.refresh();
    return pauseOf(this.#pauses, handler) !== undefined;
  }

  /** Reads them again, unless that was done just now. It never rejects. */
  async refresh(): Promise<void> {
    const { clock } = this.#engine;
    const [wall, monotonic, last] = [clock.now(), clock.monotonic(), this.#last];
    // The monotonic clock stands still while a function is frozen.
    const age = last ? Math.max(wall - last.wall, monotonic - last.monotonic) : Number.POSITIVE_INFINITY;
    if (age < (last?.done ? PAUSE_POLL_MS / 2 : HUNG_MS)) return last?.read;
    this.#last = { wall, monotonic };
    this.#last.read = this.#read();
    return this.#last.read;
  }

  async #read(): Promise<void> {
    const { store, log } = this.#engine;
    const mine = this.#last;
    try {
      const pauses = await readPauses(store);
      if (this.#last === mine) this.#pauses = pauses;
      this.#isFailing = false;
    } catch (error) {
      if (!this.#isFailing)
        log.warn({ error: messageOf(error) }, "admission cannot read the pauses, and keeps the last ones");
      this.#isFailing = true;
    }
    if (mine) mine.done = true;
  }
}
