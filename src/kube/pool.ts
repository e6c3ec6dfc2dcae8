import { once } from "node:events";
import { Agent, type ClientRequest, type ClientRequestArgs, request } from "node:http";
import { Agent as HttpsAgent } from "node:https";
import { isIP, type Socket } from "node:net";
import { type ConnectionOptions, connect as connectTls, type TLSSocket } from "node:tls";
import { IDLE_TIMEOUT_MS, IdleSockets } from "./idle-sockets.ts";
import { addressOf, connectToProxy, openTunnel } from "./tunnel.ts";

export interface PoolOptions {
  server: URL;
  proxy: URL | undefined;
  tls: ConnectionOptions;
  /** For an https proxy. */
  proxyTls?: ConnectionOptions;
  maxConnections: number;
  /** For each step: the tunnel, if any, and then the connection with its TLS handshake. */
  connectTimeoutMs: number;
}

const TCP_KEEP_ALIVE_MS = 60_000;

/** Connections to one server, direct or through a proxy, that are kept open between requests. */
export class Pool {
  readonly #options: PoolOptions;
  readonly #agent: Agent;
  readonly #idle: IdleSockets;
  /** Those that Node's agent knows nothing of, such as one whose tunnel is not yet open. */
  readonly #otherSockets = new Set<Socket>();
  #destroyed = false;

  constructor(options: PoolOptions) {
    const { server, proxy, tls, maxConnections } = options;
    const secure = server.protocol === "https:";
    const reuse = {
      keepAlive: true,
      keepAliveMsecs: TCP_KEEP_ALIVE_MS,
      maxSockets: maxConnections,
      timeout: IDLE_TIMEOUT_MS,
    };
    this.#options = options;
    this.#agent = secure ? new HttpsAgent({ ...reuse, ...tls }) : new Agent(reuse);
    this.#idle = new IdleSockets(this.#agent);
    const createConnection = this.#agent.createConnection.bind(this.#agent);
    const connect = (target: ClientRequestArgs & { socket?: Socket }): Socket => {
      const socket = createConnection(target) as Socket;
      socket.once(secure ? "secureConnect" : "connect", this.#watchOpening(socket));
      return socket;
    };
    this.#agent.createConnection = (target, done) => {
      // Node passes an error alone, though its types ask for a socket too.
      const fail = done as (error: Error) => void;
      // The agent would connect again for requests that were abandoned in its queue.
      if (this.#destroyed) fail(new Error("the pool is closed"));
      else if (proxy === undefined) return connect(target);
      else {
        this.#tunnel(proxy)
          .then((socket) => done?.(null, secure ? connect({ ...target, socket }) : socket))
          .catch(fail);
      }
      return undefined;
    };
  }

  request(options: Pick<ClientRequestArgs, "method" | "path" | "headers">): ClientRequest {
    const { server } = this.#options;
    this.#idle.dropStale();
    return request({ ...options, ...addressOf(server), protocol: server.protocol, agent: this.#agent });
  }

  /** After a request got no answer, since the idle connections are probably as dead as its own. */
  dropIdle(): void {
    this.#idle.dropAll();
  }

  /** A connection to an https server for the caller's own use, which speaks HTTP/2 if the server will. */
  async connectForHttp2(): Promise<TLSSocket> {
    const { server, proxy, tls } = this.#options;
    const address = addressOf(server);
    const socket = connectTls({
      ...tls,
      ...address,
      socket: proxy && (await this.#tunnel(proxy)),
      servername: tls.servername ?? (isIP(address.host) ? undefined : address.host),
      ALPNProtocols: ["h2", "http/1.1"],
    });
    const opened = this.#watchOpening(socket);
    this.#keep(socket);
    await once(socket, "secureConnect");
    opened();
    return socket;
  }

  destroy(): void {
    this.#destroyed = true;
    this.#agent.destroy();
    for (const socket of this.#otherSockets) socket.destroy();
  }

  #keep(socket: Socket): void {
    this.#otherSockets.add(socket);
    socket.once("close", () => this.#otherSockets.delete(socket));
  }

  /** Sets a new socket up, and destroys it unless the returned function is called in time. */
  #watchOpening(socket: Socket): () => void {
    const { connectTimeoutMs } = this.#options;
    const timer = setTimeout(() => {
      const message = `no connection within ${connectTimeoutMs / 1000}s`;
      socket.destroy(Object.assign(new Error(message), { code: "ETIMEDOUT" }));
    }, connectTimeoutMs);
    const opened = (): void => clearTimeout(timer);
    socket.setNoDelay(true).setKeepAlive(true, TCP_KEEP_ALIVE_MS).once("close", opened);
    return opened;
  }

  #tunnel(proxy: URL): Promise<Socket> {
    const socket = connectToProxy(proxy, this.#options.proxyTls);
    const opened = this.#watchOpening(socket);
    this.#keep(socket);
    return new Promise((resolve, reject) => {
      socket.on("error", reject);
      openTunnel(socket, proxy, this.#options.server).then(
        () => {
          opened();
          resolve(socket);
        },
        (error: unknown) => {
          socket.destroy();
          reject(error);
        },
      );
    });
  }
}
