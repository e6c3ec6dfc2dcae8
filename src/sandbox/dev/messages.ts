// What `shardloop dev` and the process of one build say to each other.
import type { Mode } from "../../engine/index.ts";
import type { Manifest } from "../../kube/objects.ts";

export interface BuildOptions {
  readonly config: string;
  readonly kubeconfig?: string;
  readonly context?: string;
  /** Of a fleet. */
  readonly cluster?: string;
  readonly stateDir: string;
  readonly watchLabelSelector?: string;
  /** In place of the config's own `mode`. */
  readonly mode: Mode;
  /** `kubeconfig` is a throwaway control plane's. No cluster of the config is reached, and admission is served. */
  readonly sandbox?: boolean;
}

export interface Loaded {
  readonly server: string;
  readonly modes: Readonly<Record<string, Mode>>;
  readonly crds: readonly Manifest[];
  readonly warnings: readonly string[];
}

export interface Failure {
  readonly message: string;
  /** False if no edit of the project can mend it, as when the cluster is out of reach. */
  readonly inProject: boolean;
  /** A mistake in the command line. */
  readonly inFlags?: boolean;
}

export type ToBuild =
  { readonly type: "load"; readonly options: BuildOptions } | { readonly type: "start" | "stop" };

export type FromBuild =
  | { readonly type: "waiting" | "started" }
  | { readonly type: "file"; readonly path: string; readonly stamp: string }
  | ({ readonly type: "loaded" } & Loaded)
  | ({ readonly type: "failed" } & Failure);
