import { atMost } from "../../../base/clock.ts";
import { messageOf } from "../../../base/errors.ts";
import { fingerprint } from "../../../base/fingerprint.ts";
import {
  type AdmissionEngine,
  type ClusterEntry,
  type Connector,
  FirstCluster,
  fleetStoreOf,
  lateStore,
  listMembers,
  logFor,
  type Member,
  Reviewer,
  type Store,
  settingsFor,
} from "../../../engine/index.ts";
import { FIRST_UNKNOWN } from "../../../webhook/paths.ts";
import { FunctionCluster } from "../host/cluster.ts";
import { plainAnswer, type Route } from "../host/url-reviews.ts";

/** How long an instance goes by what it last read of the discovered clusters. */
const LIST_MS = 30_000;
const PATH = /^\/clusters\/([a-z0-9-]{1,63})(\/.*)$/;

type Parts = Omit<AdmissionEngine, "cluster"> & { readonly connect: Connector };

interface Served {
  readonly entry: string;
  readonly reviewer: Reviewer;
  readonly cluster: FunctionCluster;
}

/**
 * A reviewer for each cluster of a fleet, made at its first review. The workers' `Fleet` will not do, since it
 * needs the table for everything, and a cluster that the config describes must be answered without it.
 */
export class FleetReviewers {
  readonly #parts: Parts;
  readonly #served = new Map<string, Served>();
  readonly #first: FirstCluster;
  #members: ReadonlyMap<string, Member> | undefined;
  #listing: Promise<void> | undefined;
  #listedAt = Number.NEGATIVE_INFINITY;

  constructor(parts: Parts) {
    this.#parts = parts;
    this.#first = new FirstCluster(parts);
  }

  readonly route: Route = async (whole, leftMs) => {
    const { clock, settings } = this.#parts;
    let [, name = "", path = ""] = PATH.exec(whole) ?? [];
    if (settings.admission?.hooks.some((hook) => hook.path === whole)) {
      const first = await this.#first.name(leftMs / 2);
      if (first === undefined) return plainAnswer(503, FIRST_UNKNOWN);
      [name, path] = [first ?? "", whole];
    }
    let entry = settings.fleet?.clusters.find((one) => one.name === name && (one.eks ?? one.context));
    if (entry === undefined && name !== "" && settings.fleet?.discovers) {
      const listing = this.#refresh();
      // An old list is good enough for a cluster that is in it.
      if (!this.#members?.has(name)) await atMost(clock, leftMs / 2, listing);
      if (this.#members === undefined) return plainAnswer(503, "The discovered clusters cannot be read.");
      entry = this.#members.get(name)?.entry;
    }
    if (entry === undefined) return plainAnswer(404, "No hook has this path.");
    const { reviewer, cluster } = await this.#serve(entry);
    cluster.refresh();
    return { reviewer, path };
  };

  /** Never rejects. */
  async #refresh(): Promise<void> {
    const { clock, log } = this.#parts;
    if (this.#members !== undefined && Math.abs(clock.now() - this.#listedAt) < LIST_MS) return this.#listing;
    this.#listedAt = clock.now();
    this.#listing ??= listMembers(this.#parts)
      .then(
        (members) => {
          this.#members = new Map(members.filter(({ removed }) => !removed).map((one) => [one.name, one]));
        },
        (error: unknown) => log.warn({ error: messageOf(error) }, "admission cannot list the clusters"),
      )
      .finally(() => {
        this.#listing = undefined;
      });
    return this.#listing;
  }

  /** Only the table knows where a cluster's records are. */
  #storeOf(name: string): Store {
    const own = async (): Promise<Store | undefined> => {
      const first = this.#first.storeOf(name);
      if (first !== undefined) return first;
      if (this.#members === undefined) await this.#refresh();
      return this.#members?.get(name)?.store;
    };
    const fleet = fleetStoreOf(this.#parts.store);
    return lateStore(own, () => fleet, `The records of ${name} were not found.`);
  }

  async #serve(entry: ClusterEntry): Promise<Served> {
    const old = this.#served.get(entry.name);
    if (old?.entry === fingerprint(entry)) return old;
    const { settings, clock, observer, connect } = this.#parts;
    const log = logFor(this.#parts.log, entry.name);
    const cluster = new FunctionCluster(() => connect(entry), clock, log);
    const store = this.#storeOf(entry.name);
    const reviewer = new Reviewer({
      settings: settingsFor(settings, entry),
      cluster,
      store,
      clock,
      log,
      observer,
    });
    const served = { entry: fingerprint(entry), reviewer, cluster };
    this.#served.set(entry.name, served);
    await old?.cluster.close().catch(() => {});
    return served;
  }
}
