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

export interface Resumed {
  readonly resumed: readonly string[];
  readonly pauses: Pauses;
  /** Blocked objects that were asked for again. */
  readonly requested: number;
}

/** The engine's config may differ from the one at hand, and its handlers count too. */
async function handlerNames({ settings, store }: Operator): Promise<string[]> {
  const running = Object.keys((await readLease(store))?.report.modes ?? {});
  return [...new Set([...Object.keys(modesOf(settings)), ...running])];
}

/** Pauses one handler or all, and returns once every worker knows. */
export async function pause(
  operator: Operator,
  handler?: string,
  reason?: string,
  by: "pause" | "release" = "pause",
): Promise<Pauses> {
  const { clock } = operator;
  const names = await handlerNames(operator);
  if (handler !== undefined && !names.includes(handler)) throw unknownName("enabled handler", handler, names);
  const key = handler ?? ALL_HANDLERS;
  const pauses = await changePauses(operator, (current) => {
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

function lifted(pauses: Pauses, names: readonly string[], handler: string | undefined): Pauses {
  const { [ALL_HANDLERS]: all, ...named } = pauses;
  const each = [...(all ? names.map((name): [string, Pause] => [name, all]) : []), ...Object.entries(named)];
  return Object.fromEntries(
    each.filter(([name, one]) => (handler === undefined ? isReleased(one) : name !== handler)),
  );
}

/** Lifts pauses, and asks again for the objects that they blocked. */
export async function resume(operator: Operator, handler?: string): Promise<Resumed> {
  const { settings, store, bus, clock } = operator;
  const [names, before] = await Promise.all([handlerNames(operator), readPauses(store)]);
  const known = [...new Set([...names, ...Object.keys(before)])].filter((name) => name !== ALL_HANDLERS);
  if (handler !== undefined && !known.includes(handler)) throw unknownName("enabled handler", handler, known);
  const pauses = await changePauses(operator, (current) => lifted(current, names, handler));
  const resumed = known.filter((name) => pauseOf(before, name) && !pauseOf(pauses, name));

  // A worker that still remembers the pause would only block the objects again.
  if (resumed.length > 0) await sleep(clock, PAUSE_CACHE_MS);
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
  return { resumed, pauses, requested: requests.length };
}
export { RELEASED } from "../../engine/index.ts";
