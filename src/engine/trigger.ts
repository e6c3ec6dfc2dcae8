import type { OutsideEvent } from "../api/outside-events.ts";
import { messageOf, ShardloopError } from "../base/errors.ts";
import type { Address, Engine } from "./engine.ts";
import { deliverOutsideEvents, outsideEventRules } from "./outside-events.ts";
import { checkCluster } from "./records/identity.ts";

export interface Triggered {
  /** The handlers with a pattern that matches. */
  readonly handlers: readonly string[];
  readonly requested: readonly Address[];
}

export function unmatchedEvent({ handlers }: Engine["settings"]): ShardloopError {
  const patterns = handlers.flatMap((handler) =>
    outsideEventRules(handler).map(
      ({ pattern }) => `  ${handler.definition.name}: ${JSON.stringify(pattern)}`,
    ),
  );
  return new ShardloopError(
    "EVENT_UNMATCHED",
    patterns.length === 0
      ? "No handler in the config takes outside events. Give one the key outsideEvents."
      : `No handler's pattern matches this event. Compare it with these:\n${patterns.join("\n")}`,
  );
}

/** Delivers an event by hand, as the AWS stack does. Unlike the stack, it refuses one that no handler wants. */
export async function trigger(
  parts: Pick<Engine, "settings" | "cluster" | "store" | "bus" | "clock" | "log">,
  event: OutsideEvent,
  { dryRun = false } = {},
): Promise<Triggered> {
  await checkCluster(parts);
  const deliveries = await deliverOutsideEvents(parts, [event], { dryRun });
  if (deliveries.length === 0) throw unmatchedEvent(parts.settings);
  const failed = deliveries.find(({ error }) => error !== undefined);
  if (failed !== undefined) {
    throw new ShardloopError(
      "EVENT_UNDELIVERED",
      `The event did not reach every object of ${failed.handler}, and is safe to send again. ${messageOf(failed.error)}`,
      { cause: failed.error },
    );
  }
  return {
    handlers: deliveries.map(({ handler }) => handler),
    requested: deliveries.flatMap(({ requested }) => requested),
  };
}
