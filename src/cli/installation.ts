// Opens the installation that the flags name, and finds the clusters that a command is about.

import { ShardloopError } from "../base/errors.ts";
import { namingCluster } from "../base/suggested-commands.ts";
import type { LoadOptions } from "../config/load.ts";
import type { Discovered, Store } from "../engine/index.ts";
import type { KubeconfigCluster } from "../kube/auth/kubeconfig.ts";
import type { EachOptions } from "../ops/fleet/each.ts";
import type { FleetMember } from "../ops/fleet/members.ts";
import type { ObjectName } from "../ops/names.ts";
import type { Operator, RuntimeState } from "../ops/operator.ts";
import type { Runtime, Setup } from "../ops/runtime.ts";
import { connectorFor, refuseContextInFleet } from "../runtime/connect.ts";
import { chooseRuntime } from "../runtime/index.ts";
import { type CommonFlags, loggerFor } from "./common.ts";
import { type FleetFlags, loadSetup, type ObjectFlags } from "./target.ts";
import { notice, withProgress, yellow } from "./terminal/output.ts";

type Flags = CommonFlags & FleetFlags;

/** The installation, with its own settings and its whole store. */
export interface Opened {
  readonly whole: Operator;
  readonly runtime: Runtime;
  /** It is a fleet, and `--cluster` has not narrowed the command. */
  readonly coversFleet: boolean;
  /** All of its clusters, or the one that `--cluster` names. */
  members(): Promise<FleetMember[]>;
}

/** One cluster of it. Without `clusters` that is the installation itself. */
export interface Narrowed {
  readonly member: FleetMember;
  readonly operator: Operator;
}

/** Before anything is opened, it refuses the flags that this config has no use for. */
export async function memberLister(flags: CommonFlags, setup: Setup) {
  const [{ listMembers, silentLogger }, { clusterNamed }, { systemClock }] = await Promise.all([
    import("../engine/index.ts"),
    import("../ops/fleet/members.ts"),
    import("../base/clock.ts"),
  ]);
  const { settings } = setup;
  // The commands that can work on a removed cluster reach it by --context.
  const isForRemoved = settings.fleet !== undefined && flags.cluster !== undefined;
  const connect = connectorFor(isForRemoved ? { kubeconfig: flags.kubeconfig } : flags, setup);
  if (settings.fleet === undefined && flags.cluster !== undefined)
    clusterNamed([{ name: settings.clusterName }], flags.cluster);
  return async <S extends Store | undefined>(
    store: S,
    clock: RuntimeState["clock"] = systemClock,
    discovered?: Discovered,
  ): Promise<FleetMember<S>[]> => {
    const members = await listMembers({
      settings,
      store,
      clock,
      log: silentLogger,
      connect,
      found: discovered?.clusters,
    });
    if (flags.cluster === undefined) return members;
    const member = clusterNamed(members, flags.cluster);
    if (!member.removed) refuseContextInFleet(flags, settings);
    return [member];
  };
}

/** The same error, with `--cluster` in the commands that it suggests. */
export function namingClusterIn(error: unknown, cluster: string | undefined): unknown {
  if (error instanceof ShardloopError) error.message = namingCluster(error.message, cluster);
  return error;
}

/** Runs the work on the installation that the flags name. A mistyped directory is an error, never a new store. */
export async function withInstallation<T>(
  flags: Flags,
  work: (opened: Opened) => Promise<T>,
  { create = false, otherwise = "", ...options }: { create?: boolean; otherwise?: string } & LoadOptions = {},
): Promise<T> {
  const setup = await loadSetup(flags, options);
  const { settings } = setup;
  const list = await memberLister(flags, setup);
  const runtime = await chooseRuntime(flags, setup);
  const state = await runtime.open({ create });
  if (state === undefined) {
    const { stateLocation, noStateRemedy } = runtime.messages;
    throw new ShardloopError(
      "NO_STATE",
      `There is no state in ${stateLocation}. ${noStateRemedy}${otherwise}`,
    );
  }
  try {
    const { systemClock } = await import("../base/clock.ts");
    const whole = { ...state, settings, clock: state.clock ?? systemClock, log: await loggerFor(flags) };
    const coversFleet = settings.fleet !== undefined && flags.cluster === undefined;
    return await work({ whole, runtime, coversFleet, members: () => list(state.store, whole.clock) });
  } catch (error) {
    throw namingClusterIn(error, settings.fleet && flags.cluster);
  } finally {
    await state.close();
  }
}

