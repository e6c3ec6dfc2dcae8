import { type Clock, sleptThrough, systemClock } from "../../base/clock.ts";
import { messageOf } from "../../base/errors.ts";
import { fingerprint } from "../../base/fingerprint.ts";
import {
  type AdmissionEngine,
  type Connector,
  FirstCluster,
  listMembers,
  logFor,
  type Member,
  Reviewer,
  type Store,
} from "../../engine/index.ts";
import type { Cluster } from "../../kube/cluster.ts";
import { Rejection } from "../../webhook/body.ts";
import type { Endpoint, KeptBundle } from "../../webhook/endpoint.ts";
import { clusterPath, configurationTypes, type WebhookAddress } from "../../webhook/hooks.ts";
import type { Responder } from "../../webhook/listener.ts";
import { FIRST_UNKNOWN } from "../../webhook/paths.ts";
import { lateClock, storeOnceOpen } from "./not-yet-opened.ts";

/** How often a fleet's clusters are listed, and those in trouble get a new client. */
const REFRESH_MS = 15_000;
/** How long a review, or a new replica, waits to learn which cluster a fleet grew from. */
const FIRST_WAIT_MS = 2000;

export interface ReviewersParts extends Pick<AdmissionEngine, "settings" | "log" | "observer"> {
  readonly address: WebhookAddress;
  /** Absent for a fleet. The caller closes it. */
  readonly cluster?: Cluster;
  /** The engines' own clients will not do for a fleet, since they need the store. */
  readonly connect: Connector;
  /** Undefined while the engine is not running. */
  running(): { readonly store: Store; readonly clock: Clock } | undefined;
}

type Listed = Member<Cluster, Store | undefined>;

interface Served {
  readonly entry: string;
  readonly paths: readonly string[];
  readonly reviewer: Reviewer;
  readonly bundles: readonly KeptBundle[];
  readonly current: { member: Listed; client: Cluster };
}

/** Whichever client is current. */
function following(current: { readonly client: Cluster }): Cluster {
  return new Proxy(current.client, {
    get(_, key) {
      const value: unknown = Reflect.get(current.client, key);
      return typeof value === "function" ? value.bind(current.client) : value;
    },
  });
}

/** A reviewer for each cluster that has hooks, with its paths and its `caBundle`. */
export class Reviewers {
  readonly #parts: ReviewersParts;
  readonly #store: Store;
  readonly #clock: Clock;
  readonly #served = new Map<string, Served>();
  readonly #routes = new Map<string, Responder>();
  readonly #failures = new Map<string, string>();
  readonly #first: FirstCluster | undefined;
  #hasListedStore = false;
  #isStarted = false;
  #refreshing: Promise<void> = Promise.resolve();

