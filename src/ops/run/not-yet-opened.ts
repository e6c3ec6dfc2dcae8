import { type Clock, systemClock } from "../../base/clock.ts";
import { lateStore, type Store } from "../../engine/index.ts";

/** Until it is open, every call rejects at once. */
export function storeOnceOpen(current: () => Store | undefined): Store {
  return lateStore(current, () => current()?.fleet, "The store has not been opened yet.");
}

/** The store's time once that is known, since replicas must agree on it. */
export function lateClock(current: () => Clock | undefined): Clock {
  return { ...systemClock, now: () => (current() ?? systemClock).now() };
}
