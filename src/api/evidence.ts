import type * as z from "zod";
import type { KubeObject } from "../kube/objects.ts";
import type { Indexed, WatchedResource } from "./watches.ts";

/** A watch whose `fold` gives this. */
export interface Folding<Total> {
  fold?(total: never, change: never): Total;
}

/** The objects of one namespace that a watch has just seen appear, change their link or go. */
export interface RecentChanges {
  /** The oldest first. */
  readonly changes: readonly { readonly uid: string; readonly resourceVersion: string }[];
  /** No object that the watch saw change after this resourceVersion is missing. */
  readonly after: string;
}

/** What a watch's `fold` has made of one namespace. */
export interface Folded<Total> {
  /** Undefined while the namespace has no such object. */
  readonly total: Total | undefined;
  /**
   * Whatever was stored before this time is in it. It is the latest creation or deletion that the watch has
   * seen in any namespace, in epoch milliseconds by the API server's clock, which gives whole seconds.
   */
  readonly completeUntil: number;
  /** The total has every change up to this version. */
  readonly resourceVersion: string;
  /** Only for a watch with `keepRecentMs`. */
  readonly recent?: RecentChanges;
}

/** What the forwarder has seen, for one own object. */
export interface Seen<Summary = unknown, Memory = unknown> {
  readonly object: Indexed<Summary>;
  /** What `remember` last returned. */
  readonly memory: Memory;
  /** How far the watch of the own kind has come. `cluster.versionsSince` can go on from there. */
  readonly resourceVersion: string;
  /** Epoch milliseconds. */
  readonly now: number;
  /**
   * Undefined while the watch cannot vouch for it, as before its first list. The namespace is the
   * object's own by default. A watch with `resources` needs the resource, as that function gave it.
   */
  folded<Total>(
    watch: Folding<Total>,
    where?: { readonly namespace?: string; readonly resource?: WatchedResource },
  ): Folded<Total> | undefined;
}

/**
 * A small figure that the forwarder works out from its watches and sends with a request, so that a
 * reconcile need not list. It can lag behind the cluster, and any reconcile may come without it.
 */
export interface Evidence<Value = unknown, Summary = unknown, Memory = unknown, T = KubeObject> {
  /** A figure that does not fit, as from other code during a deploy, is treated as absent. */
  readonly schema: z.ZodType<Value>;
  /** Folds each version of an own object. `earlier` is undefined when a version may have been missed. */
  remember?(object: T, earlier: Memory | undefined, now: number): Memory;
  /** The figure as JSON, for the whole object or for one of the parts that a watch named. */
  figure(seen: Seen<Summary, Memory>, part: string | undefined): Value | undefined;
  /**
   * Asked every two seconds after any change, also one that causes no request, until it says no or has been
   * asked four times. True requests the object, and a list requests those parts.
   */
  isOutOfDate?(seen: Seen<Summary, Memory>): boolean | readonly string[];
}

export function defineEvidence<Value, Summary = unknown, Memory = undefined, T = KubeObject>(
  evidence: Evidence<Value, Summary, Memory, T>,
): Evidence<Value, Summary, Memory, T> {
  return evidence;
}
