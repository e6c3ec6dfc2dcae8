import { sleep } from "../../base/clock.ts";
import {
  fleetStoreOf,
  type Member,
  modesOf,
  PAUSE_CACHE_MS,
  type Pauses,
  pauseOf,
  readPauses,
} from "../../engine/index.ts";
import type { Operator } from "../operator.ts";
import { addPause, handlerNames, liftPauses, type Resumed, requestHeld } from "../pause/pause.ts";
import { type ClusterError, type EachOptions, forEachCluster } from "./each.ts";
import { listed, operatorFor } from "./members.ts";

export interface ClusterResumed extends Partial<ClusterError> {
  readonly name: string;
  /** Its own, which stay. */
  readonly pauses?: Pauses;
  readonly requested?: number;
}

/** `pauses` are the fleet's. */
export interface FleetResumed extends Resumed {
  readonly clusters: readonly ClusterResumed[];
}

/** Those of the config, and those that an engine runs in any cluster. */
async function fleetHandlerNames(
  whole: Operator,
  members: readonly Member[],
  options: EachOptions,
): Promise<string[]> {
  const running = await forEachCluster(members, options, (member) =>
    handlerNames(operatorFor(whole, member)),
  );
  return [
    ...new Set([...Object.keys(modesOf(whole.settings)), ...running.flatMap(({ value }) => value ?? [])]),
  ];
}

/** One write, so it needs no cluster's records unless the config lacks the handler. It holds clusters that are added later. */
export async function pauseFleet(
  whole: Operator,
  members: () => Promise<readonly Member[]>,
  { handler, reason, ...options }: EachOptions & { readonly handler?: string; readonly reason?: string },
): Promise<Pauses> {
  const configured = Object.keys(modesOf(whole.settings));
  const isKnown = handler === undefined || configured.includes(handler);
  const names = isKnown ? configured : await fleetHandlerNames(whole, listed(await members()), options);
  return addPause({ store: fleetStoreOf(whole.store), clock: whole.clock }, names, { handler, reason });
}

/** Lifts only the fleet's pause: whoever paused one cluster had a reason of their own. */
export async function resumeFleet(
  whole: Operator,
  all: readonly Member[],
  { handler, ...options }: EachOptions & { readonly handler?: string } = {},
): Promise<FleetResumed> {
  const { clock } = whole;
  const members = listed(all);
  const names = await fleetHandlerNames(whole, members, options);
  const { resumed, pauses } = await liftPauses({ store: fleetStoreOf(whole.store), clock }, names, handler);
  if (resumed.length > 0) await sleep(clock, PAUSE_CACHE_MS);
  const outcomes = await forEachCluster(members, options, async (member) => {
    const left = await readPauses(member.store);
    const free = resumed.filter((name) => !pauseOf(left, name));
    return {
      pauses: Object.fromEntries(Object.entries(left).filter(([, { fleet }]) => !fleet)),
      requested: await requestHeld(operatorFor(whole, member), free),
    };
  });
  const clusters = outcomes.map(({ member: { name }, value, error, code }) => ({
    name,
    ...value,
    error,
    code,
  }));
  return {
    resumed,
    pauses,
    requested: clusters.reduce((sum, { requested = 0 }) => sum + requested, 0),
    clusters,
  };
}
