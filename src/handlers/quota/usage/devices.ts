// From Kubernetes 1.36, a ResourceClaim is charged to the same names as a pod that asks for its devices.
import {
  type AdmissionReader,
  defineKind,
  type GroupResource,
  type KubeObject,
  messageOf,
  Pod,
  type Query,
} from "../../../api/index.ts";
import { type Gap, gapFrom } from "./gap.ts";
import { DEVICE_CLASS_REQUESTS, isExtendedRequest, pods } from "./pods.ts";
import { devicesByClass, type ResourceClaim, resourceClaims } from "./resource-claims.ts";
import { OLDEST_RULES, rulesOf } from "./rules.ts";
import { type QuotaSpec, scopesOf } from "./scopes.ts";
import { addAmount, addUsage, type Usage } from "./usage.ts";

interface DeviceClass extends KubeObject {
  readonly spec?: { readonly extendedResourceName?: string };
}

/** The quota names of each device class. */
type NamesByClass = ReadonlyMap<string, readonly string[]>;

export interface Sources {
  readonly cluster: AdmissionReader;
  readonly now: number;
}

/** What claims add to the names that pods are charged to. */
export interface ClaimedDevices {
  readonly all: Usage;
  readonly arrived: Usage;
  readonly gap?: Gap;
}

export const deviceClasses = { group: "resource.k8s.io", plural: "deviceclasses", namespaced: false };

/** The scheduler marks the claim that it makes for a pod's extended resources. */
const MADE_FOR_POD = "resource.kubernetes.io/extended-resource-claim";
const APPLY_RBAC = 'Apply the RBAC of "shardloop manifests"';

/** The names of a quota that claims may be charged to. No scope matches a claim. */
export function namesSharedWithClaims(spec: QuotaSpec): string[] {
  return scopesOf(spec).length > 0 ? [] : Object.keys(spec.hard ?? {}).filter(isExtendedRequest);
}

async function listIfServed<T extends KubeObject>(
  cluster: AdmissionReader,
  resource: GroupResource,
  query?: Query,
): Promise<T[]> {
  const served = await cluster.discover(resource);
  return served === undefined ? [] : cluster.list(defineKind<T>(served), query);
}

/** A reader serves one reconcile, so all the members of a cluster quota share one list. */
const classesByReader = new WeakMap<AdmissionReader, Promise<DeviceClass[]>>();

async function namesByClass(cluster: AdmissionReader): Promise<NamesByClass> {
  const listed = classesByReader.get(cluster) ?? listIfServed<DeviceClass>(cluster, deviceClasses);
  classesByReader.set(cluster, listed);
  return new Map(
    (await listed).map(({ metadata: { name }, spec }) => [
      name,
      [
        DEVICE_CLASS_REQUESTS + name,
        ...(spec?.extendedResourceName ? [`requests.${spec.extendedResourceName}`] : []),
      ],
    ]),
  );
}

function podUidOf({ metadata }: ResourceClaim): string | undefined {
  if (metadata.annotations?.[MADE_FOR_POD] !== "true") return undefined;
  const owner = metadata.ownerReferences?.find(({ controller }) => controller);
  return owner?.kind === Pod.kind && owner.apiVersion === "v1" ? owner.uid : undefined;
}

/** By the name of a claim, what its pod is charged already. Each pod pays for one claim: its own, or the oldest. */
async function paidByPods(
  claims: readonly ResourceClaim[],
  namespace: string,
  { cluster, now }: Sources,
): Promise<Map<string, Usage | undefined>> {
  const age = ({ metadata }: ResourceClaim): string => `${metadata.creationTimestamp} ${metadata.name}`;
  const byPod = new Map<string, string[]>();
  for (const claim of claims.toSorted((a, b) => (age(a) < age(b) ? -1 : 1))) {
    const uid = podUidOf(claim);
    if (uid !== undefined) byPod.set(uid, [...(byPod.get(uid) ?? []), claim.metadata.name]);
  }
  const paid = new Map<string, Usage | undefined>();
  if (byPod.size === 0) return paid;
  for await (const page of cluster.pages(Pod, { namespace, fieldSelector: pods.body?.stillCharged })) {
    for (const pod of page) {
      const own = pod.status?.extendedResourceClaimStatus?.resourceClaimName;
      const claim = byPod.get(pod.metadata.uid)?.find((name) => name === (own ?? name));
      if (claim !== undefined && now <= (pods.body?.chargedUntil?.(pod) ?? now))
        paid.set(claim, pods.body?.usage(pod, OLDEST_RULES));
    }
  }
  return paid;
}

function chargeOfClaim(claim: ResourceClaim, classes: NamesByClass, paid: Usage | undefined): Usage {
  const charge: Usage = new Map();
  for (const [className, amount] of devicesByClass(claim)) {
    for (const name of classes.get(className) ?? [DEVICE_CLASS_REQUESTS + className])
      addAmount(charge, name, amount);
  }
  for (const [name, { nanos, format }] of charge) {
    const rest = nanos - (paid?.get(name)?.nanos ?? 0n);
    charge.set(name, { nanos: rest > 0n ? rest : 0n, format });
  }
  return charge;
}

/** Upstream looks at claims only for a quota that names them, or names a class that exists. */
function looksAtClaims({ hard = {} }: QuotaSpec, classes: NamesByClass): boolean {
  const ofClasses = [...classes.values()].flat();
  return Object.keys(hard).some(
    (name) =>
      ofClasses.includes(name) || resourceClaims.counts.includes(name) || resourceClaims.body?.measures(name),
  );
}

/** Asks for nothing unless the quota has such a name, and for the classes only if the namespace has a claim. */
export async function countClaimedDevices(
  spec: QuotaSpec,
  namespace: string,
  sources: Sources,
  isNew: (object: KubeObject) => boolean,
): Promise<ClaimedDevices> {
  const { cluster } = sources;
  const counted: ClaimedDevices = { all: new Map(), arrived: new Map() };
  const extended = Object.keys(spec.hard ?? {}).filter(isExtendedRequest);
  if (extended.length === 0) return counted;
  let listing: GroupResource | undefined;
  try {
    const rules = rulesOf(await cluster.serverVersion());
    const ofClasses = extended.filter((name) => name.startsWith(DEVICE_CLASS_REQUESTS));
    if (!rules.countsDeviceClassRequests && ofClasses.length > 0) {
      const reason = "Kubernetes counts no such name before version 1.35";
      return { ...counted, gap: { names: ofClasses, reason, retry: false } };
    }
    if (!rules.chargesClaimsAsExtended || namesSharedWithClaims(spec).length === 0) return counted;

    listing = resourceClaims.resource;
    const claims = await listIfServed<ResourceClaim>(cluster, listing, { namespace });
    if (claims.length === 0) return counted;
    listing = deviceClasses;
    const classes = await namesByClass(cluster);
    if (!looksAtClaims(spec, classes)) return counted;
    listing = Pod;
    const paid = await paidByPods(claims, namespace, sources);
    for (const claim of claims) {
      const charge = chargeOfClaim(claim, classes, paid.get(claim.metadata.name));
      addUsage(counted.all, charge);
      if (isNew(claim)) addUsage(counted.arrived, charge);
    }
    return counted;
  } catch (error) {
    const reason = `how they are counted depends on the server's version: ${messageOf(error)}`;
    const gap = listing
      ? gapFrom(error, listing, extended, APPLY_RBAC)
      : { names: extended, reason, retry: true };
    return { ...counted, gap };
  }
}
