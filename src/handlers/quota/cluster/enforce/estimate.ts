import type { AdmissionContext } from "../../../../api/index.ts";
import { recount } from "../../usage/recount.ts";
import { addUsage, printUsage, type ResourceList, readUsage, type Usage } from "../../usage/usage.ts";
import { listMembers, membershipOf } from "../membership.ts";
import { type Demand, whyExceeded } from "./request.ts";

/** Each is listed for each request, so more would hold up the API server. */
const MOST_MEMBERS = 20;

async function usageOf({ quota, amounts }: Demand, context: AdmissionContext): Promise<ResourceList> {
  const { selector, quota: spec } = quota.spec;
  const members = await listMembers(context.cluster, membershipOf(selector));
  if (members.length > MOST_MEMBERS) return quota.status?.total.used ?? {};
  const hard = printUsage(amounts);
  const counts = await Promise.all(
    members.map((namespace) => recount({ ...spec, hard }, namespace, {}, context)),
  );
  return printUsage(counts.reduce((total: Usage, { used }) => addUsage(total, readUsage(used)), new Map()));
}

/** What would have been refused. In observe mode and during a pause, no reconcile keeps the record current. */
export async function estimateRefusal(
  demands: readonly Demand[],
  context: AdmissionContext,
): Promise<string | undefined> {
  for (const demand of demands) {
    const refusal = whyExceeded(demand, await usageOf(demand, context), new Map());
    if (refusal !== undefined) return refusal;
  }
  return undefined;
}
