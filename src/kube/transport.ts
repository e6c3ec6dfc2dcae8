import type { ConnectionOptions, SecureContext } from "node:tls";
import { ShardloopError, UsageError } from "../base/errors.ts";
import { proxyTlsFor } from "./auth/authorities.ts";
import { CredentialCache, type Identity } from "./auth/credential-cache.ts";
import { isLoopback } from "./auth/proxy-env.ts";
import type { Connection } from "./connection.ts";
import { type BodyReceiver, exchange, type Outgoing, type Reply } from "./exchange.ts";
import { isDropped, networkFailure } from "./failures.ts";
import { Http2Pool, Http2Unavailable } from "./http2-pool.ts";
import {
  CONNECT_TIMEOUT_MS,
  MAX_POOLED_CONNECTIONS,
  MAX_REPLY_BYTES,
  MAX_UNSHARED_WATCHES,
  REQUEST_TIMEOUT_MS,
} from "./limits.ts";
import { Pool } from "./pool.ts";

export interface Request {
  method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE";
  path: string;
  accept?: string;
  contentType?: string;
  body?: string;
  signal?: AbortSignal;
  /** Awaited after each wait for another try, and throws to prevent it. */
  beforeRetry?: () => Promise<void>;
  /** Takes a connection of its own, closed afterwards, or for a watch a share of one: for whatever may hang. */
  alone?: boolean;
  /** Worth compressing, unless the connection says otherwise. */
  mayBeLarge?: boolean;
  timeoutMs?: number;
  maxBytes?: number;
  receiver?: BodyReceiver;
}

function parseUrl(text: string, what: string, protocols: string[]): URL {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (url && protocols.includes(url.protocol)) return url;
  // The text is left out because it may hold a password.
  const starts = protocols.map((protocol) => `${protocol}//`).join(" or ");
  throw new UsageError("KUBE_URL_INVALID", `The address of ${what} is not a URL. Start it with ${starts}.`);
}

/** HTTP to one API server: connections, credentials and timeouts. It gives a status no meaning but 401. */
export class Transport {
  readonly server: string;
  readonly prefix: string;
  readonly timeoutMs: number;
  readonly #url: URL;
  readonly #proxy: URL | undefined;
  readonly #proxyTls: ConnectionOptions | undefined;
  readonly #connection: Connection;
  readonly #compresses: boolean;
  readonly #closed = new AbortController();
  readonly #credentials: CredentialCache;
  /** The pool for plain requests. A connection keeps the certificate that it was opened with. */
  #shared: { pool: Pool; secureContext: SecureContext } | undefined;
  /** For the watches past the limit. */
  #multiplexed: { pool: Http2Pool; secureContext: SecureContext } | undefined;
  #mayMultiplex: boolean;
  #unsharedWatches = 0;
  /** How many requests each pool is serving. */
  readonly #inUse = new Map<Pool | Http2Pool, number>();

  constructor(connection: Connection) {
    const url = parseUrl(connection.server, "the API server", ["https:", "http:"]);
    this.#url = url;
    this.#mayMultiplex = url.protocol === "https:";
    this.prefix = url.pathname.replace(/\/+$/, "");
    this.server = url.origin + this.prefix;
    this.timeoutMs = connection.timeoutMs ?? REQUEST_TIMEOUT_MS;
    this.#proxy = connection.proxy
      ? parseUrl(connection.proxy, "the proxy", ["http:", "https:", "socks5:"])
      : undefined;
    this.#proxyTls = this.#proxy?.protocol === "https:" ? proxyTlsFor(connection) : undefined;
    this.#connection = connection;
    // With no network in between, compression only costs time.
    this.#compresses = connection.compress ?? (this.#proxy !== undefined || !isLoopback(url));
    this.#credentials = new CredentialCache(connection, this.#closed.signal);
  }

