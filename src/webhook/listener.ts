import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import type { TLSSocket } from "node:tls";
import { atMost, systemClock } from "../base/clock.ts";
import { messageOf, ShardloopError } from "../base/errors.ts";
import { type Logger, MAX_REVIEW_BYTES } from "../engine/index.ts";
import { Bodies, type BodyLimits, Rejection } from "./body.ts";
import { Connections } from "./connections.ts";
import { HEALTH_PATH, timeoutMsIn } from "./query.ts";

/** As PEM. */
export interface KeyPair {
  readonly cert: string;
  readonly key: string;
}

export interface Reply {
  readonly status: number;
  /** JSON. */
  readonly body: string;
}

export interface Call {
  readonly body: string;
  /** What is left of the API server's `?timeout=`, if it gave one. */
  readonly timeoutMs: number | undefined;
}

export type Responder = (call: Call) => Promise<Reply>;

export interface Limits extends BodyLimits {
  readonly connections: number;
  readonly handshakeTimeoutMs: number;
}

const LIMITS: Limits = {
  bodyBytes: MAX_REVIEW_BYTES,
  totalBytes: 48 * 2 ** 20,
  bodyTimeoutMs: 10_000,
  connections: 1024,
  handshakeTimeoutMs: 10_000,
};

/** Longer than the API server's 90 s. It does not send a review again if we close a connection as it picks it. */
const IDLE_MS = 120_000;
const LONGEST_REVIEW_MS = 30_000;

export interface ListenerOptions {
  /** Default: every interface. */
  readonly host?: string;
  readonly port: number;
  readonly certificate: KeyPair;
  /** With it, a review needs a client certificate from one of these authorities, as PEM. */
  readonly clientCa?: string;
  /** The common names that such a certificate may have. Default: any. */
  readonly clientNames?: readonly string[];
  /** Undefined for a path that has no hook. */
  route(path: string): Responder | undefined | Promise<Responder | undefined>;
  /** Until it says so, the health path answers 503. Reviews are answered regardless. */
  isReady?(): boolean;
  readonly log?: Logger;
  readonly limits?: Partial<Limits>;
}

export interface Listener {
  readonly url: string;
  readonly port: number;
  /** For new connections. Those that are open go on as they are. */
  renew(certificate: KeyPair, clientCa?: string): void;
  /** Goes on answering, but ends each connection after its next review, so that callers move to other replicas. */
  drain(): void;
  /** Lets the reviews under way finish. */
  close(): Promise<void>;
}

function isKnownClient(socket: TLSSocket, names: readonly string[] = []): boolean {
  const { raw, subject } = socket.getPeerCertificate();
  // Node calls a resumed TLS 1.3 session authorized even if it never had a certificate.
  if (!socket.authorized || raw === undefined) return false;
  return names.length === 0 || names.some((name) => name === subject?.CN);
}

/** Serves reviews over HTTPS. It trusts no caller, and logs nothing of one above the debug level. */
export async function listen(options: ListenerOptions): Promise<Listener> {
  const { host, port, clientNames, route, log } = options;
  const limits = { ...LIMITS, ...options.limits };
  const connections = new Connections(limits.connections);
  const bodies = new Bodies(limits);
  const needsClient = options.clientCa !== undefined;
  let { cert } = options.certificate;
  let isDraining = false;

  async function answer(request: IncomingMessage): Promise<Reply> {
    const start = performance.now();
    const [path = "", query = ""] = (request.url ?? "").split("?");
    if (request.method === "GET" && path.endsWith(HEALTH_PATH)) {
      if (isDraining || options.isReady?.() === false) throw new Rejection(503, "This replica is not ready.");
      return { status: 200, body: JSON.stringify({ certificate: cert }) };
    }
    if (needsClient && !isKnownClient(request.socket as TLSSocket, clientNames))
      throw new Rejection(401, "A review needs a client certificate that this server accepts.");
    const responder = await route(path);
    if (responder === undefined) throw new Rejection(404, "This replica has no such hook.");
    if (request.method !== "POST") throw new Rejection(405, "POST an AdmissionReview.");
    return bodies.using(request, async (body) => {
      const allowedMs = timeoutMsIn(query);
      const timeoutMs = allowedMs && Math.max(allowedMs - (performance.now() - start), 0);
      const reply = connections.during(request.socket, () => responder({ body, timeoutMs }));
      if (reply === undefined) throw new Rejection(429, "Send one review at a time on a connection.");
      return reply;
    });
  }

  function explain(error: unknown): Reply {
    if (error instanceof Rejection) {
      log?.debug({ status: error.status, error: error.message }, "turned a caller away");
      return { status: error.status, body: JSON.stringify({ message: error.message }) };
    }
    log?.error({ error: messageOf(error) }, "a review failed");
    return { status: 500, body: JSON.stringify({ message: "The review failed. See shardloop's log." }) };
  }

  const server = createServer(
    {
      ...options.certificate,
      ca: options.clientCa,
      requestCert: needsClient,
      // `answer` checks, so that the health path stays open and a refusal can say why.
      rejectUnauthorized: false,
      handshakeTimeout: limits.handshakeTimeoutMs,
      keepAliveTimeout: IDLE_MS,
      headersTimeout: IDLE_MS,
      requestTimeout: IDLE_MS,
    },
    async (request, response) => {
      const { status, body } = await answer(request).catch(explain);
      response.writeHead(status, {
        "content-type": "application/json",
        "content-length": Buffer.byteLength(body),
        ...((isDraining || status !== 200) && { connection: "close" }),
      });
      response.end(body);
    },
  );
  server.on("connection", (socket: TLSSocket) => connections.add(socket));
  await once(server.listen({ host, port }), "listening").catch((cause) => {
    const message = `Cannot serve admission on ${host ?? ""}:${port} (${messageOf(cause)}). Give --admission-addr a free port on this machine.`;
    throw new ShardloopError("ADMISSION_LISTEN", message, { cause });
  });
  // Such as running out of file descriptors, which must not end the process.
  server.on("error", (error) => log?.warn({ error: messageOf(error) }, "could not accept a connection"));
  const bound = server.address() as AddressInfo;

  return {
    url: `https://${bound.family === "IPv6" ? `[${bound.address}]` : bound.address}:${bound.port}`,
    port: bound.port,
    renew(certificate, clientCa) {
      server.setSecureContext({ ...certificate, ca: clientCa ?? options.clientCa });
      ({ cert } = certificate);
    },
    drain() {
      isDraining = true;
    },
    async close() {
      isDraining = true;
      const closed = new Promise((resolve) => server.close(resolve));
      connections.closeWaiting();
      await atMost(systemClock, LONGEST_REVIEW_MS, closed);
      connections.closeAll();
    },
  };
}
