import type { Handler } from "../api/handler.ts";
import type { Labels } from "../kube/objects.ts";
import type { Selector } from "../kube/selector.ts";
import type { AdmissionSettings } from "./admission/hook.ts";

export type Mode = "apply" | "observe";

export interface Shard {
  readonly name: string;
  /** As the user wrote it. Empty matches everything. */
  readonly selectorText: string;
  readonly selector: Selector;
  /** Reconciles at once in one process. */
  readonly concurrency: number;
}

export interface ActiveHandler {
  readonly definition: Handler;
  /** Changes with the code. Absent for a handler that was not loaded from a file. */
  readonly codeFingerprint?: string;
  /** What the handler's options schema returned. */
  readonly options: unknown;
  /** The options as written in the config, which unlike the parsed ones are always JSON. */
  readonly rawOptions: unknown;
  readonly mode: Mode;
  /** A deletion budget of its own, in place of the shared one. */
  readonly deletesPerHour?: number;
  /** How many of its reconciles may run at once in one process. */
  readonly concurrency?: number;
  /** In a fleet, it runs only on the clusters whose labels match. */
  readonly clusterSelector?: Selector;
  readonly clusterSelectorText?: string;
}

export interface EksCluster {
  readonly name: string;
  readonly region: string;
  readonly roleArn?: string;
}

/** One cluster of a fleet, and how to reach it. */
export interface ClusterEntry {
  readonly name: string;
  readonly labels?: Labels;
  /** A ceiling on the handlers' modes. */
  readonly mode?: Mode;
  readonly context?: string;
  readonly kubeconfig?: string;
  readonly inCluster?: true;
  readonly eks?: EksCluster;
  /** It is not in the config's list. */
  readonly discovered?: true;
}

export interface FleetSettings {
  /** The installation's. */
  readonly name: string;
  readonly clusters: readonly ClusterEntry[];
  readonly discovers: boolean;
  /** For all clusters and handlers together. */
  readonly deletesPerHour: number;
}

export interface NamespaceScope {
  readonly include?: readonly string[];
  readonly exclude?: readonly string[];
}

/** Everything the engine takes from the config and the command line. */
export interface Settings {
  /** In a fleet this is the installation's name, except in the settings of a member. */
  readonly clusterName: string;
  readonly clusterLabels?: Labels;
  readonly fleet?: FleetSettings;
  /** Those that reconcile. A config of policies alone has none. */
  readonly handlers: readonly ActiveHandler[];
  /** Absent unless a policy or a handler has a hook. */
  readonly admission?: AdmissionSettings;
  /** In the settings of a member: those whose clusterSelector leaves it out. They are only for explaining. */
  readonly elsewhere?: Pick<Settings, "handlers"> & Pick<AdmissionSettings, "hooks">;
  /** At least one. The first match wins. */
  readonly shards: readonly Shard[];
  readonly namespaces: NamespaceScope;
  /** `--watch-label-selector`: own objects that do not match are another process's. */
  readonly watchSelector?: { readonly text: string; readonly selector: Selector };
  readonly deletesPerHour: number;
  /** The cap on one worker's calls to the API server. */
  readonly requestsPerSecond: number;
  readonly reconcileTimeoutMs: number;
  readonly resyncPeriodMs: number;
  /** How long one watch connection lasts, and so how soon a silent one is noticed. */
  readonly watchTimeoutMs: number;
  /** Set by the test harness, which fails a hot loop in place of slowing it. */
  readonly allowHotLoops?: boolean;
}

/** What `--cluster` must say to mean the cluster of these settings. Undefined outside a fleet. */
export function clusterInFleet({ fleet, clusterName, clusterLabels }: Settings): string | undefined {
  return fleet === undefined || clusterLabels === undefined ? undefined : clusterName;
}
