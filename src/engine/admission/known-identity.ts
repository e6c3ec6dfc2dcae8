import { atMost } from "../../base/clock.ts";
import { PINS } from "../fleet/pins.ts";
import { clusterUid } from "../records/identity.ts";
import { readRecord } from "../records/record.ts";
import type { AdmissionEngine } from "./call.ts";

const CHECK_EVERY_MS = 30_000;

/** Whether a fleet's entry has come to lead to another cluster than the one whose records it has. */
export class KnownIdentity {
  isOther = false;
  readonly #engine: AdmissionEngine;
  #checkedAt = Number.NEGATIVE_INFINITY;
  #waiting: Promise<unknown> | undefined;

  constructor(engine: AdmissionEngine) {
    this.#engine = engine;
  }

  /** What a review should wait for, if anything. It never rejects. */
  refresh(maxWaitMs: number): Promise<unknown> | undefined {
    const { clock, store } = this.#engine;
    if (store.fleet !== undefined && Math.abs(clock.now() - this.#checkedAt) >= CHECK_EVERY_MS) {
      this.#checkedAt = clock.now();
      // On doubt the last finding stands, so an outage neither lifts a limit nor fails a review.
      const checking = this.#check().catch(() => {});
      this.#waiting = atMost(clock, maxWaitMs, checking).then(() => {
        this.#waiting = undefined;
      });
    }
    return this.#waiting;
  }

  async #check(): Promise<void> {
    const { settings, store, cluster, log } = this.#engine;
    const record = store.fleet && (await readRecord(store.fleet, PINS));
    const pinned = record?.pins.find(({ name }) => name === settings.clusterName)?.uid;
    if (pinned === undefined) return;
    const uid = await clusterUid(cluster, AbortSignal.timeout(CHECK_EVERY_MS));
    if (uid !== pinned && !this.isOther)
      log.error(
        { pinned, uid },
        "this name's reservations are another cluster's, so hooks with side effects only observe; correct its entry, or list a rebuilt cluster under a new name",
      );
    this.isOther = uid !== pinned;
  }
}
