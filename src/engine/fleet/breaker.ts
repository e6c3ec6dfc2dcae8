import { unlessAborted } from "../../base/abort.ts";
import { formatDuration } from "../../base/duration.ts";
import { messageOf, ShardloopError } from "../../base/errors.ts";
import type { Cluster } from "../../kube/cluster.ts";
import type { Engine } from "../engine.ts";
import { HANDLER_REFUSES, refusalToStart } from "../preflight.ts";
import { clusterUid } from "../records/identity.ts";
import { readRecord, type Storage, updateRecord } from "../records/record.ts";
import { type Connection, guardedCluster } from "./guarded-cluster.ts";
import { afterCheck, type ClusterHealth, HEALTH_CACHE_MS, healthKey } from "./health.ts";

const LONGEST_CHECK_MS = 5000;
const SHORTEST_CHECK_MS = 1000;
/** Once it is down, nothing waits for the check, so a slow credential plugin can have longer. */
const PATIENCE_WHILE_DOWN = 3;
/** However many calls fail, they cause a check at most this often. */
const SUSPECT_EVERY_MS = 1000;
/** The codes of a cluster that answers, and is not served. */
export const REFUSALS: readonly string[] = ["WRONG_CLUSTER", "CLUSTER_LISTED_TWICE", HANDLER_REFUSES];

export interface BreakerParts extends Storage, Pick<Engine, "settings" | "log" | "observer"> {
  connect(): Promise<Cluster>;
  /** Pins the cluster's identity, or refuses it. */
  identify(uid: string, server: string): Promise<void>;
}

interface Open extends Connection {
  readonly uid: string;
  lose(reason: unknown): void;
}

/**
 * Knows whether one cluster can be used. A call that fails or is slow only leads to a check, which reads
 * kube-system. What that finds goes in the fleet's store, since functions share no memory.
 */
export class Breaker {
  /** For the engine. It connects on first use, and again after each outage, which rereads the credentials. */
  readonly cluster: Cluster;
  readonly #parts: BreakerParts;
  readonly #checkMs: number;
  readonly #closing = new AbortController();
  #open: Open | undefined;
  #server: string | undefined;
  #checking: Promise<ClusterHealth> | undefined;
  #checkedAt = Number.NEGATIVE_INFINITY;
  #health: ClusterHealth | undefined;
  #readAt = Number.NEGATIVE_INFINITY;
  #reading: Promise<void> | undefined;

  /** `store` is the fleet's. */
  constructor(parts: BreakerParts) {
    const { settings, clock } = parts;
    this.#parts = parts;
    this.#checkMs = Math.min(Math.max(settings.reconcileTimeoutMs / 6, SHORTEST_CHECK_MS), LONGEST_CHECK_MS);
    const guard = {
      connection: () => this.#open ?? this.#reconnect(),
      suspect: () => this.#suspect(),
      server: () => this.#server ?? `the cluster ${settings.clusterName}`,
      close: () => this.close(),
    };
    this.cluster = guardedCluster(guard, clock, this.#checkMs / 2);
  }

  /** As last read or written by this process. */
  get health(): ClusterHealth | undefined {
    return this.#health;
  }

  /** Aborts when this process next finds the cluster down. Undefined if it has no connection. */
  get lost(): AbortSignal | undefined {
    return this.#open?.lost;
  }

  /** Whether to begin work. It never calls a cluster that the store says is down, and rejects only if the store fails. */
  async isUp(): Promise<boolean> {
    await this.#readIfStale();
    if (this.#health?.state === "down") return false;
    return this.#open !== undefined || (await this.check()).state !== "down";
  }

  /** Asks the cluster, whatever the store says, and records the answer. It rejects only if the store fails. */
  check(): Promise<ClusterHealth> {
    this.#checking ??= this.#check().finally(() => {
      this.#checking = undefined;
      this.#checkedAt = this.#parts.clock.monotonic();
    });
    return this.#checking;
  }

  /** A function must wait for this before it returns, or the check would run out of time while it is frozen. */
  async settled(): Promise<void> {
    await this.#checking?.catch(() => {});
  }

