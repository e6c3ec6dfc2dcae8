import { compilePattern } from "../../../events/pattern.ts";
import type { OutsideEvent } from "../../api/outside-events.ts";
import { messageOf } from "../../base/errors.ts";
import type { Engine } from "../engine.ts";
import {
  type DeliveryOptions,
  deliverOutsideEvents,
  type EventDelivery,
  outsideEventRules,
} from "../outside-events.ts";
import { updateRecord } from "../records/record.ts";
import type { Fleet, ServedCluster } from "./fleet.ts";
import { afterMissedEvents, healthKey } from "./health.ts";

export interface FleetEventDelivery extends EventDelivery {
  readonly cluster: string;
  /** The cluster could not be read, and gets all of the handler's objects requested when it catches up. */
  readonly owed?: true;
}

/** Records that these handlers did not get an event in this cluster of a fleet. */
export async function oweOutsideEvents(
  { settings, store, clock }: Pick<Engine, "settings" | "store" | "clock">,
  handlers: readonly string[],
): Promise<void> {
  if (store.fleet === undefined || handlers.length === 0) return;
  await updateRecord({ store: store.fleet, clock }, healthKey(settings.clusterName), (health) => ({
    write: afterMissedEvents(health, handlers, clock.now()),
    result: undefined,
  }));
}

async function deliverIn(
  { name: cluster, engine, breaker }: ServedCluster,
  events: readonly OutsideEvent[],
  options: DeliveryOptions,
): Promise<FleetEventDelivery[]> {
  const matched = engine.settings.handlers.flatMap((handler) => {
    const patterns = outsideEventRules(handler).map(({ pattern }) => compilePattern(pattern));
    const own = events.filter((event) => patterns.some((matches) => matches(event)));
    return own.length === 0 ? [] : { cluster, handler: handler.definition.name, events: own, requested: [] };
  });
  if (matched.length === 0) return [];
  try {
    const delivered = (await breaker.isUp())
      ? await deliverOutsideEvents(engine, events, options)
      : undefined;
    await breaker.settled();
    const deliveries =
      delivered?.map(({ error, ...delivery }): FleetEventDelivery => {
        if (error === undefined) return { ...delivery, cluster };
        engine.log.warn(
          { handler: delivery.handler, error: messageOf(error) },
          "an outside event is recorded as owed",
        );
        return { ...delivery, cluster, owed: true };
      }) ?? matched.map((delivery): FleetEventDelivery => ({ ...delivery, owed: true }));
    const missed = deliveries.filter(({ owed }) => owed).map(({ handler }) => handler);
    if (!options.dryRun) await oweOutsideEvents(engine, missed);
    return deliveries;
  } catch (error) {
    return matched.map((delivery) => ({ ...delivery, error }));
  }
}

/** Delivers events to every cluster. One that fails is owed them, so a delivery has an error only if the store failed. */
export async function deliverToFleet(
  fleet: Fleet,
  events: readonly OutsideEvent[],
  options: DeliveryOptions = {},
): Promise<FleetEventDelivery[]> {
  const clusters = [...(await fleet.clusters()).values()];
  return (await Promise.all(clusters.map((cluster) => deliverIn(cluster, events, options)))).flat();
}
