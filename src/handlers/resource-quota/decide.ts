import { addQuantities, formatQuantity, type ResourceQuota, z } from "../../api/index.ts";
import { IN_FLIGHT_MS, mayHaveObjectsInFlight, RECHECK_MS } from "../quota-usage/admission.ts";
import { amountOf, namesAbove, type ResourceList } from "../quota-usage/usage.ts";

export const stateSchema = z.object({
  /** `status.used` as we last saw or left it. Whatever it has gained since, admission has charged. */
  used: z.record(z.string(), z.union([z.string(), z.number()])),
  /** Until then, objects charged in `used` may still be in flight. */
  heldUntil: z.number().optional(),
  recheckAt: z.number().optional(),
});

export type State = z.infer<typeof stateSchema>;

/** `base`, with each name raised by what it gained from `before` to `after`. */
function plusGains(base: ResourceList, before: ResourceList, after: ResourceList): ResourceList {
  const raised = { ...base };
  for (const name of namesAbove(after, before)) {
    const [start, from, to] = [base, before, after].map((list) => amountOf(list, name));
    if (start === undefined || from === undefined || to === undefined) continue;
    raised[name] = formatQuantity(addQuantities(start, { ...to, nanos: to.nanos - from.nanos }));
  }
  return raised;
}

/** `counted`, but no name that it lowers goes below `floor`, or back above `stored`. */
function lowerNoFurther(counted: ResourceList, stored: ResourceList, floor: ResourceList): ResourceList {
  const stays = namesAbove(floor, stored);
  const lowered = namesAbove(stored, counted).map((name) => [
    name,
    (stays.includes(name) ? stored : floor)[name],
  ]);
  return { ...counted, ...Object.fromEntries(lowered) };
}

/**
 * The part of the stored usage that must stay for now. An erased charge matters where one more wave
 * of creates, like the one just admitted, would pass a limit. There, charges are released only once
 * their objects have had time to be stored. Elsewhere release is immediate, and the recheck repairs it.
 */
function hold(
  quota: ResourceQuota,
  counted: ResourceList,
  state: State,
  now: number,
): Pick<State, "used" | "heldUntil"> | undefined {
  const stored = quota.status?.used ?? {};
  if (state.heldUntil === undefined) {
    const charged = namesAbove(stored, state.used);
    const afterNextWave = plusGains(stored, state.used, stored);
    const isCrowded = namesAbove(afterNextWave, quota.spec?.hard).some((name) => charged.includes(name));
    if (!isCrowded || !mayHaveObjectsInFlight(quota, now)) return undefined;
  }
  const heldUntil = state.heldUntil ?? now + IN_FLIGHT_MS;
  if (now < heldUntil) return { used: lowerNoFurther(counted, stored, stored), heldUntil };
  // What was charged before the hold is now counted or was never stored. Only later charges are in doubt.
  const used = lowerNoFurther(counted, stored, plusGains(counted, state.used, stored));
  return { used, heldUntil: now + IN_FLIGHT_MS };
}

export interface Decision {
  /** What `status.used` should be. */
  readonly used: ResourceList;
  /** The names that stay above their count for now. */
  readonly held: readonly string[];
  readonly state: State;
}

/** How much of a recount to write now, and when to look again. */
export function decide(
  quota: ResourceQuota,
  counted: ResourceList,
  state: State | undefined,
  now: number,
): Decision {
  const stored = quota.status?.used ?? {};
  const isLower = namesAbove(stored, counted).length > 0;
  const { used, heldUntil } = (isLower && state && hold(quota, counted, state, now)) || { used: counted };
  const held = namesAbove(used, counted);

  // Admission charges only the names in `status.hard`, so it also missed objects in flight for a new one.
  const hasNewName = Object.keys(used).some((name) => stored[name] === undefined);
  const isRisky = hasNewName || namesAbove(stored, used).length > 0;
  const pending = state?.recheckAt !== undefined && state.recheckAt > now ? state.recheckAt : undefined;
  // Charges made during a hold must still look new when it ends.
  const isWaiting = held.length > 0 && state !== undefined && heldUntil === state.heldUntil;
  return {
    used,
    held,
    state: {
      used: isWaiting ? state.used : used,
      heldUntil: held.length > 0 ? heldUntil : undefined,
      recheckAt: isRisky ? now + RECHECK_MS : pending,
    },
  };
}
