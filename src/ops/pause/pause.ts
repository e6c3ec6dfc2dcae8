import type { ReconcileRequest } from "../../../events/request.ts";
import { sleep } from "../../base/clock.ts";
import {
  ALL_HANDLERS,
  changePauses,
  isReleased,
  modesOf,
  newRequest,
  PAUSE_CACHE_MS,
  type Pause,
  type Pauses,
  pauseOf,
  reachableShard,
  readLease,
  readPauses,
} from "../../engine/index.ts";
import { readableCheckpoints } from "../checkpoints.ts";
import { unknownName } from "../names.ts";
import type { Operator } from "../operator.ts";

const MAX_REASON_LENGTH = 500;

type Storage = Pick<Operator, "store" | "clock">;

export interface Resumed {
  readonly resumed: readonly string[];
  readonly pauses: Pauses;
  /** Blocked objects that were asked for again. */
  readonly requested: number;
}

/** The engine's config may differ from the one at hand, and its handlers count too. */
export async function handlerNames({ settings, store }: Operator): Promise<string[]> {
  const running = Object.keys((await readLease(store))?.report.modes ?? {});
  return [...new Set([...Object.keys(modesOf(settings)), ...running])];
}

/** `names` are the handlers that there are. It returns once every worker knows. */
export async function addPause(
  storage: Storage,
  names: readonly string[],
  { handler, reason, by = "pause" }: { handler?: string; reason?: string; by?: "pause" | "release" },
): Promise<Pauses> {
  const { clock } = storage;
  if (handler !== undefined && !names.includes(handler)) throw unknownName("enabled handler", handler, names);
  const key = handler ?? ALL_HANDLERS;
  const pauses = await changePauses(storage, (current) => {
    const earlier = Object.hasOwn(current, key) ? current[key] : undefined;
    if (earlier !== undefined && isReleased(earlier)) return current;
    const next = {
      at: earlier?.at ?? clock.now(),
      reason: reason?.slice(0, MAX_REASON_LENGTH) ?? earlier?.reason,
      by,
    };
    return { ...current, [key]: next };
  });
  await sleep(clock, PAUSE_CACHE_MS);
  return pauses;
}

/** Pauses one handler or all, and returns once every worker knows. */
export async function pause(
  operator: Operator,
  handler?: string,
  reason?: string,
  by?: "pause" | "release",
): Promise<Pauses> {
  return addPause(operator, await handlerNames(operator), { handler, reason, by });
}

function lifted(pauses: Pauses, names: readonly string[], handler: string | undefined): Pauses {
  const { [ALL_HANDLERS]: all, ...named } = pauses;
  const each = [...(all ? names.map((name): [string, Pause] => [name, all]) : []), ...Object.entries(named)];
  return Object.fromEntries(
    each.filter(([name, one]) => (handler === undefined ? isReleased(one) : name !== handler)),
  );
}

/** `pauses` are those that are left. In one cluster of a fleet they include the fleet's, which this never lifts. */
export async function liftPauses(
  storage: Storage,
  names: readonly string[],
  handler: string | undefined,
): Promise<Omit<Resumed, "requested">> {
  const { store } = storage;
  const before = await readPauses(store);
  const known = [...new Set([...names, ...Object.keys(before)])].filter((name) => name !== ALL_HANDLERS);
  if (handler !== undefined && !known.includes(handler)) throw unknownName("enabled handler", handler, known);
  const own = await changePauses(storage, (current) => lifted(current, names, handler));
  const pauses = store.fleet === undefined ? own : await readPauses(store);
  return { resumed: known.filter((name) => pauseOf(before, name) && !pauseOf(pauses, name)), pauses };
}

/** Asks again for the objects that a pause of these handlers blocked, and says for how many. */
export async function requestHeld(operator: Operator, resumed: readonly string[]): Promise<number> {
  const { settings, bus } = operator;
  const requests: ReconcileRequest[] = [];
  for (const name of resumed) {
    for await (const { object, shard, last, claim } of readableCheckpoints(operator, name)) {
      // One under a claim may yet end as paused.
      if (last?.outcome !== "paused" && claim === undefined) continue;
      requests.push(
        newRequest(operator, { handler: name, object, shard: reachableShard(settings, shard) }, "manual"),
      );
    }
  }
  if (requests.length > 0) await bus.publish(requests);
  return requests.length;
}

/** Lifts pauses, and asks again for the objects that they blocked. */
export async function resume(operator: Operator, handler?: string): Promise<Resumed> {
  const { resumed, pauses } = await liftPauses(operator, await handlerNames(operator), handler);
  // A worker that still remembers the pause would only block the objects again.
  if (resumed.length > 0) await sleep(operator.clock, PAUSE_CACHE_MS);
  return { resumed, pauses, requested: await requestHeld(operator, resumed) };
}

export { RELEASED } from "../../engine/index.ts";
