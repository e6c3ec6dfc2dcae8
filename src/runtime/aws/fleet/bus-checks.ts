import { type Clock, sleep } from "../../../base/clock.ts";
import type { EventBus } from "../event-bus.ts";

/** Each check is a management event, which CloudTrail can bill. */
export const BUS_CHECK_EVERY_MS = 50_000;
/** Within the time that a forwarder which is stopping waits for its cursors. */
const URGENT_EVERY_MS = 3000;
const LOOK_EVERY_MS = 500;

type Checks = Pick<EventBus, "assertExists">;

/** Lets the clusters' forwarders share checks. Each waits for one that begins after it asked, and so covers what it sent. */
export function sharedBusChecks(events: Checks, clock: Clock, isUrgent: () => boolean): Checks {
  let next: Promise<void> | undefined;
  let lastAt = Number.NEGATIVE_INFINITY;
  let isFailing = false;
  async function check(): Promise<void> {
    do await sleep(clock, LOOK_EVERY_MS);
    while (clock.monotonic() - lastAt < (isFailing || isUrgent() ? URGENT_EVERY_MS : BUS_CHECK_EVERY_MS));
    next = undefined;
    lastAt = clock.monotonic();
    isFailing = true;
    await events.assertExists();
    isFailing = false;
  }
  return {
    assertExists() {
      next ??= check();
      return next;
    },
  };
}
