export interface Credentials {
  token?: string;
  basic?: { username: string; password: string };
  /** A client certificate and its key, in PEM. */
  cert?: string;
  key?: string;
  /** When to ask again, in milliseconds since the epoch. Absent: only after a 401. */
  expiresAt?: number;
}

export interface Connection {
  /** May end in a path prefix, as behind Rancher or Teleport. */
  server: string;
  /** `ca` is PEM. Without one, Node's own roots are trusted. */
  tls?: { ca?: string; serverName?: string; insecure?: boolean };
  /** An http, https or socks5 URL. */
  proxy?: string;
  /** The client caches the result and makes one call at a time. `signal` aborts when it closes. */
  credentials?: (signal: AbortSignal) => Promise<Credentials>;
  /** Sent with every request: for impersonation. */
  headers?: Readonly<Record<string, string | string[]>>;
  /** Whether to ask for lists in gzip. Default: unless the server is on this machine. */
  compress?: boolean;
  /** For one request. Default: REQUEST_TIMEOUT_MS. */
  timeoutMs?: number;
  sockets?: SocketLimits;
}

/** In place of MAX_POOLED_CONNECTIONS and MAX_UNSHARED_WATCHES, for a process that has many clients. */
export interface SocketLimits {
  readonly pooled: number;
  readonly unsharedWatches: number;
}
