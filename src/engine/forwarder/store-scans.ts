export const SCANS_AT_ONCE = 8;

/**
 * Streams that start afresh each read their checkpoints, and there is a stream for each included namespace.
 * All at once, they would hold up the renewal of the lease until it lapsed.
 */
export class StoreScans {
  readonly #waiting: (() => void)[] = [];
  #running = 0;

  /** Runs the scan now if there is room, and otherwise in its turn. */
  run(scan: () => Promise<void> | undefined): Promise<void> | undefined {
    if (this.#running >= SCANS_AT_ONCE)
      return new Promise((resolve) => this.#waiting.push(() => resolve(this.run(scan))));
    const scanning = scan();
    if (scanning === undefined) return undefined;
    this.#running++;
    const end = (): void => {
      this.#running--;
      while (this.#running < SCANS_AT_ONCE && this.#waiting.length > 0) this.#waiting.shift()?.();
    };
    scanning.then(end, end);
    return scanning;
  }
}
