import { unlessAborted } from "../../base/abort.ts";
import type { Clock } from "../../base/clock.ts";
import type { Cluster } from "../../kube/cluster.ts";
import { classifyError } from "../errors.ts";

/** A client whose cluster has answered, and has the right identity. */
export interface Connection {
  readonly cluster: Cluster;
  /** Aborts, with the reason, once the cluster is found to be down. */
  readonly lost: AbortSignal;
}

export interface Guard {
  /** Rejects if the cluster is down. */
  connection(): Connection | Promise<Connection>;
  /** A call has failed or is slow in a way that could mean an outage. */
  suspect(): void;
  server(): string;
  close(): Promise<void>;
}

/** Any other refusal shows that the server is there and knows who we are. */
function mayBeOutage(error: unknown): boolean {
  const { is, status = 500 } = classifyError(error);
  return (
    is !== "kind-not-served" &&
    is !== "version-not-served" &&
    (status >= 500 || status === 401 || status === 403)
  );
}

/** Calls through whichever connection is current. When that is lost, they all fail at once with the reason. */
export function guardedCluster(guard: Guard, clock: Clock, slowMs: number): Cluster {
  async function call<T>(send: (cluster: Cluster) => Promise<T>): Promise<T> {
    const { cluster, lost } = await guard.connection();
    const cancel = clock.after(slowMs, () => guard.suspect());
    try {
      return await unlessAborted(send(cluster), lost);
    } catch (error) {
      if (!lost.aborted && mayBeOutage(error)) guard.suspect();
      throw error;
    } finally {
      cancel();
    }
  }
  return {
    get server() {
      return guard.server();
    },
    get: (...args) => call((cluster) => cluster.get(...args)),
    list: (...args) => call((cluster) => cluster.list(...args)),
    create: (...args) => call((cluster) => cluster.create(...args)),
    update: (...args) => call((cluster) => cluster.update(...args)),
    patch: (...args) => call((cluster) => cluster.patch(...args)),
    delete: (...args) => call((cluster) => cluster.delete(...args)),
    discover: (...args) => call((cluster) => cluster.discover(...args)),
    serverVersion: (...args) => call((cluster) => cluster.serverVersion(...args)),
    proxy: (...args) => call((cluster) => cluster.proxy(...args)),
    async *watch(type, options) {
      const { cluster, lost } = await guard.connection();
      try {
        yield* cluster.watch(type, options);
      } catch (error) {
        lost.throwIfAborted();
        if (!options.signal?.aborted && mayBeOutage(error)) guard.suspect();
        throw error;
      }
    },
    close: () => guard.close(),
  };
}
