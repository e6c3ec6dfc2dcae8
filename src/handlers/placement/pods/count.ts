import { type ClusterReader, type KubeObject, Pod } from "../../../api/index.ts";
import { satisfies } from "../change.ts";
import type { Rule } from "../rules.ts";
import { controllerOf, type PodSpec, type Workload } from "../workload.ts";
import { hasEnded } from "./mark.ts";
import { POD_OWNERS, PRIMARY_SUFFIX, targetOf } from "./owners.ts";

const MAX_AGE_MS = 60_000;

function linkOf({ metadata }: KubeObject): { uid: string; owner: string; ownerName: string } | undefined {
  const owner = controllerOf(metadata);
  return owner && { uid: metadata.uid, owner: owner.uid, ownerName: owner.name };
}

function outlineOf(pod: Pod): { owner: string; spec: PodSpec } | undefined {
  const owner = controllerOf(pod.metadata)?.uid;
  if (owner === undefined || hasEnded(pod)) return undefined;
  const { tolerations, nodeSelector, affinity } = pod.spec ?? {};
  return { owner, spec: { tolerations, nodeSelector, affinity: { nodeAffinity: affinity?.nodeAffinity } } };
}

/** The uids of whatever controls the workload's pods, and those of its Flagger primary. */
async function controllersFor(workload: Workload, cluster: ClusterReader): Promise<Set<string>> {
  const { namespace, name, uid } = workload.metadata;
  const { kind, through } = POD_OWNERS.find((entry) => entry.kind.kind === workload.kind) ?? {};
  if (kind === undefined || through === undefined) return new Set([uid]);
  const links = await cluster.sharedList(through, { namespace, keep: linkOf, maxAge: MAX_AGE_MS });
  const key = { namespace, name: name + PRIMARY_SUFFIX };
  const named = links.some(({ ownerName }) => ownerName === key.name)
    ? await cluster.get(kind, key)
    : undefined;
  const primary = named && targetOf(named) ? named.metadata.uid : undefined;
  return new Set(links.filter(({ owner }) => owner === uid || owner === primary).map((link) => link.uid));
}

/** The workload's pods that have not ended, and how many of them lack something of the rules. */
export async function countPods(
  workload: Workload,
  rules: readonly Rule[],
  cluster: ClusterReader,
): Promise<{ all: number; notPlaced: number }> {
  const query = { namespace: workload.metadata.namespace, keep: outlineOf, maxAge: MAX_AGE_MS };
  const [controllers, pods] = await Promise.all([
    controllersFor(workload, cluster),
    cluster.sharedList(Pod, query),
  ]);
  const own = pods.filter(({ owner }) => controllers.has(owner));
  return { all: own.length, notPlaced: own.filter(({ spec }) => !satisfies(spec, rules)).length };
}