  constructor(parts: ReviewersParts) {
    this.#parts = parts;
    this.#store = storeOnceOpen(() => parts.running()?.store);
    this.#clock = lateClock(() => parts.running()?.clock);
    this.#first =
      parts.settings.fleet && new FirstCluster({ ...parts, store: this.#store, clock: this.#clock });
  }

  async route(path: string): Promise<Responder | undefined> {
    const isBare = this.#parts.settings.admission?.hooks.some((hook) => hook.path === path);
    if (this.#first === undefined || !isBare) return this.#routes.get(path);
    const name = await this.#first.name(FIRST_WAIT_MS);
    if (name === undefined) throw new Rejection(503, FIRST_UNKNOWN);
    return name === null ? undefined : this.#routes.get(`/clusters/${name}${path}`);
  }

  /** Serves the config's clusters, and those that discovery has stored once the store is open. It never rejects. */
  refresh(endpoint: Pick<Endpoint, "keep">): Promise<void> {
    this.#refreshing = this.#refreshing.then(() => this.#attempt("", () => this.#refresh(endpoint)));
    return this.#refreshing;
  }

  async keepRefreshing(endpoint: Pick<Endpoint, "keep">, stop: AbortSignal): Promise<void> {
    if (this.#parts.settings.fleet === undefined) return;
    while (await sleptThrough(systemClock, REFRESH_MS, stop)) await this.refresh(endpoint);
  }

  /** Reads the pauses, and from then on keeps them current. */
  async start(maxWaitMs: number): Promise<void> {
    const reviewers = [...this.#served.values()].map(({ reviewer }) => reviewer);
    this.#isStarted = true;
    for (const reviewer of reviewers) reviewer.start();
    await Promise.all(reviewers.map((reviewer) => reviewer.sync(maxWaitMs)));
  }

  async close(): Promise<void> {
    await this.#refreshing;
    await Promise.all([...this.#served].map(([name, served]) => this.#remove(name, served)));
  }

  async #attempt(cluster: string, work: () => Promise<void>): Promise<void> {
    const error = await work().then(() => "", messageOf);
    if (error !== "" && error !== this.#failures.get(cluster))
      this.#parts.log.warn(
        { cluster: cluster || undefined, error },
        "admission cannot take up a cluster yet",
      );
    this.#failures.set(cluster, error);
  }

  async #refresh(endpoint: Pick<Endpoint, "keep">): Promise<void> {
    const { settings, running } = this.#parts;
    this.#hasListedStore ||= settings.fleet === undefined || running() !== undefined;
    const store = this.#hasListedStore ? this.#store : undefined;
    const members = (await listMembers({ ...this.#parts, store, clock: this.#clock })).filter(
      (member) => !member.removed && member.settings.admission !== undefined,
    );
    const entries = new Map(members.map(({ name, entry }) => [name, fingerprint(entry ?? null)]));
    for (const [name, served] of this.#served)
      if (entries.get(name) !== served.entry) await this.#remove(name, served);
    await Promise.all(
      members.map((member) => this.#attempt(member.name, () => this.#serve(member, endpoint))),
    );
    // Learnt now, it is known when the store is away.
    if (running() !== undefined) await this.#first?.name(FIRST_WAIT_MS);
  }

  async #serve(member: Listed, endpoint: Pick<Endpoint, "keep">): Promise<void> {
    const { name, entry, settings } = member;
    const { address, cluster: shared, connect, observer } = this.#parts;
    const served = this.#served.get(name);
    if (served !== undefined) {
      const { current, bundles } = served;
      current.member = member;
      if (shared !== undefined || bundles.every(({ problem }) => problem() === undefined)) return;
      // That reads its credentials again.
      const old = current.client;
      current.client = await connect(entry);
      return old.close();
    }

    const current = { member, client: shared ?? (await connect(entry)) };
    const cluster = shared ?? following(current);
    const log = entry === undefined ? this.#parts.log : logFor(this.#parts.log, name);
    const store = storeOnceOpen(() => this.#first?.storeOf(name) ?? current.member.store);
    const reviewer = new Reviewer({ settings, cluster, store, clock: this.#clock, log, observer });
    const paths = (settings.admission?.hooks ?? []).map(({ path }) => {
      this.#routes.set(clusterPath(settings) + path, (call) => reviewer.answer({ ...call, path }));
      return clusterPath(settings) + path;
    });
    const types = address.keepCaBundle ? configurationTypes(settings) : [];
    const bundles = types.map((type) => endpoint.keep({ cluster, type, name: address.name, log }));
    this.#served.set(name, { entry: fingerprint(entry ?? null), paths, reviewer, bundles, current });
    if (this.#isStarted) reviewer.start();
  }

  async #remove(name: string, { paths, bundles, reviewer, current }: Served): Promise<void> {
    this.#served.delete(name);
    for (const path of paths) this.#routes.delete(path);
    await Promise.all([...bundles.map((bundle) => bundle.stop()), reviewer.stop()]);
    if (current.client !== this.#parts.cluster) await current.client.close();
  }
}