  async send(request: Request): Promise<Reply> {
    this.#closed.signal.throwIfAborted();
    const identity = await this.#credentials.get(request.signal);
    const reply = await this.#attempt(request, identity);
    if (reply.status !== 401 || !(await this.#credentials.renew(identity, request.signal))) return reply;
    const renewed = await this.#credentials.get(request.signal);
    await request.beforeRetry?.();
    return this.#attempt(request, renewed);
  }

  async close(): Promise<void> {
    this.#closed.abort(new ShardloopError("KUBE_CLOSED", `The client for ${this.server} has been closed.`));
    for (const pool of this.#inUse.keys()) pool.destroy();
  }

  async #attempt(request: Request, identity: Identity): Promise<Reply> {
    const { method, signal, receiver, alone } = request;
    signal?.throwIfAborted();
    this.#closed.signal.throwIfAborted();
    const headers: Record<string, string | string[]> = {
      ...this.#connection.headers,
      "user-agent": "shardloop",
      accept: request.accept ?? "application/json",
    };
    if (identity.authorization) headers.authorization = identity.authorization;
    if (request.mayBeLarge && this.#compresses) headers["accept-encoding"] = "gzip";
    const body = request.body === undefined ? undefined : Buffer.from(request.body);
    if (body !== undefined) {
      headers["content-type"] = request.contentType ?? "application/json";
      // Node would not give the length of a DELETE's body.
      headers["content-length"] = String(body.length);
    }
    const pool = this.#poolFor(request, identity);
    const unsharedWatches = Number(receiver !== undefined && pool instanceof Pool);
    this.#unsharedWatches += unsharedWatches;
    this.#count(pool, 1);
    try {
      const outgoing: Outgoing = pool.request({ method, path: this.prefix + request.path, headers });
      const reply = await exchange(outgoing, {
        body,
        signals: [signal, this.#closed.signal],
        receiver,
        timeoutMs: request.timeoutMs ?? this.timeoutMs,
        maxBytes: request.maxBytes ?? MAX_REPLY_BYTES,
      });
      const secret = identity.authorization?.replace(/^\w+ /, "");
      // Short ones are left, or a token such as "admin" would garble every message.
      if (reply.status >= 300 && secret && secret.length >= 8) {
        reply.body = reply.body.replaceAll(secret, "[hidden]");
      }
      return reply;
    } catch (error) {
      // Also after an abort: a socket that died in silence shows only as the caller's deadline.
      if (pool instanceof Pool && !(error instanceof ShardloopError && error.code === "KUBE_REPLY_TOO_LARGE"))
        pool.dropIdle();
      signal?.throwIfAborted();
      this.#closed.signal.throwIfAborted();
      if (error instanceof ShardloopError) throw error;
      if (error instanceof Http2Unavailable) {
        this.#mayMultiplex = false;
        return this.#attempt(request, identity);
      }
      // A socket that is in use may be just as stale, so the second try takes a new one.
      if (method === "GET" && !alone && isDropped(error)) {
        return this.#attempt({ ...request, alone: true }, identity);
      }
      throw networkFailure(error, this.server, this.#proxy?.host);
    } finally {
      this.#unsharedWatches -= unsharedWatches;
      this.#count(pool, -1);
    }
  }

  #poolFor({ alone, receiver }: Request, identity: Identity): Pool | Http2Pool {
    if (!alone) return this.#sharedPool(identity);
    const mostUnshared = this.#connection.sockets?.unsharedWatches ?? MAX_UNSHARED_WATCHES;
    if (receiver === undefined || this.#unsharedWatches < mostUnshared || !this.#mayMultiplex)
      return this.#open(identity, 1);
    const { secureContext } = identity;
    if (this.#multiplexed?.secureContext !== secureContext || !this.#inUse.has(this.#multiplexed.pool))
      this.#multiplexed = { pool: new Http2Pool(this.#url, this.#open(identity, 1)), secureContext };
    return this.#multiplexed.pool;
  }

  #sharedPool(identity: Identity): Pool {
    const { secureContext } = identity;
    if (this.#shared?.secureContext !== secureContext) {
      const old = this.#shared?.pool;
      const most = this.#connection.sockets?.pooled ?? MAX_POOLED_CONNECTIONS;
      this.#shared = { pool: this.#open(identity, most), secureContext };
      if (old) this.#count(old, 0);
    }
    return this.#shared.pool;
  }

  #open({ secureContext }: Identity, maxConnections: number): Pool {
    const { serverName, insecure } = this.#connection.tls ?? {};
    return new Pool({
      server: this.#url,
      proxy: this.#proxy,
      tls: { secureContext, servername: serverName, rejectUnauthorized: !insecure },
      proxyTls: this.#proxyTls,
      maxConnections,
      connectTimeoutMs: Math.min(CONNECT_TIMEOUT_MS, this.timeoutMs),
    });
  }

  /** Any pool but the shared one ends with its last request. */
  #count(pool: Pool | Http2Pool, change: number): void {
    const requests = (this.#inUse.get(pool) ?? 0) + change;
    this.#inUse.set(pool, requests);
    if (requests > 0 || pool === this.#shared?.pool) return;
    this.#inUse.delete(pool);
    pool.destroy();
  }
}
