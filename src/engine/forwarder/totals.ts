import type { Folded } from "../../api/evidence.ts";
import type { Watch } from "../../api/watches.ts";
import type { Clock } from "../../base/clock.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { RecentByNamespace } from "./recent-changes.ts";

interface Linked {
  readonly link: unknown;
}

/** What one watch's `fold` has made of the objects in its index, by namespace. */
export class Totals {
  readonly #watch: Watch;
  readonly #byNamespace = new Map<string | undefined, { total: unknown; objects: number }>();
  /** Those whose total has missed a change, because a function of the watch threw. */
  readonly #spoiled = new Set<string | undefined>();
  readonly #recent: RecentByNamespace | undefined;
  #lastCreated = "";
  #lastDeletedAt = 0;

  constructor(watch: Watch, clock: Clock) {
    this.#watch = watch;
    this.#recent = watch.keepRecentMs ? new RecentByNamespace(clock, watch.keepRecentMs) : undefined;
  }

  /** Notes how far the server's clock had come. Users cannot set these two times. */
  sawTimesOf({ metadata }: KubeObject): void {
    const { creationTimestamp = "", deletionTimestamp, deletionGracePeriodSeconds = 0 } = metadata;
    if (creationTimestamp > this.#lastCreated) this.#lastCreated = creationTimestamp;
    if (deletionTimestamp === undefined) return;
    const deletedAt = Date.parse(deletionTimestamp) - deletionGracePeriodSeconds * 1000;
    if (deletedAt > this.#lastDeletedAt) this.#lastDeletedAt = deletedAt;
  }

  fold(object: KubeObject, before: Linked | undefined, after: Linked | undefined): void {
    const { namespace } = object.metadata;
    this.#recent?.add(object);
    const known = this.#byNamespace.get(namespace);
    const objects = (known?.objects ?? 0) + Number(after !== undefined) - Number(before !== undefined);
    if (objects === 0) return void this.#byNamespace.delete(namespace);
    const total = this.#watch.fold?.(known?.total, { before: before?.link, after: after?.link, object });
    this.#byNamespace.set(namespace, { total, objects });
  }

  endList(): void {
    this.#recent?.clear();
  }

  spoil({ metadata }: KubeObject): void {
    this.#spoiled.add(metadata.namespace);
  }

  of(namespace: string | undefined, now: number, resourceVersion: string): Folded<unknown> | undefined {
    if (this.#spoiled.has(namespace)) return undefined;
    const latest = Math.max(Date.parse(this.#lastCreated) || 0, this.#lastDeletedAt);
    // A server's clock that was once far ahead must not vouch for the future.
    const completeUntil = Math.min(latest, now);
    const recent = this.#recent && { recent: this.#recent.of(namespace) };
    return { total: this.#byNamespace.get(namespace)?.total, completeUntil, resourceVersion, ...recent };
  }
}
