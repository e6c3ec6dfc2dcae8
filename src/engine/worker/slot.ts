import { fingerprint } from "../../base/fingerprint.ts";
import { LONGEST_WRITE_MS } from "../../kube/limits.ts";
import { isSecret } from "../../kube/objects.ts";
import type { CheckedAction } from "../decide/actions.ts";
import type { Decision } from "../decide/decide.ts";
import type { Address, Engine } from "../engine.ts";
import {
  amendFirstWrite,
  type FirstWrite,
  firstWriteOf,
  hasSlot,
  leavePool,
  type SlotPool,
  slotsOf,
  takeSlot,
} from "../records/slots.ts";
import type { ActiveHandler } from "../settings.ts";
import { CLAIM_MARGIN_MS } from "./claims.ts";

type SlotEngine = Pick<Engine, "store" | "clock" | "settings">;

function identify(action: CheckedAction): Omit<FirstWrite, "inFlightUntil"> {
  const { verb, ref, reason, object } = action;
  // A Secret's content is never hashed, since a hash of a weak value gives it away.
  const content = verb === "patch" && !isSecret(ref) ? action.patch : object?.metadata.generation;
  return {
    action: fingerprint([verb, ref, reason, content]),
    version: fingerprint([ref, object?.metadata.resourceVersion ?? reason]),
  };
}

/** One object's dealings with its handler's slots, over all the reads of one reconcile or release. */
export class Slot {
  readonly #engine: SlotEngine;
  readonly #handler: ActiveHandler;
  readonly #address: Address;
  readonly #wake: (waiters: Address[]) => Promise<void>;
  /** No read of this reconcile is older. */
  readonly #readAt: number;
  /** How the object stood in the pool before this reconcile. */
  #before: { readonly hadSlot: boolean; readonly firstWrite: FirstWrite | undefined } | undefined;
  /** Set while no write that needed the slot is known to have been made. */
  #firstWrite: FirstWrite | undefined;

  /** `wake` is given the waiters for which leaving has made room. */
  constructor(
    engine: SlotEngine,
    handler: ActiveHandler,
    address: Address,
    wake: (waiters: Address[]) => Promise<void> = async () => {},
  ) {
    this.#engine = engine;
    this.#handler = handler;
    this.#address = address;
    this.#wake = wake;
    this.#readAt = engine.clock.now();
  }

  get #limit(): number | undefined {
    return this.#handler.definition.slots?.(this.#handler.options);
  }

  /** Undefined for a handler with no slots. */
  async readPool(): Promise<SlotPool | undefined> {
    const { object } = this.#address;
    const pool = await slotsOf(this.#engine.store, this.#handler);
    if (pool) this.#before ??= { hadSlot: hasSlot(object, pool), firstWrite: firstWriteOf(object, pool) };
    return pool;
  }

  /** False if the decision needs a slot and must wait for one. */
  async takeFor({ slot, actions: [first] }: Decision, hasWritten: boolean): Promise<boolean> {
    if (slot === undefined) return true;
    const toMake = first === undefined || hasWritten ? undefined : this.#stillToMake(first);
    this.#firstWrite = toMake && { ...toMake, token: this.#engine.clock.token() };
    return takeSlot(this.#engine, this.#address, this.#limit ?? 0, slot.note, this.#firstWrite);
  }

  /**
   * An object that an admission policy denies must not keep the others from their turn. But one for
   * which a write was made, or may yet land, may be rolling.
   */
  async afterFailedFirstWrite({ slot }: Decision, mayHaveLanded: boolean): Promise<void> {
    if (slot === undefined || this.#firstWrite === undefined) return;
    const now = this.#engine.clock.now();
    if (mayHaveLanded) {
      const firstWrite = { ...this.#firstWrite, inFlightUntil: now + LONGEST_WRITE_MS };
      await amendFirstWrite(this.#engine, this.#address, firstWrite);
    } else if (!this.#before?.hadSlot || this.#firstWrite.inFlightUntil <= this.#readAt)
      await this.leave(this.#firstWrite);
  }

  /** Gives up the slot, or the place in line. */
  async leave(onlyAfter?: FirstWrite): Promise<void> {
    const limit = this.#limit;
    if (limit === undefined) return;
    const waiters = await leavePool(this.#engine, this.#address, limit, onlyAfter);
    if (waiters.length > 0) await this.#wake(waiters);
  }

  /** A write that the handler asks for again, or for an object that has not changed, was not made. */
  #stillToMake(action: CheckedAction): FirstWrite | undefined {
    const { clock, settings } = this.#engine;
    const wanted = identify(action);
    const { hadSlot, firstWrite: earlier } = this.#before ?? {};
    const inFlightUntil = clock.now() + settings.reconcileTimeoutMs + LONGEST_WRITE_MS;
    if (!hadSlot) return { ...wanted, inFlightUntil };
    if (earlier?.action !== wanted.action && earlier?.version !== wanted.version) return undefined;
    // A time further ahead than any other machine's clock could give means that the clock has stepped back.
    return { ...earlier, inFlightUntil: Math.min(earlier.inFlightUntil, inFlightUntil + CLAIM_MARGIN_MS) };
  }
}
