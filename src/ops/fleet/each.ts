// Doing one thing for every cluster, so that none that fails or hangs holds up the others.

import pMap from "p-map";
import { onAbort } from "../../base/abort.ts";
import { systemClock } from "../../base/clock.ts";
import { messageOf, ShardloopError } from "../../base/errors.ts";
import { withClusterNamed } from "../../base/suggested-commands.ts";
import { clusterUid, listedTwice, type Store, withDeadline } from "../../engine/index.ts";
import type { KubeconfigCluster } from "../../kube/auth/kubeconfig.ts";
import type { FleetMember } from "./members.ts";

const AT_ONCE = 16;
/** A cluster that is down gives up its turn after this, however long its work may take. */
const FIRST_ANSWER_MS = 10_000;
const DEFAULT_TIMEOUT_MS = 5 * 60_000;

type AnyMember = FleetMember<Store | undefined>;

export interface EachOptions {
  /** For each cluster, from when its turn comes. */
  readonly timeoutMs?: number;
  readonly onProgress?: (finished: number, all: number, underWay: readonly string[]) => void;
}

export interface ClusterError {
  readonly error: string;
  readonly code?: string;
}

/** Either `value` or `error`. */
export interface Outcome<M, T> extends Partial<ClusterError> {
  readonly member: M;
  readonly value?: T;
}

export function clusterError(error: unknown): ClusterError {
  return { error: messageOf(error), code: error instanceof ShardloopError ? error.code : undefined };
}

function within<T>(ms: number, late: Error, work: (signal: AbortSignal) => Promise<T>): Promise<T> {
  return withDeadline(
    systemClock,
    systemClock.now() + ms,
    ({ signal }) => work(signal),
    () => late,
  );
}

/** In the members' order. It never rejects. */
export function forEachCluster<M extends { readonly name: string }, T>(
  members: readonly M[],
  { timeoutMs = DEFAULT_TIMEOUT_MS, onProgress }: EachOptions,
  work: (member: M, signal: AbortSignal) => Promise<T>,
): Promise<Outcome<M, T>[]> {
  const underWay = new Set<string>();
  let finished = 0;
  const late = new ShardloopError(
    "CLUSTER_TIMEOUT",
    `It did not finish within ${timeoutMs / 1000}s. If it is only slow, raise --cluster-timeout.`,
  );
  const one = async (member: M): Promise<Outcome<M, T>> => {
    onProgress?.(finished, members.length, [...underWay.add(member.name)]);
    try {
      return { member, value: await within(timeoutMs, late, (signal) => work(member, signal)) };
    } catch (error) {
      return { member, ...withClusterNamed(clusterError(error), member.name) };
    } finally {
      underWay.delete(member.name);
      onProgress?.(++finished, members.length, [...underWay]);
    }
  };
  return pMap(members, one, { concurrency: AT_ONCE });
}

export interface Reached {
  readonly cluster: KubeconfigCluster;
  readonly uid: string;
}

/** A client for a cluster of a fleet that has just answered, with the right identity. The caller closes it. */
export function reach(
  member: AnyMember,
  { timeoutMs = DEFAULT_TIMEOUT_MS, pin = false }: EachOptions & { readonly pin?: boolean } = {},
): Promise<Reached> {
  // At most half, so that a silent cluster is told from a slow one and leaves time to read its records.
  const ms = Math.min(timeoutMs / 2, FIRST_ANSWER_MS);
  const late = new ShardloopError("CLUSTER_SILENT", `The API server did not answer within ${ms / 1000}s.`);
  return within(ms, late, async (signal) => {
    const cluster = await member.connect({ signal, pin });
    try {
      return { cluster, uid: await clusterUid(cluster, signal) };
    } catch (error) {
      await cluster.close();
      throw error;
    }
  });
}

/** Closes the client when the work ends or the signal aborts, so that work which is late stops asking. */
export async function using<T>(
  cluster: KubeconfigCluster,
  signal: AbortSignal,
  work: () => Promise<T>,
): Promise<T> {
  const close = (): void => void cluster.close().catch(() => {});
  const stopListening = onAbort(signal, close);
  try {
    signal.throwIfAborted();
    return await work();
  } finally {
    stopListening();
    close();
  }
}

/** Like `forEachCluster`, for work that needs a client. */
export async function inEachCluster<M extends AnyMember, T>(
  members: readonly M[],
  options: EachOptions,
  work: (member: M, cluster: KubeconfigCluster, signal: AbortSignal) => Promise<T>,
): Promise<Outcome<M, T>[]> {
  const uids = new Map<M, string>();
  const outcomes = await forEachCluster(members, options, async (member, signal) => {
    const { cluster, uid } = await reach(member, options);
    uids.set(member, uid);
    return using(cluster, signal, () => work(member, cluster, signal));
  });
  // Before an engine has pinned either of two twins, only this shows them.
  return outcomes.map((outcome) => {
    const { member } = outcome;
    const first = uids.has(member) ? members.find((one) => uids.get(one) === uids.get(member)) : undefined;
    if (first === undefined || first === member) return outcome;
    return { member, ...clusterError(listedTwice(member.name, first.name)) };
  });
}

/** Stable, so that equals stay in the config's order. The lowest rank comes first. */
export function troubleFirst<T>(items: readonly T[], rankOf: (item: T) => number): T[] {
  return [...items].sort((a, b) => rankOf(a) - rankOf(b));
}
