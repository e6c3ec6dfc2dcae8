import {
  type AdmissionContext,
  isPausedObject,
  KindNotServedError,
  type KubeObject,
  Namespace,
  resourceName,
  type Validation,
} from "../../../../api/index.ts";
import { evaluatorOfResource } from "../../usage/evaluators.ts";
import { DEVICE_CLASS_REQUESTS } from "../../usage/pods.ts";
import { OLDEST_RULES, type Rules, rulesOf } from "../../usage/rules.ts";
import { ClusterResourceQuota } from "../kind.ts";
import { isMember, membershipOf } from "../membership.ts";
import { estimateRefusal } from "./estimate.ts";
import { isOpenShift, NOT_ON_OPENSHIFT } from "./openshift.ts";
import { demandOn, namesFor, type Request } from "./request.ts";
import { type Refusal, reserveAll } from "./reserve.ts";

/** A paused quota is not counted, so it cannot refuse. The members' entries are most of the object. */
function keepEnforced({ status, ...quota }: ClusterResourceQuota): ClusterResourceQuota | undefined {
  return isPausedObject(quota) ? undefined : { ...quota, status: status && { total: status.total } };
}

/** In name order. They are read from the API server, so a request that none covers needs no store. */
async function quotasOver(
  name: string,
  { cluster, resource }: AdmissionContext,
): Promise<ClusterResourceQuota[]> {
  // The namespace comes first, so that any list which another review begins meanwhile is recent enough.
  const namespace = await cluster.get(Namespace, { name });
  if (namespace === undefined) return [];
  const quotas = await cluster
    .sharedList(ClusterResourceQuota, { keep: keepEnforced, maxAge: 0 })
    .catch((error: unknown) => (error instanceof KindNotServedError ? [] : Promise.reject(error)));
  return quotas
    .filter((quota) => isMember(membershipOf(quota.spec.selector), namespace.metadata))
    .filter((quota) => namesFor(quota, resource).length > 0)
    .sort((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1));
}

async function rulesFor(
  objects: readonly (KubeObject | undefined)[],
  quotas: readonly ClusterResourceQuota[],
  { cluster, resource }: AdmissionContext,
): Promise<Rules> {
  const { body } = evaluatorOfResource(resource);
  const dependsOnVersion =
    objects.some((object) => object && body?.dependsOnRules?.(object)) ||
    quotas.some((quota) => namesFor(quota, resource).some((name) => name.startsWith(DEVICE_CLASS_REQUESTS)));
  return dependsOnVersion ? rulesOf(await cluster.serverVersion()) : OLDEST_RULES;
}

async function whyRefused(object: KubeObject, context: AdmissionContext): Promise<Refusal | undefined> {
  const { resource, subresource, oldObject, now } = context;
  if (oldObject && !evaluatorOfResource(resource).checksUpdate?.(object, oldObject, subresource))
    return undefined;
  const quotas = await quotasOver(object.metadata.namespace ?? "", context);
  const request: Request = {
    resource,
    object,
    oldObject,
    now,
    rules: await rulesFor([object, oldObject], quotas, context),
  };
  const demands = quotas.flatMap((quota) => demandOn(quota, request) ?? []);
  const invalid = demands.find((demand) => demand.invalid !== undefined)?.invalid;
  const adding = demands.filter(({ amounts }) => amounts.size > 0);
  if (invalid !== undefined) return { reason: invalid };
  if (adding.length === 0) return undefined;
  if (!context.observing) return reserveAll(adding, request, context);
  const reason = await estimateRefusal(adding, context);
  return reason === undefined ? undefined : { reason };
}

/** Refuses what would take a cluster quota past a limit, and reserves room for the rest. */
export async function review(object: KubeObject, context: AdmissionContext): Promise<Validation> {
  const refusal = await whyRefused(object, context);
  if (refusal === undefined) return {};
  // No count is ever saved there, so nothing was reserved, and every request that adds something ends here.
  if (await isOpenShift(context.cluster).catch(() => false))
    return { warnings: [`${NOT_ON_OPENSHIFT.problem} ${NOT_ON_OPENSHIFT.remedy}`] };
  return {
    deny: `${resourceName(context.resource)} "${object.metadata.name}" is forbidden: ${refusal.reason}`,
    warnings: refusal.warning === undefined ? [] : [refusal.warning],
  };
}
