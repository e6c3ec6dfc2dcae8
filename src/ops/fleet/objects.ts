// Which cluster a command about one object means, when `--cluster` does not say.
import { ShardloopError, UsageError } from "../../base/errors.ts";
import type { KubeconfigCluster } from "../../kube/auth/kubeconfig.ts";
import { sample } from "../doctor/checks.ts";
import { type Explanation, explain } from "../explain/explain.ts";
import type { ObjectName } from "../names.ts";
import type { Operator } from "../operator.ts";
import { reconcileAddresses } from "../requests.ts";
import { findDeletion } from "../restore/restore.ts";
import { type EachOptions, forEachCluster, reach, using } from "./each.ts";
import { type FleetMember, listed, namesOf, operatorFor } from "./members.ts";

/** Each says that this cluster has no such object, or no handler for its kind. */
const NOT_THERE = ["UNKNOWN_NAME", "NOTHING_TO_RECONCILE", "NOT_DELETED"];

export interface Found<T> {
  readonly member: FleetMember;
  readonly value: T;
  /** The other clusters that may have it too. */
  readonly unasked: readonly string[];
}

interface Search<T> extends EachOptions {
  readonly members: readonly FleetMember[];
  readonly name: ObjectName;
  /** What a cluster has of it, such as "a saved manifest of ". */
  readonly what?: string;
  readonly writes: boolean;
  /** Undefined if it is not there. It rejects if that cannot be told. */
  look(member: FleetMember, signal: AbortSignal): Promise<T | undefined>;
}

async function findCluster<T>({
  members,
  name,
  what = "",
  writes,
  look,
  ...options
}: Search<T>): Promise<Found<T>> {
  const mistakes: UsageError[] = [];
  const outcomes = await forEachCluster(members, options, (member, signal) =>
    look(member, signal).catch((error: unknown) => {
      if (
        error instanceof UsageError &&
        ["UNKNOWN_NAME", "OBJECT_NAME", "KIND_AMBIGUOUS"].includes(error.code)
      )
        mistakes.push(error);
      if (error instanceof ShardloopError && NOT_THERE.includes(error.code)) return undefined;
      throw error;
    }),
  );
  const mistake = mistakes.find(({ code }) => code !== "UNKNOWN_NAME" || mistakes.length === members.length);
  if (mistake !== undefined) throw mistake;
  const having = outcomes.flatMap(({ member, value }) => (value === undefined ? [] : { member, value }));
  const failed = outcomes.filter(({ error }) => error !== undefined);
  const unasked = namesOf(failed.map(({ member }) => member));
  const [found, another] = having;
  const subject = what + name.text;
  if (another !== undefined) {
    const names = sample(namesOf(having.map(({ member }) => member)));
    throw new UsageError(
      "CLUSTER_AMBIGUOUS",
      `Several clusters have ${subject}: ${names}. Choose one with --cluster.`,
    );
  }
  if (found !== undefined && (!writes || unasked.length === 0)) return { ...found, unasked };
  if (unasked.length > 0) {
    const known = found ? `${found.member.name} has ${subject}` : `No cluster that answered has ${subject}`;
    throw new UsageError(
      "CLUSTER_AMBIGUOUS",
      `${known}, and ${sample(unasked)} could not be asked. Choose a cluster with --cluster.\n${unasked[0]}: ${failed[0]?.error}`,
    );
  }
  throw new ShardloopError(
    "OBJECT_NOT_FOUND",
    `No cluster of the fleet has ${subject}. Check the name and the namespace, or add --cluster to hear more from one.`,
  );
}

/** For the commands that go on from the store when a cluster does not answer. */
function reachOrError(member: FleetMember, options: EachOptions): Promise<KubeconfigCluster | Error> {
  return reach(member, options).then(
    ({ cluster }) => cluster,
    (error: Error) => error,
  );
}

function isKnown({ exists, accounts, hooks = [] }: Explanation): boolean {
  return (
    exists === true ||
    accounts.some(({ last, deleted }) => last !== undefined || deleted.length > 0) ||
    hooks.some(({ recent = [] }) => recent.length > 0)
  );
}

/** A cluster has the object if it exists there, or if the store has a record of it. */
export function explainInFleet(
  whole: Operator,
  members: readonly FleetMember[],
  name: ObjectName,
  options: EachOptions = {},
): Promise<Found<Explanation>> {
  return findCluster({
    ...options,
    members: listed(members),
    name,
    writes: false,
    async look(member, signal) {
      const cluster = await reachOrError(member, options);
      const ask = (): Promise<Explanation> => explain(operatorFor(whole, member), cluster, name);
      const explanation = await (cluster instanceof Error ? ask() : using(cluster, signal, ask));
      if (isKnown(explanation)) return explanation;
      if (explanation.clusterError === undefined) return undefined;
      throw new Error(explanation.clusterError);
    },
  });
}

/** The one cluster that has the object, if every cluster answers. */
export async function clusterToReconcile(
  whole: Operator,
  members: readonly FleetMember[],
  name: ObjectName,
  options: EachOptions = {},
): Promise<FleetMember> {
  const { member } = await findCluster({
    ...options,
    members: listed(members),
    name,
    writes: true,
    async look(one, signal) {
      const { cluster } = await reach(one, options);
      const { live } = await using(cluster, signal, () =>
        reconcileAddresses(operatorFor(whole, one), cluster, name),
      );
      if (live.state === "unknown") throw new Error(live.why);
      return live.state === "found" || undefined;
    },
  });
  return member;
}

/** The one cluster, removed or not, that has a saved manifest of the object. It asks only the store. */
export async function clusterToRestore(
  whole: Operator,
  members: readonly FleetMember[],
  name: ObjectName,
  { uid, ...options }: EachOptions & { readonly uid?: string } = {},
): Promise<FleetMember> {
  const noCluster = new Error("Add --cluster.");
  const { member } = await findCluster({
    ...options,
    members,
    name,
    what: "a saved manifest of ",
    writes: true,
    look: (one) => findDeletion(operatorFor(whole, one), noCluster, name, uid),
  });
  return member;
}
