import { whenAborted } from "../../../base/abort.ts";
import { atMost, sleep } from "../../../base/clock.ts";
import { ShardloopError } from "../../../base/errors.ts";
import {
  type Fleet,
  type Forwarder,
  type ForwarderOptions,
  keepCatchingUp,
  type ServedCluster,
  superviseFleet,
} from "../../../engine/index.ts";
import type { BusChecks } from "../bus-guard.ts";
import { isEnding, LIST_MS, runGuarded } from "../host/forward.ts";
import { sharedBusChecks } from "./bus-checks.ts";
import { withObjectLimit } from "./object-limit.ts";
import { Turns, turnsToConnect } from "./turns.ts";

/** A third as often as one cluster's, since each cluster's lease and cursors are paid for. */
export const HEARTBEAT_MS = 15_000;
export const LEASE_MS = 3 * HEARTBEAT_MS;
/** A watch that fails causes a check at once, so these find only a cluster that has gone silent. */
const CHECK_EVERY_MS = 30_000;
const LISTING_AT_ONCE = 8;
const LONGEST_TURN_TO_LIST_MS = 5000;

export interface FleetForwarding extends Pick<ForwarderOptions, "takeOver" | "endsAt"> {
  /** A cluster with more watched objects is not forwarded. Default: no limit. */
  readonly mostObjects?: number;
  /** Whether to start a cluster's forwarder now. Default: always. */
  mayStart?(cluster: ServedCluster): Promise<boolean>;
  /** Hears of each forwarder's start, and with undefined of its end. */
  onChange?(cluster: ServedCluster, forwarder: Forwarder | undefined): void;
}

/** Forwards each cluster while it is up, under a lease of its own, until the signal. Rejects only if the bus is missing. */
export async function forwardFleet(
  fleet: Fleet,
  bus: BusChecks,
  how: FleetForwarding,
  stop: AbortSignal,
): Promise<void> {
  const { clock } = fleet.parts;
  const { takeOver, endsAt, mostObjects = Number.POSITIVE_INFINITY } = how;
  const options = { takeOver, endsAt, heartbeatMs: HEARTBEAT_MS, leaseMs: LEASE_MS };
  const busLost = new AbortController();
  const over = AbortSignal.any([stop, busLost.signal]);
  const events = sharedBusChecks(bus, clock, () => isEnding(clock.now(), endsAt, over));
  const connecting = turnsToConnect(clock);
  const listing = new Turns(clock, LISTING_AT_ONCE, LONGEST_TURN_TO_LIST_MS);

  /** `onListed` is called once it could take over, or has ended. */
  async function forward(served: ServedCluster, signal: AbortSignal, onListed: () => void): Promise<void> {
    const { log, observer } = served.engine;
    const [tooLarge, ended] = [new AbortController(), new AbortController()];
    const cluster = withObjectLimit(served.engine.cluster, mostObjects, () => tooLarge.abort());
    const cancel = clock.after(LIST_MS, () =>
      log.warn({}, "the cluster's first lists are late, so its changes may wait for resync"),
    );
    const onStart = (forwarder: Forwarder): void => {
      how.onChange?.(served, forwarder);
      void Promise.race([forwarder.active, forwarder.standingBy]).then(cancel).then(onListed);
      void forwarder.active.then(() => keepCatchingUp(served, ended.signal));
    };
    try {
      const until = AbortSignal.any([signal, tooLarge.signal]);
      await runGuarded({ engine: { ...served.engine, cluster }, events }, options, until, onStart);
    } catch (error) {
      if (error instanceof ShardloopError && error.code === "AWS_NOT_FOUND") busLost.abort(error);
      throw error;
    } finally {
      cancel();
      ended.abort();
      onListed();
      how.onChange?.(served, undefined);
      observer.forwarderStopped?.();
    }
    if (!tooLarge.signal.aborted) return;
    log.error(
      { mostObjects },
      "the cluster has too many objects to be watched beside the others, so its changes wait for resync; raise forwarder.memoryMb, or give it a stack of its own",
    );
    await whenAborted(signal);
  }

  async function whileUp(served: ServedCluster, signal: AbortSignal): Promise<void> {
    while (!signal.aborted && (await how.mayStart?.(served)) === false)
      await sleep(clock, HEARTBEAT_MS, signal);
    let forwarding: Promise<void> | undefined;
    await listing.take(async () => {
      if (signal.aborted) return;
      await new Promise<void>((onListed) => {
        forwarding = forward(served, signal, onListed);
        // It is awaited once the turn is over.
        forwarding.catch(() => {});
      });
    });
    await forwarding;
  }

  await bus.assertExists();
  const supervising = superviseFleet(
    fleet,
    {
      whileUp,
      checkEveryMs: CHECK_EVERY_MS,
      inTurn: ({ breaker }, check) => (breaker.health?.state === "down" ? check() : connecting.take(check)),
    },
    over,
  );
  await whenAborted(over);
  // The check of a cluster that is down may take longer than an invocation has left.
  await atMost(clock, HEARTBEAT_MS / 2, supervising);
  await fleet.close();
  busLost.signal.throwIfAborted();
}
