import type { Kind } from "../../api/kind.ts";
import { type Clock, sleep } from "../../base/clock.ts";
import { listPages } from "../../kube/cluster.ts";
import { apiVersionOf, type KubeObject } from "../../kube/objects.ts";
import type { ClusterCalls } from "../calls.ts";
import { DeadlineError } from "../errors.ts";
import { catchUp } from "./catch-up.ts";

/** Long enough to serve a backlog, short enough that an idle worker holds nothing. */
const KEEP_MS = 10 * 60_000;
const MAX_PER_COLLECTION = 8;
/** Fewer objects are listed again, which is quicker than waiting for a bookmark. */
const FEWEST_TO_CATCH_UP = 100;
/** Where many objects must be listed again, this lets all the reconciles of a round ask first. */
const GATHER_MS = 1000;
/** An older list might be from before etcd was restored, which its version need not show. */
const CATCH_UP_WITHIN_MS = 30_000;

export interface Wanted {
  readonly kind: Kind;
  readonly namespace: string | undefined;
  keep(object: KubeObject): unknown;
}

/** The reconcile that asks. Whichever starts a read makes it with its own calls. */
export interface Asker {
  readonly calls: Pick<ClusterCalls, "list" | "watch">;
  readonly mayWatch: boolean;
  readonly requestedAt: number;
}

interface Contents {
  readonly version: string;
  /** By namespace and name. An object of which nothing is kept has undefined. */
  readonly kept: ReadonlyMap<string, unknown>;
}

interface Listing {
  readonly keep: Wanted["keep"];
  /** On the monotonic clock. The contents have every change up to then. */
  readonly startedAt: number;
  readonly contents: Promise<Contents>;
}

function keyOf({ metadata }: KubeObject): string {
  return `${metadata.namespace ?? ""}/${metadata.name}`;
}

function idOf({ kind, namespace }: Wanted): string {
  return `${apiVersionOf(kind)} ${kind.plural} ${namespace ?? ""}`;
}

function isLarge({ kept }: Contents): boolean {
  return kept.size >= FEWEST_TO_CATCH_UP;
}

async function keptBy({ contents }: Listing): Promise<unknown[]> {
  return [...(await contents).kept.values()].filter((kept) => kept !== undefined);
}

async function listAll({ kind, namespace, keep }: Wanted, { calls }: Asker): Promise<Contents> {
  const kept = new Map<string, unknown>();
  let version: string | undefined;
  for await (const { items, resourceVersion } of listPages(calls, kind, { namespace })) {
    version ??= resourceVersion;
    for (const item of items) kept.set(keyOf(item), keep(kind.check(item)));
  }
  return { version: version ?? "", kept };
}

/** Brings contents up to date by their changes alone. Undefined if the server cannot show that it sent them all. */
async function updated(
  { kind, namespace, keep }: Wanted,
  { calls }: Asker,
  old: Contents,
): Promise<Contents | undefined> {
  const kept = new Map(old.kept);
  const version = await catchUp(calls, { type: kind, namespace }, old.version, ({ type, object }) => {
    if (type === "DELETED") kept.delete(keyOf(object));
    else kept.set(keyOf(object), keep(kind.check(object)));
  });
  return version === undefined ? undefined : { version, kept };
}

/** The lists that reconciles share, through `cluster.sharedList`. Losing one only costs another. */
export class SharedLists {
  readonly #clock: Clock;
  /** For each collection, the latest of each `keep` function. */
  readonly #listings = new Map<string, Listing[]>();
  /** A server that has just failed to show that a watch had caught up is not waited for again. */
  #noProofAt = Number.NEGATIVE_INFINITY;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** From a list that is younger than `maxAge` or the request. `isEarlier` says that it began before this call. */
  async recent(
    wanted: Wanted,
    asker: Asker,
    maxAge: number,
  ): Promise<{ kept: unknown[]; isEarlier: boolean }> {
    const latest = this.#latest(wanted);
    const sinceRequest = Math.floor(this.#clock.now() - asker.requestedAt);
    const isEarlier = latest !== undefined && this.#ageOf(latest) < Math.max(maxAge, sinceRequest);
    try {
      return { kept: await keptBy(isEarlier ? latest : this.#start(wanted, asker)), isEarlier };
    } catch (error) {
      // That was the deadline of whoever began the list, which is forgotten by now.
      if (isEarlier && error instanceof DeadlineError) return this.recent(wanted, asker, maxAge);
      throw error;
    }
  }

  /** With every change made before this call. All who ask while one read is under way share the next. */
  async current(wanted: Wanted, asker: Asker): Promise<unknown[]> {
    const earlier = this.#latest(wanted);
    const contents = await earlier?.contents.catch(() => undefined);
    if (contents !== undefined && isLarge(contents) && !this.#mayCatchUp(asker))
      await sleep(this.#clock, GATHER_MS);
    const latest = this.#latest(wanted);
    if (latest !== undefined && latest !== earlier) return keptBy(latest);
    const isRecent = earlier !== undefined && this.#ageOf(earlier) < CATCH_UP_WITHIN_MS;
    return keptBy(this.#start(wanted, asker, isRecent ? contents : undefined));
  }

  #mayCatchUp({ mayWatch }: Asker): boolean {
    return mayWatch && this.#clock.monotonic() - this.#noProofAt >= KEEP_MS;
  }

  async #read(wanted: Wanted, asker: Asker, recent: Contents | undefined): Promise<Contents> {
    if (recent !== undefined && isLarge(recent) && this.#mayCatchUp(asker)) {
      const contents = await updated(wanted, asker, recent);
      if (contents !== undefined) return contents;
      this.#noProofAt = this.#clock.monotonic();
    }
    return listAll(wanted, asker);
  }

  #ageOf({ startedAt }: Listing): number {
    return this.#clock.monotonic() - startedAt;
  }

  #latest(wanted: Wanted): Listing | undefined {
    return this.#listings.get(idOf(wanted))?.find(({ keep }) => keep === wanted.keep);
  }

  #start(wanted: Wanted, asker: Asker, recent?: Contents): Listing {
    const { keep } = wanted;
    const id = idOf(wanted);
    for (const other of this.#listings.keys()) this.#forget(other, (old) => this.#ageOf(old) >= KEEP_MS);
    this.#forget(id, (old) => old.keep === keep);
    const listing = { keep, startedAt: this.#clock.monotonic(), contents: this.#read(wanted, asker, recent) };
    // A function that is made anew for each reconcile shares nothing, and must not fill memory.
    this.#listings.set(id, [...(this.#listings.get(id) ?? []).slice(1 - MAX_PER_COLLECTION), listing]);
    listing.contents.catch(() => this.#forget(id, (old) => old === listing));
    return listing;
  }

  #forget(id: string, isUnwanted: (listing: Listing) => boolean): void {
    const rest = this.#listings.get(id)?.filter((listing) => !isUnwanted(listing)) ?? [];
    if (rest.length === 0) this.#listings.delete(id);
    else this.#listings.set(id, rest);
  }
}
