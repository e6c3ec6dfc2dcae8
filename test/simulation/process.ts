import type { Clock } from "../../src/base/clock.ts";
import type { Dice } from "./dice.ts";
import type { World } from "./world.ts";

/** The chance of each fault, per call or message. */
export const NO_FAULTS = { crash: 0, freeze: 0, throttle: 0, lostReply: 0, slow: 0, duplicate: 0, drop: 0 };

export type Chances = typeof NO_FAULTS;

/** One operating-system process: it has its own clock, and can freeze or die at any await. */
export class Process {
  readonly name: string;
  readonly clock: Clock;
  alive = true;
  /** True once any fault has struck it. */
  faulted = false;
  onDeath = (): void => {};
  readonly #world: World;
  readonly #dice: Dice;
  readonly #chances: Chances;
  #frozenUntil = 0;
  #tokens = 0;

  constructor(world: World, name: string, chances = NO_FAULTS, skewMs = 0) {
    this.name = name;
    this.#world = world;
    this.#dice = world.diceFor(name);
    this.#chances = chances;
    const startedAt = world.now;
    this.clock = {
      now: () => world.now + world.stepMs + skewMs,
      monotonic: () => world.now - startedAt,
      after: (delayMs, callback) => this.#after(delayMs, callback),
      random: this.#dice.random,
      token: () => `${name}#${this.#tokens++}`,
    };
  }

  get frozen(): boolean {
    return this.#world.now < this.#frozenUntil;
  }

  kill(): void {
    if (!this.alive) return;
    this.#world.trace(() => `${this.name} dies`);
    this.alive = false;
    this.faulted = true;
    this.onDeath();
  }

  freeze(forMs: number): void {
    this.#frozenUntil = this.#world.now + forMs;
    this.#world.trace(() => `${this.name} freezes for ${forMs} ms`);
  }

  /** A remote call. It can fail before its effect or after it, and the process can stop on either side. */
  async call<T>(effect: () => T | Promise<T>, freezeFactor = 1): Promise<T> {
    await this.hop(freezeFactor);
    if (!this.#world.faulty) return effect();
    if (this.#strikes("throttle", this.#chances.throttle)) throw new Error("throttled");
    try {
      return await effect();
    } finally {
      await this.#reply();
    }
  }

  /** One trip over the network. It never ends if the process dies. */
  hop(freezeFactor = 1): Promise<void> {
    if (this.alive && this.#strikes("crash", this.#chances.crash)) this.kill();
    if (this.alive && !this.frozen && this.#strikes("freeze", this.#chances.freeze * freezeFactor))
      this.freeze(this.#dice.between(5000, 150_000));
    const delayMs = this.#strikes("slow call", this.#chances.slow)
      ? this.#dice.between(100, 4000)
      : this.#dice.between(1, 15);
    return new Promise((resolve) => this.#after(delayMs, resolve));
  }

  #reply(): Promise<void> {
    const arrived = this.hop();
    if (!this.#strikes("lost reply", this.#chances.lostReply)) return arrived;
    return arrived.then(() => Promise.reject(new Error("the reply was lost")));
  }

  #strikes(fault: string, chance: number): boolean {
    if (!this.#world.strikes(fault, chance, this.#dice)) return false;
    this.faulted = true;
    return true;
  }

  #after(delayMs: number, callback: () => void): () => void {
    const fire = (): void => {
      if (!this.alive) return;
      // What fell due during a freeze runs in any order after it.
      if (this.frozen)
        cancel = this.#world.after(this.#frozenUntil - this.#world.now + this.#dice.between(0, 3), fire);
      else callback();
    };
    let cancel = this.#world.after(delayMs, fire);
    return () => cancel();
  }
}
