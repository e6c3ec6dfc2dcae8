import type { RecentChanges } from "../../api/evidence.ts";
import { isNewer } from "../../base/versions.ts";
import type { KubeObject } from "../../kube/objects.ts";

const MOST_NAMESPACES = 500;

interface Kept {
  /** By uid, the version of its last change. The longest unchanged comes first. */
  readonly versions: Map<string, string>;
  after: string;
}

function newest(a: string, b: string): string {
  return isNewer(a, b) ? a : b;
}

/** The objects that one watch last saw change in each namespace, even if they have gone since. */
export class RecentByNamespace {
  readonly #most: number;
  readonly #byNamespace = new Map<string | undefined, Kept>();
  /** The newest change in the namespaces that were forgotten. */
  #forgotten = "0";

  constructor(most: number) {
    this.#most = most;
  }

  add({ metadata: { namespace, uid, resourceVersion } }: KubeObject): void {
    const kept = this.#byNamespace.get(namespace) ?? { versions: new Map(), after: this.#forgotten };
    this.#byNamespace.delete(namespace);
    this.#byNamespace.set(namespace, kept);
    kept.versions.delete(uid);
    kept.versions.set(uid, resourceVersion);
    for (const [oldest, version] of kept.versions) {
      if (kept.versions.size <= this.#most) break;
      kept.versions.delete(oldest);
      kept.after = newest(kept.after, version);
    }
    for (const [oldest, { versions, after }] of this.#byNamespace) {
      if (this.#byNamespace.size <= MOST_NAMESPACES) break;
      this.#byNamespace.delete(oldest);
      this.#forgotten = [after, ...versions.values()].reduce(newest, this.#forgotten);
    }
  }

  of(namespace: string | undefined): RecentChanges {
    const { versions = new Map(), after = this.#forgotten } = this.#byNamespace.get(namespace) ?? {};
    return { versions, after };
  }
}
