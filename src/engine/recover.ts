import { momentOf } from "../base/clock.ts";
import { type Engine, wakeWhenDue } from "./engine.ts";
import { listedMembers } from "./fleet/members.ts";
import { readPins } from "./fleet/pins.ts";
import { FIRST_HOME } from "./fleet/store-view.ts";
import { checkpointFamily } from "./records/checkpoint.ts";
import { decodeOrSkip, updateRecord } from "./records/record.ts";
import { reachableShard } from "./routing.ts";
import { listItems } from "./store.ts";
import { afterCrash } from "./worker/claims.ts";

type Parts = Pick<Engine, "settings" | "store" | "bus" | "clock" | "log">;

/**
 * For a process that knows it is the store's only worker, before it starts: ends the claims of the
 * process before it, and sets again the timers that died with that one. It takes the whole installation.
 */
export async function recoverAlone(parts: Parts): Promise<void> {
  const { settings, store } = parts;
  if (settings.fleet === undefined) return recoverCluster(parts);
  for (const member of await listedMembers({ ...parts, connect: () => Promise.reject() }))
    await recoverCluster({ ...parts, settings: member.settings, store: member.store });
  // Until a cluster turns out to have the records from before the fleet, their timers are sent as they were then.
  if (!(await readPins(store)).some(({ home }) => home === FIRST_HOME))
    await recoverCluster({ ...parts, settings: { ...settings, fleet: undefined } });
}

async function recoverCluster(engine: Parts): Promise<void> {
  const { settings, store, clock, log } = engine;
  for (const { definition } of settings.handlers) {
    const family = checkpointFamily(definition.name);
    for await (const item of listItems(store, family.partition)) {
      let checkpoint = decodeOrSkip(family, item, log);
      if (checkpoint?.claim !== undefined) {
        const { stored } = await updateRecord(engine, { ...family, id: item.id }, (current) => ({
          write: current?.claim && afterCrash(current, momentOf(clock), true),
          result: undefined,
        }));
        checkpoint = stored?.value;
      }
      if (checkpoint !== undefined)
        await wakeWhenDue(engine, checkpoint, reachableShard(settings, checkpoint.shard));
    }
  }
}
