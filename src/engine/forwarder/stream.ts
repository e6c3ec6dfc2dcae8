import { backoff, sleep } from "../../base/clock.ts";
import { messageOf, ShardloopError } from "../../base/errors.ts";
import { isNewer } from "../../base/versions.ts";
import { listPages, type WatchEvent } from "../../kube/cluster.ts";
import { KindNotServedError } from "../../kube/errors.ts";
import { type GroupResource, type KubeObject, type ResourceType, resourceName } from "../../kube/objects.ts";
import type { Engine } from "../engine.ts";
import { classifyError } from "../errors.ts";
import type { WatchHealth } from "../observer.ts";
import type { SharedPages } from "./shared-pages.ts";
import type { SharedWatches } from "./shared-watches.ts";
import type { StoreScans } from "./store-scans.ts";
import { StreamHealth } from "./stream-health.ts";
import {
  activated,
  advanced,
  caughtUp,
  expired,
  invalidated,
  isAheadOf,
  listed,
  UNLISTED,
  type WatchState,
  watchFrom,
} from "./watch-state.ts";

const RECONNECT_BACKOFF = { firstMs: 200, maxMs: 15_000 };
const MISSING_BACKOFF = { firstMs: 500, maxMs: 5000 };
// A watch that the server ends sooner than this is not reopened at once.
const SHORTEST_HEALTHY_WATCH_MS = 500;

/** What a stream feeds: an index, and the rules that turn its changes into requests. */
export interface Indexer {
  /** Makes the index hold exactly these objects. It requests nothing. */
  replace(pages: AsyncIterable<KubeObject[]> | KubeObject[][]): Promise<void>;
  /** A change that is newer than the index. With `deliver` false it only updates the index. */
  changed(event: WatchEvent, deliver: boolean): void;
  /** A change that the index already reflects, so that nothing is known of the state before it. */
  replayed(event: WatchEvent): void;
  /** Changes may have been missed: requests every object that they could concern. */
  requestAll(): void;
  /** Likewise, for objects that are no longer there. */
  requestVanished?(): Promise<void>;
}

export interface StreamSource {
  readonly handler: string;
  readonly declaredIn: string;
  readonly resource: GroupResource | ResourceType;
  readonly namespace: string | undefined;
  readonly labelSelector: string | undefined;
  readonly metadataOnly: boolean;
  /** Named by an object rather than by the handler, so a refusal is no fault of the installation. */
  readonly optional: boolean;
}

/** What the streams of one forwarder read through, so that no object is sent once for each. */
export interface Connections {
  readonly pages: SharedPages;
  readonly watches: SharedWatches;
  readonly scans: StoreScans;
}

/**
 * Lists one resource and then watches it for good. It keeps its index current from the start, and
 * causes requests once it is activated.
 */
export class Stream {
  /** Resolves when the first list has succeeded or failed. */
  readonly tried: Promise<void>;
  readonly #engine: Engine;
  readonly #connections: Connections;
  readonly #source: StreamSource;
  readonly #indexer: Indexer;
  readonly #stopping = new AbortController();
  readonly #health: StreamHealth;
  #markTried = (): void => {};
  #connection: AbortController | undefined;
  #state: WatchState = UNLISTED;
  /** The state for which every object has been requested. */
  #requestedAllIn: WatchState | undefined;
  #failures = 0;
  /** A version that the server must be seen to have reached before the next watch. */
  #unconfirmed: string | undefined;
  #sawRestore = false;
  #hasListed = false;

  constructor(engine: Engine, connections: Connections, source: StreamSource, indexer: Indexer) {
    this.#engine = engine;
    this.#connections = connections;
    this.#source = source;
    this.#indexer = indexer;
    const { handler, resource, namespace } = source;
    this.#health = new StreamHealth(engine, { handler, resource: resourceName(resource), namespace });
    this.tried = new Promise((resolve) => {
      this.#markTried = resolve;
    });
    void this.#run();
  }

