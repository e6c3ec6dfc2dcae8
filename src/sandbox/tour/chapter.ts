import type { Cluster } from "../../kube/cluster.ts";
import type { KubeObject } from "../../kube/objects.ts";

/** The tour has the shards `shard1`, `shard2` and `default`, chosen by this label. */
export const SHARD_LABEL = "sharding.fluxcd.io/shard";

export interface Repair {
  /** What is done to the cluster, such as "Remove autoscalerRef from Canary shop/web". */
  readonly change: string;
  make(): Promise<unknown>;
  /** What shardloop does about it, such as "HPA web-primary deleted". */
  readonly outcome: string;
  /** Polled until it is true. The tour fails if it never is. */
  done(): Promise<boolean>;
}

/** What a chapter plays on: etcd and an API server, with no other controller and no node. */
export interface Stage {
  /** Has every right. */
  readonly cluster: Cluster;
  /** Whether the API server will call the handlers' admission hooks. */
  readonly servesAdmission: boolean;
  /** Aborts on Ctrl-C. */
  readonly signal: AbortSignal;
  /**
   * Creates the objects of a YAML file, named relative to examples/, in order, and returns them.
   * It waits until a CRD is served, and writes a `status` through its subresource.
   */
  load(file: string, options?: { readonly fieldManager?: string }): Promise<KubeObject[]>;
  /** Prints one line of narration. */
  say(text: string): void;
  /** Makes the change, waits for the outcome, and prints both with the time between them. */
  repair(repair: Repair): Promise<void>;
  /** Polls silently, and fails the tour with `what` if it never comes true. */
  until(what: string, done: () => Promise<boolean>): Promise<void>;
  /** Runs when the sandbox stops, however it stops. */
  defer(cleanUp: () => Promise<void> | void): void;
}

export interface Scene {
  /** The handler's section of the tour's config. */
  readonly options: Readonly<Record<string, unknown>>;
  /** Runs once the engine is up, one chapter after another. */
  play(): Promise<void>;
}

/** One handler's part of the tour. It keeps to namespaces of its own, since all handlers run at once. */
export interface Chapter {
  /** A built-in handler's name, or that of `policy`. */
  readonly handler: string;
  /** A policy's file, relative to examples/. */
  readonly policy?: string;
  /** One line on what the handler does. */
  readonly title: string;
  /** Loads CRDs and examples, before the engine starts. Chapters prepare one after another. */
  prepare(stage: Stage): Promise<Scene>;
}
