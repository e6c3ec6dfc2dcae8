import type { Clock } from "../../../base/clock.ts";
import { messageOf } from "../../../base/errors.ts";
import type { Logger } from "../../../engine/index.ts";
import type { Cluster, WatchEvent } from "../../../kube/cluster.ts";

export const RECONNECT_AFTER_MS = 5 * 60_000;

/**
 * A function's cluster. It connects on first use, so that an invocation which needs only the table
 * neither pays for the connection nor fails with it.
 */
export class FunctionCluster implements Cluster {
  readonly #connect: () => Promise<Cluster>;
  readonly #clock: Pick<Clock, "now">;
  readonly #log: Logger;
  #current: Cluster | undefined;
  #ready: Promise<Cluster> | undefined;
  #triedAt = 0;

  constructor(connect: () => Promise<Cluster>, clock: Pick<Clock, "now">, log: Logger) {
    this.#connect = connect;
    this.#clock = clock;
    this.#log = log;
  }

  get server(): string {
    return this.#current?.server ?? "the API server";
  }

  /** Lets an old connection lapse, which picks up a rotated secret or CA. Call it between invocations. */
  refresh(): void {
    if (Math.abs(this.#clock.now() - this.#triedAt) >= RECONNECT_AFTER_MS) this.#ready = undefined;
  }

  connected(): Promise<Cluster> {
    this.#ready ??= this.#replace().catch((error: unknown) => {
      this.#ready = undefined;
      throw error;
    });
    return this.#ready;
  }

  readonly get: Cluster["get"] = async (...args) => (await this.connected()).get(...args);
  readonly list: Cluster["list"] = async (...args) => (await this.connected()).list(...args);
  readonly create: Cluster["create"] = async (...args) => (await this.connected()).create(...args);
  readonly update: Cluster["update"] = async (...args) => (await this.connected()).update(...args);
  readonly patch: Cluster["patch"] = async (...args) => (await this.connected()).patch(...args);
  readonly delete: Cluster["delete"] = async (...args) => (await this.connected()).delete(...args);
  readonly discover: Cluster["discover"] = async (...args) => (await this.connected()).discover(...args);
  readonly serverVersion: Cluster["serverVersion"] = async (...args) =>
    (await this.connected()).serverVersion(...args);
  readonly proxy: Cluster["proxy"] = async (...args) => (await this.connected()).proxy(...args);

  async *watch(...args: Parameters<Cluster["watch"]>): AsyncGenerator<WatchEvent> {
    yield* (await this.connected()).watch(...args);
  }

  async close(): Promise<void> {
    const old = this.#current;
    this.#current = this.#ready = undefined;
    await old?.close();
  }

  async #replace(): Promise<Cluster> {
    const old = this.#current;
    this.#triedAt = this.#clock.now();
    try {
      this.#current = await this.#connect();
    } catch (error) {
      if (old === undefined) throw error;
      this.#log.warn(
        { error: messageOf(error) },
        "could not look the cluster up again; keeping the connection",
      );
      return old;
    }
    await old?.close();
    return this.#current;
  }
}
