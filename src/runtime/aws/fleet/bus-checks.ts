import { type Clock, sleep } from "../../../base/clock.ts";
import type { BusChecks } from "../bus-guard.ts";

/** Each check is a management event, which CloudTrail can bill. */
const BUS_CHECK_EVERY_MS = 50_000;
/** Within the time that a forwarder which is stopping waits for its cursors, and well within a lease. */
const URGENT_EVERY_MS = 3000;
const LOOK_EVERY_MS = 500;

/** Lets the clusters' forwarders share checks. Each waits for one that begins after it asked, and so covers what it sent. */
export function sharedBusChecks(events: BusChecks, clock: Clock, isUrgent: () => boolean): BusChecks {
  let next: Promise<void> | undefined;
  let lastAt = Number.NEGATIVE_INFINITY;
  let isFailing = false;
  let isHurried = false;
  const gapMs = (): number => (isFailing || isHurried || isUrgent() ? URGENT_EVERY_MS : BUS_CHECK_EVERY_MS);
  async function check(): Promise<void> {
    do await sleep(clock, LOOK_EVERY_MS);
    while (clock.monotonic() - lastAt < gapMs());
    next = undefined;
    isHurried = false;
    lastAt = clock.monotonic();
    isFailing = true;
    await events.assertExists();
    isFailing = false;
  }
  return {
    assertExists(urgent = false) {
      isHurried ||= urgent;
      next ??= check();
      return next;
    },
  };
}