  /** Changes the record atomically. Returning undefined leaves it alone. */
  async update(
    change: (health: ClusterHealth | undefined) => ClusterHealth | undefined,
  ): Promise<ClusterHealth | undefined> {
    const { settings, clock } = this.#parts;
    const readAt = clock.monotonic();
    const { stored } = await updateRecord(this.#parts, healthKey(settings.clusterName), (current) => ({
      write: change(current),
      result: undefined,
    }));
    this.#learn(stored?.value, readAt);
    return stored?.value;
  }

  async close(): Promise<void> {
    const closed = new ShardloopError(
      "CLUSTER_STOPPED",
      `${this.#parts.settings.clusterName} is no longer served here.`,
    );
    this.#closing.abort(closed);
    await this.#disconnect(closed);
  }

  #learn(health: ClusterHealth | undefined, readAt: number): void {
    if (readAt < this.#readAt || this.#closing.signal.aborted) return;
    const { log, observer } = this.#parts;
    const [was, is] = [this.#health, health].map((one) => one?.state === "down");
    if (is && (!was || health?.code !== this.#health?.code))
      log.warn(
        { error: health?.error },
        `the cluster is ${REFUSALS.includes(health?.code ?? "") ? "refused" : "down"}; its work is recorded as owed`,
      );
    if (was && !is) log.info({}, "the cluster is back");
    this.#health = health;
    this.#readAt = readAt;
    observer.clusterChecked?.(health);
  }

  #readIfStale(): Promise<void> | undefined {
    const { store, settings, clock } = this.#parts;
    const readAt = clock.monotonic();
    if (readAt - this.#readAt < HEALTH_CACHE_MS) return undefined;
    this.#reading ??= readRecord(store, healthKey(settings.clusterName))
      .then((health) => this.#learn(health, readAt))
      .finally(() => {
        this.#reading = undefined;
      });
    return this.#reading;
  }

  #suspect(): void {
    const { clock, log } = this.#parts;
    if (clock.monotonic() - this.#checkedAt < SUSPECT_EVERY_MS) return;
    this.check().catch((error: unknown) =>
      log.debug({ error: messageOf(error) }, "could not record a check"),
    );
  }

  #downError(reason: string | undefined): ShardloopError {
    const name = this.#parts.settings.clusterName;
    return new ShardloopError(
      "CLUSTER_DOWN",
      `The cluster ${name} is down, so its work waits. ${reason ?? ""}`.trim(),
    );
  }

  async #reconnect(): Promise<Connection> {
    this.#closing.signal.throwIfAborted();
    const isUp = await this.isUp();
    if (isUp && this.#open !== undefined) return this.#open;
    throw this.#downError(this.#health?.error);
  }

  async #disconnect(reason: unknown): Promise<void> {
    const open = this.#open;
    this.#open = undefined;
    open?.lose(reason);
    await open?.cluster.close();
  }

  async #check(): Promise<ClusterHealth> {
    const failure = await this.#reach();
    this.#closing.signal.throwIfAborted();
    const finding = failure && { error: messageOf(failure.error), code: codeOf(failure.error) };
    if (finding) await this.#disconnect(this.#downError(finding.error));
    const now = this.#parts.clock.now();
    return (await this.update((health) => afterCheck(health, finding, now))) ?? { state: "down", since: now };
  }

  /** Gives the cluster's failure, and throws the store's. */
  async #reach(): Promise<{ error: unknown } | undefined> {
    const open = this.#open;
    const client = open ? Promise.resolve(open.cluster) : this.#parts.connect();
    let uid: string | undefined;
    try {
      uid = await this.#inTime(async (signal) => clusterUid(await client, signal));
      if (uid === open?.uid) return undefined;
      const cluster = await client;
      this.#server = cluster.server;
      await this.#parts.identify(uid, cluster.server);
      await this.#requireFit(cluster);
      this.#closing.signal.throwIfAborted();
      const lost = new AbortController();
      this.#open = { cluster, uid, lost: lost.signal, lose: (reason) => lost.abort(reason) };
      return undefined;
    } catch (error) {
      if (open === undefined) client.then((cluster) => cluster.close()).catch(() => {});
      if (uid === undefined || REFUSALS.includes(codeOf(error) ?? "")) return { error };
      await this.#disconnect(error);
      throw error;
    }
  }

  /** After the pin, so that the cluster's admission has its records. */
  async #requireFit(cluster: Cluster): Promise<void> {
    const { settings } = this.#parts;
    if (!settings.handlers.some(({ definition }) => definition.preflight)) return;
    const refusal = await this.#inTime((signal) => refusalToStart(settings, cluster, signal)).catch(() => {});
    if (refusal) throw refusal;
  }

  async #inTime<T>(ask: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const isDown = this.#health?.state === "down" && this.#open === undefined;
    const timeoutMs = Math.round(this.#checkMs * (isDown ? PATIENCE_WHILE_DOWN : 1));
    const over = new AbortController();
    const message = `The API server did not answer within ${formatDuration(timeoutMs)}. Check that it is running, the network in between, and any credential plugin.`;
    const cancel = this.#parts.clock.after(timeoutMs, () =>
      over.abort(new ShardloopError("CLUSTER_SILENT", message)),
    );
    try {
      return await unlessAborted(unlessAborted(ask(over.signal), over.signal), this.#closing.signal);
    } finally {
      cancel();
    }
  }
}

function codeOf(error: unknown): string | undefined {
  return error instanceof ShardloopError ? error.code : undefined;
}
