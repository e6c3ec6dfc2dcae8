import {
  type ClusterReader,
  CronJob,
  DaemonSet,
  Deployment,
  groupOf,
  Job,
  type Kind,
  type KubeObject,
  type OwnerReference,
  ReplicaSet,
  StatefulSet,
} from "../../../api/index.ts";
import { controllerOf, type Workload } from "../workload.ts";

/** The kinds whose Pods are placed, each with the kind that stands between it and them. */
export const POD_OWNERS: readonly { readonly kind: Kind<Workload>; readonly through?: Kind }[] = [
  { kind: Deployment, through: ReplicaSet },
  { kind: StatefulSet },
  { kind: CronJob, through: Job },
];

/** Flagger names each primary after its target, so the Canary need not be read. */
export const PRIMARY_SUFFIX = "-primary";

function isOfKind(
  owner: OwnerReference | undefined,
  kind: Pick<Kind, "group" | "kind"> | undefined,
): boolean {
  return owner !== undefined && owner.kind === kind?.kind && groupOf(owner.apiVersion) === kind.group;
}

/** The name of the target, if the workload is a Flagger primary. */
export function targetOf({ metadata }: KubeObject): string | undefined {
  const isPrimary =
    isOfKind(controllerOf(metadata), { group: "flagger.app", kind: "Canary" }) &&
    metadata.name.endsWith(PRIMARY_SUFFIX);
  return isPrimary ? metadata.name.slice(0, -PRIMARY_SUFFIX.length) : undefined;
}

export function isDaemonSet({ kind }: Workload): boolean {
  return kind === DaemonSet.kind;
}

/** The kind of workload that a Pod with this controller may belong to. It takes no read. */
export function ownersFor(owner: OwnerReference | undefined): (typeof POD_OWNERS)[number] | undefined {
  return POD_OWNERS.find(({ kind, through }) => isOfKind(owner, kind) || isOfKind(owner, through));
}

/** The workload whose labels choose a Pod's rules. It takes one read for each step up, so three at most. */
export async function workloadOf(
  owner: OwnerReference | undefined,
  namespace: string | undefined,
  cluster: Pick<ClusterReader, "get">,
): Promise<Workload | undefined> {
  async function read<T extends KubeObject>(
    kind: Kind<T>,
    reference?: OwnerReference,
  ): Promise<T | undefined> {
    if (reference === undefined || !isOfKind(reference, kind)) return undefined;
    const object = await cluster.get(kind, { namespace, name: reference.name });
    return object?.metadata.uid === reference.uid ? object : undefined;
  }

  const { kind, through } = ownersFor(owner) ?? {};
  if (kind === undefined) return undefined;
  const between = through && (await read(through, owner));
  const found = await read(kind, between ? controllerOf(between.metadata) : owner);
  const target = found && targetOf(found);
  const workload = target ? await cluster.get(kind, { namespace, name: target }) : found;
  return workload && controllerOf(workload.metadata) === undefined ? workload : undefined;
}
