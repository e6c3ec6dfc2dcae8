import { atMost, type Clock } from "../../base/clock.ts";
import { copyParsed } from "../../base/json.ts";
import type { KubeObject } from "../../kube/objects.ts";

/** A read that takes longer holds up no other. */
const MOST_WAIT_MS = 100;

type Read = Promise<KubeObject | undefined>;

/** All who ask for an object while it is being read share the next read. So no answer is older than its question. */
export class SharedGets {
  readonly #clock: Clock;
  readonly #underWay = new Map<string, { readonly read: Read; turn?: Promise<unknown> }>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  async get(id: string, read: () => Read): Read {
    const earlier = this.#underWay.get(id);
    if (earlier !== undefined) {
      earlier.turn ??= atMost(
        this.#clock,
        MOST_WAIT_MS,
        earlier.read.catch(() => {}),
      );
      await earlier.turn;
    }
    const latest = this.#underWay.get(id);
    // Another's read can fail for reasons of its own, such as its deadline.
    const object = await (latest !== undefined && latest !== earlier
      ? latest.read.catch(read)
      : this.#start(id, read));
    return object && copyParsed(object);
  }

  #start(id: string, read: () => Read): Read {
    const started = { read: read() };
    this.#underWay.set(id, started);
    const forget = (): unknown => this.#underWay.get(id) === started && this.#underWay.delete(id);
    started.read.then(forget, forget);
    return started.read;
  }
}