  get position(): string | undefined {
    const state = this.#state;
    if (state.name !== "forwarding") return undefined;
    // A cursor that is ahead of the index is saved as it was, so that the next forwarder checks it too.
    const cursor = this.#unconfirmed;
    return cursor !== undefined && isNewer(cursor, state.indexedAt) ? cursor : state.position;
  }

  /** The version that the index reflects. Undefined while it may be of a cluster that has since been restored. */
  get indexedAt(): string | undefined {
    return this.#state.name === "unlisted" || this.#unconfirmed !== undefined
      ? undefined
      : this.#state.indexedAt;
  }

  /** Starts causing requests, for every change since the cursor. */
  activate(cursor: string | undefined): void {
    const state = this.#state;
    // Either the last holder was a little further on, or etcd has been restored since.
    if (state.name === "standing-by" && cursor !== undefined && isNewer(cursor, state.indexedAt))
      this.#unconfirmed = cursor;
    this.#state = activated(state, this.#sawRestore ? undefined : cursor);
    this.#connection?.abort();
    if (this.#state.name === "starting-afresh") this.#requestAll();
  }

  stop(): void {
    this.#stopping.abort();
    this.#connection?.abort();
    this.#markTried();
  }

  health(): WatchHealth {
    const { declaredIn, labelSelector } = this.#source;
    return { ...this.#health.report(), declaredIn, labelSelector };
  }

  async #run(): Promise<void> {
    const { signal } = this.#stopping;
    let type: ResourceType | undefined;
    while (!signal.aborted) {
      try {
        if (type !== undefined && this.#unconfirmed !== undefined) await this.#checkForRestore(type);
        if (type === undefined || this.#state.name === "unlisted") {
          type = await this.#resolve();
          await this.#list(type);
        }
        this.#markTried();
        if (this.#state.name === "starting-afresh") await this.#startAfresh();
        await this.#watch(type);
      } catch (error) {
        if (signal.aborted) return;
        const delayMs = await this.#recover(error);
        this.#markTried();
        await sleep(this.#engine.clock, delayMs, signal);
      }
    }
  }

  async #resolve(): Promise<ResourceType> {
    const { resource } = this.#source;
    if ("version" in resource) return resource;
    const served = await this.#engine.cluster.discover(resource, { signal: this.#stopping.signal });
    if (!served?.verbs.includes("watch")) throw new KindNotServedError(resource);
    return served;
  }

  /** After etcd is restored, the server accepts a watch from a version that it has yet to reach, and stays silent. */
  async #checkForRestore(type: ResourceType): Promise<void> {
    const version = this.#unconfirmed;
    if (version !== undefined && this.#state.name !== "unlisted") {
      const query = { namespace: this.#source.namespace, limit: 1, metadataOnly: true };
      const { signal } = this.#stopping;
      const { resourceVersion } = await this.#engine.cluster.list(type, { ...query, signal });
      if (isAheadOf(version, resourceVersion)) {
        this.#engine.log.warn(
          { ...this.#health.name, watchedTo: version, serverAt: resourceVersion },
          "the cluster has gone back to an earlier version, as when etcd is restored; starting afresh",
        );
        this.#sawRestore = true;
        this.#state = invalidated(this.#state);
      }
    }
    if (this.#unconfirmed === version) this.#unconfirmed = undefined;
  }

  #doubtVersion(): void {
    if (this.#state.name !== "unlisted") this.#unconfirmed ??= this.#state.indexedAt;
  }

  async #list(type: ResourceType): Promise<void> {
    const { namespace, labelSelector, metadataOnly } = this.#source;
    const { signal } = this.#stopping;
    const pages = listPages(this.#connections.pages, type, {
      namespace,
      labelSelector,
      metadataOnly,
      signal,
    });
    let listedAt: string | undefined;
    await this.#indexer.replace(
      (async function* (): AsyncGenerator<KubeObject[]> {
        for await (const { items, resourceVersion } of pages) {
          signal.throwIfAborted();
          listedAt ??= resourceVersion;
          yield items;
        }
      })(),
    );
    if (listedAt !== undefined) this.#state = listed(this.#state, listedAt);
    if (this.#hasListed) this.#health.count("relist");
    this.#hasListed = true;
    this.#health.heard();
  }

  #requestAll(): void {
    if (this.#requestedAllIn !== this.#state) this.#indexer.requestAll();
    this.#requestedAllIn = this.#state;
  }

  async #startAfresh(): Promise<void> {
    this.#requestAll();
    const { signal } = this.#stopping;
    await this.#connections.scans.run(() => (signal.aborted ? undefined : this.#indexer.requestVanished?.()));
    // A scan that was left out must not count as made.
    if (signal.aborted) return;
    this.#state = caughtUp(this.#state);
  }

  /** One connection. It returns early when the stream is activated or stopped. */
  async #watch(type: ResourceType): Promise<void> {
    const { clock, settings } = this.#engine;
    const { namespace, labelSelector, metadataOnly } = this.#source;
    const resourceVersion = watchFrom(this.#state);
    if (resourceVersion === undefined || this.#unconfirmed !== undefined || this.#stopping.signal.aborted)
      return;
    this.#connection = new AbortController();
    const { signal } = this.#connection;
    const openedAt = clock.monotonic();
    const timeoutSeconds = Math.ceil((settings.watchTimeoutMs / 1000) * (1 - clock.random() / 4));
    await this.#connections.watches.follow(type, {
      namespace,
      labelSelector,
      metadataOnly,
      resourceVersion,
      timeoutSeconds,
      signal,
      onOpen: () => this.#opened(),
      onEvent: (event) => this.#handle(event),
    });
    if (signal.aborted) return;
    if (clock.monotonic() - openedAt < SHORTEST_HEALTHY_WATCH_MS)
      throw new Error("The API server closed the watch at once.");
    if (watchFrom(this.#state) === resourceVersion) this.#doubtVersion();
    this.#heard();
  }

  #handle(event: WatchEvent): void {
    const version = event.object.metadata.resourceVersion;
    const state = this.#state;
    if (state.name === "unlisted") return;
    const active = state.name !== "standing-by";
    // First, so that evidence made of this change has its version.
    this.#state = advanced(state, version);
    if (event.type !== "BOOKMARK") {
      if (isNewer(version, state.indexedAt)) this.#indexer.changed(event, active);
      else if (active) this.#indexer.replayed(event);
    }
    this.#heard();
  }

  #opened(): void {
    if (this.#health.error !== undefined) this.#engine.log.info(this.#health.name, "watching");
    this.#health.watching();
  }

  #heard(): void {
    this.#failures = 0;
    this.#health.heard();
    this.#health.watching();
  }

