import type { RecentChanges } from "../../api/evidence.ts";
import type { Clock } from "../../base/clock.ts";
import { isNewer } from "../../base/versions.ts";
import type { KubeObject } from "../../kube/objects.ts";

const MOST_NAMESPACES = 1000;
/** For each namespace. A figure has room for little more. */
const MOST_CHANGES = 400;

interface Kept {
  /** The oldest first. */
  readonly changes: { readonly uid: string; readonly resourceVersion: string; readonly at: number }[];
  after: string;
}

function newest(a: string, b: string): string {
  return isNewer(a, b) ? a : b;
}

/** The objects that one watch has just seen change in each namespace, even if they have gone since. */
export class RecentByNamespace {
  readonly #clock: Clock;
  readonly #keepMs: number;
  /** The longest unchanged comes first. */
  readonly #byNamespace = new Map<string | undefined, Kept>();
  /** The newest change in the namespaces that were forgotten. */
  #forgotten = "0";

  constructor(clock: Clock, keepMs: number) {
    this.#clock = clock;
    this.#keepMs = keepMs;
  }

  add({ metadata: { namespace, uid, resourceVersion } }: KubeObject): void {
    const kept = this.#byNamespace.get(namespace) ?? { changes: [], after: this.#forgotten };
    this.#byNamespace.delete(namespace);
    this.#byNamespace.set(namespace, kept);
    kept.changes.push({ uid, resourceVersion, at: this.#clock.monotonic() });
    this.#trim(kept, MOST_CHANGES);
    for (const [name, oldest] of this.#byNamespace) {
      if (this.#byNamespace.size <= MOST_NAMESPACES) break;
      this.#byNamespace.delete(name);
      this.#forgotten = newest(this.#forgotten, this.#trim(oldest, 0).after);
    }
  }

  /** After a list, whose objects are not news. */
  clear(): void {
    for (const kept of this.#byNamespace.values()) this.#trim(kept, 0);
  }

  of(namespace: string | undefined): RecentChanges {
    const kept = this.#byNamespace.get(namespace);
    return kept ? this.#trim(kept, MOST_CHANGES) : { changes: [], after: this.#forgotten };
  }

  #trim(kept: Kept, most: number): Kept {
    const { changes } = kept;
    const from = this.#clock.monotonic() - this.#keepMs;
    for (let [oldest] = changes; oldest && (changes.length > most || oldest.at < from); [oldest] = changes) {
      kept.after = newest(kept.after, oldest.resourceVersion);
      changes.shift();
    }
    return kept;
  }
}
