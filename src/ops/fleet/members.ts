import { ShardloopError, UsageError } from "../../base/errors.ts";
import { nearest } from "../../config/problems.ts";
import {
  type ClusterEntry,
  inventoryOf,
  type Member,
  type Settings,
  type Store,
} from "../../engine/index.ts";
import type { KubeconfigCluster } from "../../kube/auth/kubeconfig.ts";
import { sample } from "../doctor/checks.ts";
import type { Operator } from "../operator.ts";

/** One cluster of an installation, as a command reaches it from this machine. */
export type FleetMember<S extends Store | undefined = Store> = Member<KubeconfigCluster, S>;

interface Named {
  readonly name: string;
}

/** With this, any operation that knows nothing of fleets works on that cluster. */
export function operatorFor(whole: Operator, { settings, store }: Member): Operator {
  return { ...whole, settings, store };
}

export function listed<T extends { readonly removed: boolean }>(members: readonly T[]): T[] {
  return members.filter(({ removed }) => !removed);
}

export function namesOf(clusters: readonly Named[]): string[] {
  return clusters.map(({ name }) => name);
}

export function clusterNamed<T extends Named>(clusters: readonly T[], name: string): T {
  const found = clusters.find((one) => one.name === name);
  if (found !== undefined) return found;
  const guess = nearest(name, namesOf(clusters));
  const remedy =
    clusters.length === 0
      ? "None is listed under clusters, and none has been discovered."
      : guess === undefined
        ? `Choose from: ${sample(namesOf(clusters))}.`
        : `Did you mean "${guess}"?`;
  throw new UsageError("UNKNOWN_NAME", `There is no cluster named ${JSON.stringify(name)}. ${remedy}`);
}

/** The one that `--cluster` names, or the only one. `why` says why the command cannot take several. */
export function oneCluster<T extends Named>(
  clusters: readonly T[],
  name: string | undefined,
  why: string,
): T {
  if (name !== undefined) return clusterNamed(clusters, name);
  const [only, another] = clusters;
  if (only !== undefined && another === undefined) return only;
  const choices = only === undefined ? "" : `, with one of: ${sample(namesOf(clusters))}`;
  throw new UsageError("CLUSTER_NEEDED", `${why} Add --cluster${choices}.`);
}

/** Nothing serves a removed cluster, so a pause or a request there would only seem to work. */
export function requireListed<T extends Named & { readonly removed: boolean }>(member: T): T {
  if (!member.removed) return member;
  throw new ShardloopError(
    "CLUSTER_REMOVED",
    `The cluster ${member.name} is no longer in the fleet, so only status, explain and restore work on it. List it under clusters again.`,
  );
}

/** For the commands that read no store. Undefined without `clusters`. A discovered cluster is known only by an entry. */
export function configuredEntry(
  { fleet, clusterName }: Settings,
  name: string | undefined,
  why: string,
): ClusterEntry | undefined {
  if (fleet !== undefined) return oneCluster(inventoryOf(fleet.clusters, []), name, why);
  oneCluster([{ name: clusterName }], name, why);
  return undefined;
}
