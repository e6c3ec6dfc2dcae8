import { atMost, type Clock } from "../../../base/clock.ts";

/**
 * Starts a few pieces of work at a time. A function has part of one processor, so with every cluster at once all
 * would miss their deadlines. One that is slow gives up its turn and goes on, so it holds up no other for long.
 */
export class Turns {
  readonly #clock: Clock;
  readonly #longestMs: number;
  readonly #waiting: (() => void)[] = [];
  #free: number;

  constructor(clock: Clock, atOnce: number, longestMs: number) {
    this.#clock = clock;
    this.#free = atOnce;
    this.#longestMs = longestMs;
  }

  async take<T>(work: () => Promise<T>): Promise<T> {
    if (this.#free > 0) this.#free--;
    else await new Promise<void>((resolve) => this.#waiting.push(resolve));
    const working = (async () => work())();
    await atMost(this.#clock, this.#longestMs, Promise.allSettled([working]));
    const next = this.#waiting.shift();
    if (next === undefined) this.#free++;
    else next();
    return working;
  }
}

/** For work that begins by connecting to a cluster. */
export function turnsToConnect(clock: Clock): Turns {
  return new Turns(clock, 8, 1500);
}

/** So that when time runs out, it is not always the same ones that are left. */
export function shuffled<T>(items: Iterable<T>, clock: Pick<Clock, "random">): T[] {
  const drawn = [...items].map((item) => ({ item, lot: clock.random() }));
  return drawn.sort((a, b) => a.lot - b.lot).map(({ item }) => item);
}
