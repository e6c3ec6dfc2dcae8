import type { Clock } from "../../base/clock.ts";
import type { Cluster, ServedResource } from "../../kube/cluster.ts";
import { type GroupResource, resourceName } from "../../kube/objects.ts";
import type { ServerVersion } from "../../kube/version.ts";
import { OwnerIndex } from "./owner-index.ts";
import { SharedGets } from "./shared-gets.ts";
import { SharedLists } from "./shared-lists.ts";

const DISCOVERY_KEEP_MS = 30_000;
const VERSION_KEEP_MS = 60_000;

/** The look-ups that one worker's reconciles, or one plan's, can share without acting on stale objects. */
export class SharedReads {
  readonly owners: OwnerIndex;
  readonly lists: SharedLists;
  readonly gets: SharedGets;
  readonly #cluster: Cluster;
  readonly #clock: Clock;
  readonly #served = new Map<string, { at: number; resource: Promise<ServedResource | undefined> }>();
  #version: { at: number; read: Promise<ServerVersion> } | undefined;

  constructor({ cluster, clock }: { cluster: Cluster; clock: Clock }) {
    this.#cluster = cluster;
    this.#clock = clock;
    this.owners = new OwnerIndex(cluster, clock);
    this.lists = new SharedLists(clock);
    this.gets = new SharedGets(clock);
  }

  /** Only a find is kept, so that a CRD counts from the moment it is installed. */
  discover(resource: GroupResource): Promise<ServedResource | undefined> {
    const name = resourceName(resource);
    const known = this.#served.get(name);
    if (known !== undefined && this.#clock.monotonic() - known.at < DISCOVERY_KEEP_MS) return known.resource;
    const found = this.#cluster.discover(resource);
    this.#served.set(name, { at: this.#clock.monotonic(), resource: found });
    const forget = (): unknown => this.#served.delete(name);
    found.then((served) => served ?? forget(), forget);
    return found;
  }

  serverVersion(): Promise<ServerVersion> {
    const now = this.#clock.monotonic();
    if (this.#version === undefined || now - this.#version.at >= VERSION_KEEP_MS) {
      this.#version = { at: now, read: this.#cluster.serverVersion() };
      this.#version.read.catch(() => {
        this.#version = undefined;
      });
    }
    return this.#version.read;
  }

  /** For when the server has contradicted what discovery said. */
  forget(resource: GroupResource): void {
    this.#served.delete(resourceName(resource));
  }
}
