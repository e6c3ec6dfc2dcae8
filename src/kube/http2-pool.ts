import { EventEmitter, once } from "node:events";
import type { ClientHttp2Session, ClientHttp2Stream } from "node:http2";
import type { Outgoing } from "./exchange.ts";
import type { Pool } from "./pool.ts";

/** What kube-apiserver allows by default. A server that allows fewer says so. */
const STREAMS_PER_CONNECTION = 100;
const STREAM_WINDOW_BYTES = 256 * 1024;
const CONNECTION_WINDOW_BYTES = 4 * 1024 * 1024;
/** Room for every stream's window, in MB. Past it Node would reset streams that are only slow to be read. */
const SESSION_MEMORY_MB = 64;
/** A connection that has not answered one ping by the next is dead. */
export const PING_INTERVAL_MS = 15_000;

/** The server, or a proxy that ends TLS, speaks only HTTP/1.1. Nothing was sent. */
export class Http2Unavailable extends Error {}

interface RequestOptions {
  readonly method: string;
  readonly path: string;
  readonly headers: Readonly<Record<string, string | string[]>>;
}

function cutOff(reason: string): Error {
  return Object.assign(new Error(reason), { code: "ECONNRESET" });
}

/** A watch that went silent would otherwise be opened again on the same dead connection. */
function endWhenSilent(session: ClientHttp2Session): void {
  let isAnswered = true;
  const timer = setInterval(() => {
    if (session.destroyed) return;
    if (!isAnswered) return session.destroy(cutOff("the connection stopped answering"));
    isAnswered = false;
    session.ping(() => {
      isAnswered = true;
    });
  }, PING_INTERVAL_MS);
  session.once("close", () => clearInterval(timer));
}

/** An HTTP/2 stream in the shape of an HTTP/1.1 request. */
class Http2Request extends EventEmitter implements Outgoing {
  readonly method: string;
  readonly path: string;
  readonly #open: (isWanted: () => boolean) => Promise<ClientHttp2Stream | undefined>;
  #stream: ClientHttp2Stream | undefined;
  #destroyed = false;

  constructor(
    { method, path }: RequestOptions,
    open: (isWanted: () => boolean) => Promise<ClientHttp2Stream | undefined>,
  ) {
    super();
    this.method = method;
    this.path = path;
    this.#open = open;
  }

  end(): void {
    const fail = (error: unknown): boolean => this.emit("error", error);
    this.#open(() => !this.#destroyed).then((stream) => {
      this.#stream = stream?.on("error", fail);
      if (stream === undefined || this.#destroyed) return this.destroy();
      const unanswered = (): boolean => fail(cutOff("the stream was closed before an answer"));
      stream.once("close", unanswered).once("response", (headers) => {
        stream.off("close", unanswered).once("close", () => {
          if (!stream.readableEnded) fail(cutOff("the stream was closed before its end"));
        });
        this.emit("response", Object.assign(stream, { statusCode: headers[":status"], headers }));
      });
    }, fail);
  }

  destroy(): void {
    this.#destroyed = true;
    this.#stream?.destroy();
  }
}

/** Long GET requests, many to a connection. Each has flow control of its own, so one that is not read holds up no other. */
export class Http2Pool {
  readonly #server: URL;
  readonly #sockets: Pool;
  /** The open connections, with how many streams each has. */
  readonly #sessions = new Map<ClientHttp2Session, number>();
  #connecting: Promise<void> | undefined;
  #destroyed = false;

  /** `sockets` makes the connections, and ends with this pool. */
  constructor(server: URL, sockets: Pool) {
    this.#server = server;
    this.#sockets = sockets;
  }

  request(options: RequestOptions): Outgoing {
    return new Http2Request(options, (isWanted) => this.#open(options, isWanted));
  }

  destroy(): void {
    this.#destroyed = true;
    for (const session of this.#sessions.keys()) session.destroy();
    this.#sockets.destroy();
  }

  async #open(
    { method, path, headers }: RequestOptions,
    isWanted: () => boolean,
  ): Promise<ClientHttp2Stream | undefined> {
    while (isWanted()) {
      for (const [session, streams] of this.#sessions) {
        const most = Math.min(session.remoteSettings.maxConcurrentStreams ?? 1, STREAMS_PER_CONNECTION);
        if (session.closed || session.destroyed || streams >= Math.max(most, 1)) continue;
        const stream = session.request({ ...headers, ":method": method, ":path": path }, { endStream: true });
        this.#count(session, 1);
        return stream.once("close", () => this.#count(session, -1));
      }
      this.#connecting ??= this.#connect().finally(() => {
        this.#connecting = undefined;
      });
      await this.#connecting;
    }
    return undefined;
  }

  async #connect(): Promise<void> {
    const { connect } = (await import("node:http2")).default;
    const socket = await this.#sockets.connectForHttp2();
    if (socket.alpnProtocol !== "h2" || this.#destroyed) {
      socket.destroy();
      throw new Http2Unavailable();
    }
    const session = connect(this.#server.origin, {
      createConnection: () => socket,
      settings: { enablePush: false, initialWindowSize: STREAM_WINDOW_BYTES },
      maxSessionMemory: SESSION_MEMORY_MB,
    });
    const closed = new AbortController();
    // Each stream gets the error too.
    session
      .on("error", () => {})
      .once("close", () => {
        this.#sessions.delete(session);
        closed.abort();
      });
    endWhenSilent(session);
    await once(session, "remoteSettings", closed).catch(() => {
      throw cutOff("the connection closed as it opened");
    });
    if (session.closed || session.destroyed) throw cutOff("the server took no stream on the connection");
    session.setLocalWindowSize(CONNECTION_WINDOW_BYTES);
    this.#sessions.set(session, 0);
  }

  #count(session: ClientHttp2Session, change: number): void {
    const streams = this.#sessions.get(session);
    if (streams === undefined) return;
    this.#sessions.set(session, streams + change);
    if (streams + change === 0) session.close();
  }
}
