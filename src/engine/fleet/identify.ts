import type { Engine } from "../engine.ts";
import { changePauses, readPauses } from "../records/pause.ts";
import { updateRecord } from "../records/record.ts";
import {
  listedTwice,
  PINS,
  type Pin,
  pinFor,
  readPins,
  type Sighting,
  servingName,
  withPin,
} from "./pins.ts";
import { FIRST_HOME, fleetStoreOf, homeNamed, viewOf } from "./store-view.ts";

function refuseIfTwice(pins: readonly Pin[], { entry, entries, uid }: Sighting): void {
  const serving = servingName(pins, entries, uid);
  if (serving !== undefined && serving !== entry.name) throw listedTwice(entry.name, serving);
}

/** Finds the cluster's records, or refuses it. */
export async function identify(
  { settings, store, clock, log }: Pick<Engine, "settings" | "store" | "clock" | "log">,
  sighting: Sighting,
  mayWrite: boolean,
): Promise<Pin> {
  const { entry, entries } = sighting;
  const before = await readPins(store);
  const pin = pinFor(before, sighting);
  if (before.includes(pin) || !mayWrite) {
    refuseIfTwice(withPin(before, pin, entries), sighting);
    return pin;
  }
  // A pause that was made before the cluster was first reached must hold where its records turn out to be.
  const early =
    pin.home === homeNamed(entry.name) ? {} : await readPauses(viewOf(store, () => homeNamed(entry.name)));
  if (Object.keys(early).length > 0) {
    refuseIfTwice(withPin(before, pin, entries), sighting);
    await changePauses({ store: viewOf(store, () => pin.home), clock }, (own) => ({ ...early, ...own }));
  }
  const { result } = await updateRecord({ store: fleetStoreOf(store), clock }, PINS, (current) => {
    const own = pinFor(current?.pins ?? [], sighting);
    const pins = [...withPin(current?.pins ?? [], own, entries)];
    // A listed twin stays unpinned, so that its entry can be corrected.
    if (!entry.discovered) refuseIfTwice(pins, sighting);
    return { write: { ...current, pins }, result: { own, pins } };
  });
  refuseIfTwice(result.pins, sighting);
  const formerly =
    before.findLast(({ uid }) => uid === pin.uid)?.name ??
    (pin.home === FIRST_HOME ? settings.clusterName : undefined);
  if (formerly !== undefined && formerly !== entry.name) {
    log.warn(
      { cluster: entry.name, formerly },
      "this cluster has a new name and keeps its records; a handler that names things outside the cluster by clusterName will no longer find those that it made",
    );
  }
  return result.own;
}