  /** Prepares the next try, and returns how long to wait before it. */
  async #recover(error: unknown): Promise<number> {
    const { clock, log } = this.#engine;
    const { is, status, retryAfterMs = 0 } = classifyError(error);
    const errorStatus = is === "version-not-served" ? 404 : status;
    const refused = this.#source.optional && is === "forbidden";
    const missing = is === "kind-not-served" || refused;
    const message = messageOf(error);
    this.#failures++;
    if (is === "expired") {
      log.info(this.#health.name, "the watch's place in history has expired; starting afresh");
      this.#state = expired(this.#state);
    } else if (message !== this.#health.error) {
      log.warn(
        { ...this.#health.name, error: message },
        missing ? "cannot watch this kind yet" : "a watch failed; trying again",
      );
    }
    // The objects are still there, so the index stays until a list in a served version replaces it.
    if (is === "version-not-served") this.#state = invalidated(this.#state);
    if (missing) {
      await this.#indexer.replace([]);
      if (this.#state.name === "forwarding") this.#indexer.requestAll();
      this.#state = invalidated(this.#state);
    }
    if (error instanceof ShardloopError && error.code === "KUBE_WATCH_SILENT") this.#health.count("stall");
    if (!missing && is !== "expired") this.#health.count("failure");
    // A restore takes the API server down, so it always begins with a failure.
    if (is !== "expired") this.#doubtVersion();
    this.#health.failed(missing ? "missing" : "retrying", message, errorStatus);
    return (
      retryAfterMs + backoff(clock, this.#failures, missing && !refused ? MISSING_BACKOFF : RECONNECT_BACKOFF)
    );
  }
}
