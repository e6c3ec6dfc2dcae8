import { systemClock } from "../../base/clock.ts";
import { type Discovered, modesOf, type Settings, type Store } from "../../engine/index.ts";
import { unknownName } from "../names.ts";
import { makePlan } from "../plan/plan.ts";
import { isDeletion, joinReports, type PlanReport } from "../plan/report.ts";
import { unmatchedSelectors } from "../waves.ts";
import { type ClusterError, type EachOptions, inEachCluster, troubleFirst } from "./each.ts";
import { type FleetMember, listed } from "./members.ts";
import { isListCurrent, readShared, type Shared } from "./shared.ts";

/** Either `plan` or `error`. */
export interface ClusterPlan extends Partial<ClusterError> {
  readonly name: string;
  readonly plan?: PlanReport;
}

export interface FleetPlan extends Shared {
  /** Every cluster was planned without a failure, and discovery works. */
  readonly ok: boolean;
  readonly clusters: readonly ClusterPlan[];
  /** About the fleet as a whole. Absent when there are none. */
  readonly warnings?: readonly string[];
  /** Of the clusters that could be planned. `deletions` would be charged to the fleet's budget. */
  readonly summary: PlanReport["summary"] & { readonly deletions: number };
}

function rankOf({ plan }: ClusterPlan): number {
  if (plan === undefined) return 0;
  const { failures, warnings } = plan.summary;
  return [false, failures > 0, warnings > 0, plan.changes.length > 0, true].indexOf(true);
}

/** With `handler`, only the clusters that have it. */
export async function planFleet(
  {
    settings,
    store,
    discovered,
  }: { readonly discovered?: Discovered; readonly settings: Settings; readonly store: Store | undefined },
  members: readonly FleetMember<Store | undefined>[],
  { handler, ...options }: EachOptions & { readonly handler?: string } = {},
): Promise<FleetPlan> {
  const names = Object.keys(modesOf(settings));
  if (handler !== undefined && !names.includes(handler)) throw unknownName("enabled handler", handler, names);
  const shared = await readShared(settings, store, systemClock.now(), discovered);
  const concerned = listed(members).filter(
    (member) => handler === undefined || Object.hasOwn(modesOf(member.settings), handler),
  );
  const outcomes = await inEachCluster(concerned, options, (member, cluster) =>
    makePlan({ settings: member.settings, store: member.store, cluster }, { handler }),
  );
  const clusters = outcomes.map(({ member: { name }, value: plan, error, code }) => ({
    name,
    plan,
    error,
    code,
  }));
  const plans = clusters.flatMap(({ plan }) => plan ?? []);
  const { summary, changes } = joinReports(
    plans,
    plans.reduce((sum, plan) => sum + plan.summary.objects, 0),
  );
  const warnings = unmatchedSelectors(settings, listed(members));
  return {
    ...shared,
    ...(warnings.length > 0 && { warnings }),
    ok: isListCurrent(shared) && plans.length === clusters.length && summary.failures === 0,
    clusters: troubleFirst(clusters, rankOf),
    summary: {
      ...summary,
      deletions: changes.filter((one) => isDeletion(one) && one.heldBy !== "observe").length,
    },
  };
}