export async function narrowedTo({ whole }: Opened, member: FleetMember): Promise<Narrowed> {
  const { operatorFor } = await import("../ops/fleet/members.ts");
  return { member, operator: operatorFor(whole, member) };
}

/** The cluster that `--cluster` names, or the only one. It refuses one that has been removed. */
export async function oneListed(opened: Opened, why = "This is about one cluster."): Promise<Narrowed> {
  const { listed, oneCluster, requireListed } = await import("../ops/fleet/members.ts");
  const members = await opened.members();
  return narrowedTo(
    opened,
    requireListed(oneCluster(opened.coversFleet ? listed(members) : members, undefined, why)),
  );
}

/** A cluster of a fleet must answer in time, and be the one that its name is pinned to. */
export async function connectTo(
  member: FleetMember<Store | undefined>,
  flags: Flags,
  { pin = false } = {},
): Promise<KubeconfigCluster> {
  if (member.settings.fleet === undefined) return member.connect();
  const { reach } = await import("../ops/fleet/each.ts");
  return (await reach(member, { timeoutMs: flags.clusterTimeout, pin })).cluster;
}

/** A fleet's contexts may each have another namespace, and a name must mean the same with `--cluster` as without. */
export function nameInFleet(text: string, { namespace }: ObjectFlags): ObjectName {
  return { text, namespace, defaultNamespace: "default" };
}

/** For commands that name an object, and go on if the default kubeconfig is unusable or a fleet's cluster is down. */
export async function locate(
  member: FleetMember,
  text: string,
  flags: CommonFlags & ObjectFlags,
): Promise<{ cluster: KubeconfigCluster | Error; name: ObjectName }> {
  const inFleet = member.settings.fleet !== undefined;
  const cluster = await connectTo(member, flags).catch((error: Error) => {
    if (!inFleet && (flags.kubeconfig ?? flags.context) !== undefined) throw error;
    return error;
  });
  if (inFleet) return { cluster, name: nameInFleet(text, flags) };
  const defaultNamespace = cluster instanceof Error ? "default" : cluster.namespace;
  return { cluster, name: { text, namespace: flags.namespace, defaultNamespace } };
}

/** Shows how many clusters are done, and which are still awaited. */
export function acrossFleet<T>(
  label: string,
  flags: Flags,
  work: (options: EachOptions) => Promise<T>,
): Promise<T> {
  return withProgress(label, (update) =>
    work({
      timeoutMs: flags.clusterTimeout,
      onProgress(finished, all, [longest]) {
        update(
          `${label}: ${finished} of ${all} clusters${longest === undefined ? "" : `, waiting for ${longest}`}`,
        );
      },
    }),
  );
}

/** Where the workers stop with the forwarder, a request waits for the next start. In a cluster that is down, for its return. */
export async function warnIfStopped(opened: Opened, members: readonly FleetMember[]): Promise<void> {
  const [{ isForwarding }, { readHealth }] = await Promise.all([
    import("../ops/requests.ts"),
    import("../engine/index.ts"),
  ]);
  const { notRunning } = opened.runtime.messages;
  let mayBeRunning = notRunning === undefined || members.length === 0;
  for (const member of members) {
    const isDown = (await readHealth(member))?.state === "down";
    if (isDown)
      notice(
        yellow("warning: "),
        `The engine finds ${member.name} down. Its requests wait until it is back.`,
      );
    mayBeRunning ||= isDown || (await isForwarding((await narrowedTo(opened, member)).operator));
  }
  if (!mayBeRunning) notice(yellow("warning: "), notRunning ?? "");
}
