import { ShardloopError } from "../../base/errors.ts";
import type { Bus, Store } from "../../engine/index.ts";

/** Each check is a management event, which CloudTrail can bill. So the cursors wait for one, for under a minute. */
export const HEARTBEATS_PER_CHECK = 10;

export interface BusChecks {
  /** Rejects if the bus is missing. A check that is not urgent may be put off, to be shared. */
  assertExists(urgent?: boolean): Promise<void>;
}

interface Guarded {
  readonly store: Store;
  readonly bus: Bus;
  /** Aborts, with the error, once the bus is found missing. From then on the store takes no write. */
  readonly lost: AbortSignal;
  /** Call it at each heartbeat. True if the bus has been seen since all that was published before the call. */
  confirm(urgent: boolean): Promise<boolean>;
}

/**
 * For one run of a forwarder: no cursor is saved until the bus has been seen to exist since the last
 * publish. The loss is final even if the bus returns, since only a new run rereads the dropped changes.
 */
export function guardAgainstMissingBus(
  { store, bus }: Pick<Guarded, "store" | "bus">,
  events: BusChecks,
): Guarded {
  const lost = new AbortController();
  let [published, confirmed] = [0, 0];
  let heartbeatsToWait = 0;
  let isFailing = false;
  const failed = (error: unknown): never => {
    isFailing = true;
    if (error instanceof ShardloopError && error.code === "AWS_NOT_FOUND") lost.abort(error);
    throw error;
  };
  const check = async (urgent: boolean): Promise<void> => {
    const covered = published;
    await events.assertExists(urgent).catch(failed);
    confirmed = Math.max(confirmed, covered);
    heartbeatsToWait = HEARTBEATS_PER_CHECK;
    isFailing = false;
  };
  return {
    lost: lost.signal,
    async confirm(urgent) {
      heartbeatsToWait--;
      if (confirmed === published) return true;
      if (heartbeatsToWait > 0 && !urgent) return false;
      await check(urgent);
      return true;
    },
    bus: {
      ...bus,
      async publish(requests) {
        await bus.publish(requests).catch(failed);
        published++;
      },
    },
    store: {
      get: (key) => store.get(key),
      list: (partition, query) => store.list(partition, query),
      delete: (key, ifRevision) => store.delete(key, ifRevision),
      async put(key, write) {
        // A forwarder that cannot reach the bus lets its lease lapse, for another to take and an alarm to see.
        if (isFailing) await check(true);
        lost.signal.throwIfAborted();
        return store.put(key, write);
      },
    },
  };
}
