import { type Moment, momentOf } from "../../base/clock.ts";
import { messageOf } from "../../base/errors.ts";
import type { Delivery, DeliveryOutcome } from "../bus.ts";
import type { Engine } from "../engine.ts";
import { type Checkpoint, checkpointKey, claimStateOf } from "../records/checkpoint.ts";
import { updateRecord } from "../records/record.ts";
import { handlerNamed } from "../routing.ts";
import { firstCheckpoint, mergeWork, workOf } from "../worker/claims.ts";

/** The checkpoint with the request added to what is owed, and due as soon as a worker would have taken it. */
function withOwed(
  stored: Checkpoint | undefined,
  { request }: Delivery,
  { now }: Moment,
): Checkpoint | undefined {
  const work = workOf(request);
  if (work === undefined) return undefined;
  const checkpoint = stored ?? firstCheckpoint(request, request.shard);
  const state = claimStateOf(checkpoint, now);
  const mayBegin =
    state.name === "idle" || (state.name === "waiting" && !state.due.firm && state.due.reason !== "crash");
  return {
    ...checkpoint,
    pending: mergeWork(checkpoint.pending, work),
    ...(mayBegin && { due: { at: now, since: now, reason: "pending" } }),
  };
}

/** For a cluster that is down. It sets no timer, so an outage costs nothing while it lasts: catching up finds the work. */
export async function recordAsOwed(
  engine: Pick<Engine, "settings" | "store" | "clock" | "log">,
  delivery: Delivery,
): Promise<DeliveryOutcome> {
  const { request } = delivery;
  // The checkpoint already says what a timer would.
  if (workOf(request) === undefined || handlerNamed(engine.settings, request.handler) === undefined)
    return "done";
  try {
    await updateRecord(engine, checkpointKey(request.handler, request.object), (stored) => ({
      write: withOwed(stored, delivery, momentOf(engine.clock)),
      result: undefined,
    }));
    return "done";
  } catch (error) {
    engine.log.error({ error: messageOf(error) }, "the store failed; the request will come again");
    return "retry";
  }
}
