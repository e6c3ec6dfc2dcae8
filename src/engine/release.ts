import type { ObjectRef } from "../../events/request.ts";
import { withDeadline } from "./deadline.ts";
import type { Step } from "./decision/steps.ts";
import type { Engine } from "./engine.ts";
import { decideUnclaimed } from "./plan.ts";
import { limitedCalls, RateLimit } from "./rate-limit.ts";
import { ownKindOf } from "./routing.ts";
import type { ActiveHandler } from "./settings.ts";
import { StaleReadError, Writer } from "./worker/writer.ts";

const MAX_READS = 5;

/**
 * Takes back what a handler added to one object, and returns the writes made. It needs no claim,
 * since the caller has paused the handler, and it does not ask about the mode or the pauses.
 */
export async function releaseObject(
  engine: Pick<Engine, "settings" | "cluster" | "store" | "clock" | "log">,
  handler: ActiveHandler,
  ref: ObjectRef,
): Promise<Step[]> {
  const { settings, cluster, clock } = engine;
  const kind = ownKindOf(handler, ref);
  const done: Step[] = [];
  return withDeadline(clock, clock.now() + settings.reconcileTimeoutMs, async (deadline) => {
    const calls = limitedCalls(cluster, new RateLimit(clock, settings.requestsPerSecond), deadline);
    for (let reads = 1; ; reads++) {
      const object = kind && (await calls.get(kind, ref));
      if (kind === undefined || object === undefined) return done;
      const { steps } = await decideUnclaimed(
        engine,
        { handler, kind, object },
        { calls, deadline, purpose: "release", dryRun: false },
      );
      const writer = new Writer(engine, calls, handler, object);
      try {
        for (const step of steps) await writer.write(step, () => done.push(step));
        return done;
      } catch (error) {
        if (!(error instanceof StaleReadError) || reads === MAX_READS) throw error;
      }
    }
  });
}
