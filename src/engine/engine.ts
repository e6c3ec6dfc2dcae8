import type { Cause, ObjectRef, ReconcileRequest } from "../../events/request.ts";
import { REQUEST_FORMAT } from "../../events/request.ts";
import type { Clock } from "../base/clock.ts";
import type { Cluster } from "../kube/cluster.ts";
import type { Bus } from "./bus.ts";
import type { Logger } from "./logger.ts";
import type { Observer } from "./observer.ts";
import { type Checkpoint, dueAt, dueIn } from "./records/checkpoint.ts";
import type { Settings } from "./settings.ts";
import type { Store } from "./store.ts";

/** All that the forwarder, the workers and resync know of the world. */
export interface Engine {
  readonly settings: Settings;
  readonly cluster: Cluster;
  readonly store: Store;
  readonly bus: Bus;
  readonly clock: Clock;
  readonly log: Logger;
  readonly observer: Observer;
  /** Called in place of each effect, with the means to run it. The test harness uses it. */
  readonly aroundEffect?: (
    effect: { readonly object: ObjectRef; readonly reason: string },
    run: () => Promise<unknown>,
  ) => Promise<unknown>;
  /** Times the checks of evidence in place of the clock. The test harness uses it. */
  readonly checkTimers?: Pick<Clock, "after">;
}

export interface Address {
  readonly handler: string;
  readonly object: ObjectRef;
  readonly shard: string;
}

export function newRequest(
  { settings, clock }: Pick<Engine, "settings" | "clock">,
  { handler, object, shard }: Address,
  cause: Cause,
): ReconcileRequest {
  return {
    format: REQUEST_FORMAT,
    cluster: settings.clusterName,
    ...(settings.fleet && { fleet: settings.fleet.name }),
    shard,
    handler,
    object,
    cause,
    at: clock.now(),
  };
}

/** Sets the timer for whatever the checkpoint says is owed, if anything is. */
export async function wakeWhenDue(
  engine: Pick<Engine, "settings" | "clock" | "bus">,
  checkpoint: Checkpoint,
  shard: string,
): Promise<void> {
  const at = dueAt(checkpoint);
  if (at === undefined) return;
  const { handler, object, version } = checkpoint;
  const delayMs = dueIn(checkpoint, engine.clock.now());
  const punctual = delayMs <= (engine.bus.longestDelayMs ?? delayMs);
  const timer = {
    ...newRequest(engine, { handler, object, shard }, "timer"),
    version,
    ...(punctual && { dueAt: at }),
  };
  await engine.bus.schedule(timer, delayMs);
}
