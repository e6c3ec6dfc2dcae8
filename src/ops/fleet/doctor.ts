import { systemClock } from "../../base/clock.ts";
import { relativeTime } from "../../base/relative-time.ts";
import { withClusterNamed } from "../../base/suggested-commands.ts";
import {
  type Discover,
  type Discovered,
  isAlive,
  readHealth,
  readLease,
  type Store,
} from "../../engine/index.ts";
import type { Cluster } from "../../kube/cluster.ts";
import { attempt, type Check } from "../doctor/checks.ts";
import {
  checkWebhooks,
  checkWithCrds,
  type DiagnoseOptions,
  type Diagnosis,
  diagnose,
} from "../doctor/diagnose.ts";
import type { RuntimeState } from "../operator.ts";
import type { Runtime } from "../runtime.ts";
import { unmatchedSelectors } from "../waves.ts";
import { type EachOptions, forEachCluster, inEachCluster, troubleFirst } from "./each.ts";
import { kubectlFlags } from "./kubectl.ts";
import type { FleetMember } from "./members.ts";
import { describeDiscovery, discoverIfUnknown, readShared } from "./shared.ts";

const WORST_FIRST: readonly Check["status"][] = ["failed", "warning", "ok"];

type AnyMember = FleetMember<Store | undefined>;

export interface ClusterDiagnosis extends Diagnosis {
  readonly name: string;
  /** The worst of its checks. */
  readonly status: Check["status"];
}

/** `checks` has those of the installation. */
export interface FleetDiagnosis extends Diagnosis {
  readonly fleet: string;
  readonly ok: boolean;
  readonly clusters: readonly ClusterDiagnosis[];
}

export interface FleetDiagnoseOptions extends Omit<DiagnoseOptions, "connect" | "runtime">, EachOptions {
  readonly runtime: Pick<Runtime, "check" | "checkCluster" | "open">;
  /** The clusters to check. If it rejects, so does the diagnosis. */
  members(state: RuntimeState | undefined, discovered: Discovered | undefined): Promise<readonly AnyMember[]>;
  readonly discover?: Discover;
  /** From `--kubeconfig`. */
  readonly kubeconfig?: string;
  /** `members` gives only some of the clusters. */
  readonly isNarrowed?: boolean;
}

export function worstOf(checks: readonly Check[]): Check["status"] {
  return WORST_FIRST.find((worst) => checks.some(({ status }) => status === worst)) ?? "ok";
}

/** This machine may reach a cluster that the engine cannot. Nothing, before there is a store. */
async function checkEngine({ name: cluster, store }: AnyMember, now: number): Promise<Check[]> {
  if (store === undefined) return [];
  const name = "engine";
  const [health, lease] = await Promise.all([readHealth({ name: cluster, store }), readLease(store)]);
  if (health?.state === "down") {
    const detail =
      `The engine found it down ${relativeTime(health.since, now)}. ${health.error ?? ""}`.trim();
    return [{ name, status: "failed", detail }];
  }
  if (health !== undefined && isAlive(lease, now))
    return [{ name, status: "ok", detail: "It is being served" }];
  const detail = health === undefined ? "No engine has reached it yet" : "No forwarder is watching it";
  return [{ name, status: "warning", detail, remedy: "Start or deploy shardloop with this config." }];
}

async function checkDiscovery(
  { settings }: FleetDiagnoseOptions,
  store: Store | undefined,
  fromHere: Discovered | undefined,
): Promise<Check[]> {
  const { discovery } = await readShared(settings, store, systemClock.now(), fromHere);
  if (discovery === undefined) return [];
  const status = ({ ok: "ok", "never-run": "warning", failing: "failed" } as const)[discovery.state];
  return [{ name: "discovery", status, detail: `It ${describeDiscovery(discovery)}` }];
}

/** Objects have the same names in every cluster, so a remedy that is pasted must not go by the current context. */
function aimedAt(check: Check, cluster: string, flags: string): Check {
  const named = withClusterNamed(check, cluster);
  const remedy = named.remedy?.replace(/^kubectl /, (command) => `${command}${flags} `);
  return remedy === undefined ? named : { ...named, remedy };
}

async function checkMembers(
  members: readonly AnyMember[],
  options: FleetDiagnoseOptions,
  now: () => number,
): Promise<ClusterDiagnosis[]> {
  const { checkCluster } = options.runtime;
  const fromHere = async (
    { settings, store, isFirst }: AnyMember,
    cluster: Cluster,
    signal: AbortSignal,
  ): Promise<Check[]> => [
    ...(await checkWithCrds({ settings, store, cluster, signal })),
    ...(await checkWebhooks(settings, options.webhooks, cluster, isFirst?.())),
  ];
  const outcomes = await (checkCluster === undefined
    ? inEachCluster(members, options, fromHere)
    : forEachCluster(members, options, checkCluster));
  const engines = await forEachCluster(members, { timeoutMs: options.timeoutMs }, (member) =>
    checkEngine(member, now()),
  );
  const failed = (name: string, detail = ""): Check[] => [{ name, status: "failed", detail }];
  const clusters = outcomes.map(({ member: { name, entry }, value, error, code }, index) => {
    const engine = engines[index];
    // A stack's contexts are those of its secret, which this machine may know as other clusters.
    const flags = kubectlFlags((checkCluster === undefined && entry) || { name }, options.kubeconfig);
    const checks = [
      ...(value ?? failed(code === "CLUSTER_TIMEOUT" ? "deadline" : "connection", error)),
      ...(engine?.value ?? failed("engine", engine?.error)),
    ].map((check) => aimedAt(check, name, flags));
    return { name, status: worstOf(checks), checks };
  });
  return troubleFirst(clusters, ({ status }) => WORST_FIRST.indexOf(status));
}

/** The installation's checks once, and then each cluster's. It changes nothing. */
export async function diagnoseFleet(options: FleetDiagnoseOptions): Promise<FleetDiagnosis> {
  const { settings, runtime } = options;
  // The runtime's own checks report a store that cannot be opened.
  const state = await runtime.open().catch(() => undefined);
  try {
    const discovered = await discoverIfUnknown(state?.store, options.discover);
    const members = await options.members(state, discovered);
    const connect = (): Promise<never> => Promise.reject(new Error("A fleet has no one cluster."));
    const checks = [
      ...(await diagnose({ ...options, connect })).checks,
      ...(await attempt("store", () => checkDiscovery(options, state?.store, discovered))),
      ...unmatchedSelectors(settings, options.isNarrowed ? [] : members).map(
        (detail): Check => ({ name: "clusterSelector", status: "warning", detail }),
      ),
    ];
    const clusters = await checkMembers(members, options, () => (state?.clock ?? systemClock).now());
    const ok = [...checks, ...clusters].every(({ status }) => status !== "failed");
    return { fleet: settings.clusterName, ok, checks, clusters };
  } finally {
    await state?.close();
  }
}
