import type { BatchResponse, QueueRecord } from "../../../../events/invocations.ts";
import { outsideEventSchema } from "../../../../events/outside-event.ts";
import type { OutsideEvent } from "../../../api/outside-events.ts";
import { messageOf } from "../../../base/errors.ts";
import { deliverOutsideEvents, type FleetEventDelivery } from "../../../engine/index.ts";
import { countFailingMessages } from "./failing-messages.ts";
import type { Host } from "./host.ts";

/** Kept back from the invocation, for the last requests and the answer. */
const ANSWER_MS = 10_000;

type Deliver = (
  events: readonly OutsideEvent[],
  options: { readonly signal: AbortSignal },
) => Promise<readonly (Omit<FleetEventDelivery, "cluster"> & { readonly cluster?: string })[]>;

function eventIn({ body }: QueueRecord): OutsideEvent | undefined {
  try {
    return outsideEventSchema.parse(JSON.parse(body));
  } catch {
    return undefined;
  }
}

/** A batch from the queue of outside events. No event's content is logged, since it may hold anything. */
export async function consumeOutsideEvents(
  { engine, telemetry }: Pick<Host, "engine" | "telemetry">,
  records: readonly QueueRecord[],
  deadline: number,
  deliver: Deliver = (events, options) => deliverOutsideEvents(engine, events, options),
): Promise<BatchResponse> {
  const { log, clock } = engine;
  const events = records.map(eventIn);
  const signal = AbortSignal.timeout(Math.max(deadline - ANSWER_MS - clock.now(), 0));
  const readable = events.filter((event) => event !== undefined);
  const deliveries = await deliver(readable, { signal });
  for (const { cluster, owed, handler, events, requested, error } of deliveries) {
    const fields = { cluster, owed, handler, events: events.length, requested: requested.length };
    if (error === undefined) log.info(fields, "delivered outside events");
    else
      log.warn(
        { ...fields, error: messageOf(error) },
        "could not deliver outside events; they will come again",
      );
  }
  const batchItemFailures = records.flatMap(({ messageId }, index) => {
    const event = events[index];
    const own = deliveries.filter((delivery) => event !== undefined && delivery.events.includes(event));
    if (own.length === 0) log.warn({ messageId }, "dropping a message that no handler's pattern matches");
    return own.some(({ error }) => error !== undefined) ? { itemIdentifier: messageId } : [];
  });
  return countFailingMessages(telemetry, records, { batchItemFailures });
}
