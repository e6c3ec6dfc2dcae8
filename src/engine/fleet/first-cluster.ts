import { atMost } from "../../base/clock.ts";
import { messageOf } from "../../base/errors.ts";
import { clusterUid, readPinnedUid } from "../records/identity.ts";
import type { ClusterEntry } from "../settings.ts";
import type { Store } from "../store.ts";
import { type FleetParts, listedMembers } from "./members.ts";
import { readPins, servingName } from "./pins.ts";
import { FIRST_HOME, storeAt } from "./store-view.ts";

const LOOK_AGAIN_MS = { settled: 30_000, inDoubt: 1000 };
const ASK_MS = 5000;

/** Null if the fleet has no such cluster. It rejects if that cannot be told. */
async function findFirst(parts: FleetParts): Promise<string | null> {
  const { settings, store, connect } = parts;
  const uid = await readPinnedUid(store);
  if (uid === undefined) return null;
  const [pins, members] = await Promise.all([readPins(store), listedMembers(parts)]);
  const entries = members.map(({ entry }) => entry);
  const pinned = servingName(pins, entries, uid);
  if (pinned !== undefined) return pinned;

  // Reviews come before the fleet's engine has pinned any name.
  const failures: unknown[] = [];
  async function ifFirst(entry: ClusterEntry): Promise<string> {
    try {
      const cluster = await connect(entry);
      const seen = await clusterUid(cluster, AbortSignal.timeout(ASK_MS)).finally(() => cluster.close());
      if (seen === uid) return entry.name;
    } catch (error) {
      failures.push(error);
    }
    throw new Error("It is another cluster.");
  }
  const unpinned = entries.filter(({ name }) => !pins.some((pin) => pin.name === name));
  const isLikely = ({ name }: ClusterEntry): boolean => name === settings.clusterName;
  for (const some of [unpinned.filter(isLikely), unpinned.filter((entry) => !isLikely(entry))]) {
    const name = await Promise.any(some.map(ifFirst)).catch(() => undefined);
    if (name !== undefined) return name;
  }
  if (failures.length > 0) throw failures[0];
  return null;
}

/**
 * For admission: the cluster that the installation served before it became a fleet, whose webhooks may still call
 * paths with no cluster in them. Only the uid in the store tells, never a name. What is known outlasts the store.
 */
export class FirstCluster {
  readonly #parts: FleetParts;
  #name: string | null | undefined;
  #looking: Promise<void> | undefined;
  #lookedAt = Number.NEGATIVE_INFINITY;
  #failure: string | undefined;

  constructor(parts: FleetParts) {
    this.#parts = parts;
  }

  /** Null if there is none, and undefined if that is still unknown after the wait. It never rejects. */
  async name(maxWaitMs: number): Promise<string | null | undefined> {
    const { clock } = this.#parts;
    const isKnown = this.#name !== undefined;
    if (Math.abs(clock.now() - this.#lookedAt) >= LOOK_AGAIN_MS[isKnown ? "settled" : "inDoubt"])
      this.#looking ??= this.#look();
    if (!isKnown && this.#looking) await atMost(clock, maxWaitMs, this.#looking);
    return this.#name;
  }

  /** Its records, if this is known to be the one. Until its name is pinned, its member would look elsewhere. */
  storeOf(name: string): Store | undefined {
    return name === this.#name ? storeAt(this.#parts.store, () => FIRST_HOME) : undefined;
  }

  async #look(): Promise<void> {
    const { clock, log } = this.#parts;
    try {
      this.#name = await findFirst(this.#parts);
      this.#failure = undefined;
    } catch (cause) {
      const error = messageOf(cause);
      if (this.#name === undefined && error !== this.#failure)
        log.warn({ error }, "admission cannot tell yet which cluster the fleet grew from");
      this.#failure = error;
    }
    this.#lookedAt = clock.now();
    this.#looking = undefined;
  }
}
