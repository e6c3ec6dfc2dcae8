import { once } from "node:events";
import { mkdtempSync, readFileSync } from "node:fs";
import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from "node:http";
import { Agent, createServer, request as requestUpstream, type Server } from "node:https";
import type { AddressInfo, Socket } from "node:net";
import { join } from "node:path";
import { writeKubeconfig } from "../../src/testing/control-plane/credentials.ts";
import type { ControlPlane } from "../../src/testing/control-plane.ts";

/** A fault may change the path, query or headers before it passes the request on. */
export interface Call {
  readonly method: string;
  path: string;
  readonly query: URLSearchParams;
  readonly headers: IncomingHttpHeaders;
  readonly isWatch: boolean;
  /** Epoch milliseconds. */
  readonly at: number;
}

export type Match = (call: Call) => boolean;

/** Answers in the API server's place, or calls `pass` to let the request through after all. */
export type Fault = (response: ServerResponse, pass: () => void, call: Call) => void;

export interface Injection {
  readonly hits: number;
  remove(): void;
}

/** So that a long run's memory stays flat. */
const CALLS_KEPT = 10_000;

export function statusOf(code: number, more: object = {}): object {
  return { kind: "Status", apiVersion: "v1", status: "Failure", message: "injected", code, ...more };
}

export function errorEvent(code: number, more: object = {}): string {
  return `${JSON.stringify({ type: "ERROR", object: statusOf(code, more) })}\n`;
}

export const faults = {
  /** The body is a Status by default. Text is sent as it is. */
  reply(
    status: number,
    body: string | object = statusOf(status),
    headers: Record<string, string> = {},
  ): Fault {
    return (response) =>
      response.writeHead(status, headers).end(typeof body === "string" ? body : JSON.stringify(body));
  },
  drop: ((response) => response.destroy()) as Fault,
  hang: (() => {}) as Fault,
  delay(ms: number): Fault {
    return (_, pass) => setTimeout(pass, ms);
  },
};

interface Rule {
  readonly match: Match;
  readonly fault: Fault;
  readonly times: number;
  hits: number;
}

interface OpenWatch {
  readonly call: Call;
  readonly response: ServerResponse;
  /** Passes on nothing more from the API server, not even its end. */
  detach(): void;
}

/** A loopback proxy in front of a real API server. It uses that server's certificate and passes tokens on. */
export class FaultProxy {
  /** The latest requests, oldest first. */
  readonly calls: Call[] = [];
  /** Every connection that clients have made. */
  connections = 0;
  readonly #plane: ControlPlane;
  readonly #server: Server;
  readonly #agent: Agent;
  readonly #rules = new Set<Rule>();
  readonly #sockets = new Set<Socket>();
  readonly #watches = new Set<OpenWatch>();

  static async start(plane: ControlPlane): Promise<FaultProxy> {
    const proxy = new FaultProxy(plane);
    await once(proxy.#server.listen(0, "127.0.0.1"), "listening");
    return proxy;
  }

  private constructor(plane: ControlPlane) {
    this.#plane = plane;
    this.#agent = new Agent({ ca: plane.ca, keepAlive: true });
    const key = readFileSync(join(plane.directory, "certs", "apiserver.key"));
    // It never closes an idle connection itself, so that one the client leaks stays to be counted.
    this.#server = createServer({ cert: plane.ca, key, keepAliveTimeout: 0 }, (request, response) =>
      this.#serve(request, response),
    );
    this.#server.on("connection", (socket: Socket) => {
      this.connections++;
      this.#sockets.add(socket.once("close", () => this.#sockets.delete(socket)));
    });
  }

  get server(): string {
    return `https://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  get openSockets(): number {
    return this.#sockets.size;
  }

  /** The watches that are being passed on now. */
  get watches(): Call[] {
    return [...this.#watches].map(({ call }) => call);
  }

  /** The path of a kubeconfig that goes through the proxy. */
  kubeconfigFor(user = "admin"): string {
    const { ca, directory } = this.#plane;
    const token = this.#plane.tokenFor(user);
    return writeKubeconfig(mkdtempSync(join(directory, "proxy-")), { server: this.server, ca, user, token });
  }

  /** Applies a fault to new requests. The oldest injection that matches wins. */
  inject(match: Match, fault: Fault, times = Number.POSITIVE_INFINITY): Injection {
    const rule = { match, fault, times, hits: 0, remove: () => void this.#rules.delete(rule) };
    this.#rules.add(rule);
    return rule;
  }

  /** Breaks open watches: `faults.drop` cuts them, and `faults.hang` leaves them open and silent. Returns how many. */
  interruptWatches(match: Match, fault: Fault): number {
    const chosen = [...this.#watches].filter(({ call }) => match(call));
    for (const { call, response, detach } of chosen) {
      detach();
      fault(response, () => response.end(), call);
    }
    return chosen.length;
  }

  /** Removes every injection and forgets the calls. */
  reset(): void {
    this.#rules.clear();
    this.calls.length = 0;
  }

  async stop(): Promise<void> {
    const closed = once(this.#server.close(), "close");
    for (const socket of this.#sockets) socket.destroy();
    this.#agent.destroy();
    await closed;
  }

  #serve(request: IncomingMessage, response: ServerResponse): void {
    const { method = "", headers, url = "" } = request;
    const [path = "", search] = url.split("?");
    const query = new URLSearchParams(search);
    const call = { method, path, query, headers, isWatch: query.has("watch"), at: Date.now() };
    if (this.calls.push(call) > CALLS_KEPT) this.calls.shift();
    const pass = (): void => this.#pass(call, request, response);
    const rule = [...this.#rules].find(({ match, hits, times }) => hits < times && match(call));
    if (rule === undefined) {
      pass();
    } else {
      rule.hits++;
      rule.fault(response, pass, call);
    }
  }

  #pass(call: Call, request: IncomingMessage, response: ServerResponse): void {
    if (response.destroyed) return;
    const { method, headers, query } = call;
    const path = query.size > 0 ? `${call.path}?${query}` : call.path;
    const { host: _host, connection: _connection, ...passed } = headers;
    const upstream = requestUpstream(this.#plane.server, {
      method,
      path,
      headers: passed,
      agent: this.#agent,
    });
    let attached = true;
    const detach = (): void => {
      attached = false;
      this.#watches.delete(watch);
      upstream.destroy();
    };
    const watch = { call, response, detach };
    const fail = (): unknown => attached && response.destroy();
    response.once("close", () =>
      response.writableFinished && attached ? this.#watches.delete(watch) : detach(),
    );
    upstream.on("error", fail).once("response", (reply) => {
      response.writeHead(reply.statusCode ?? 502, reply.headers).flushHeaders();
      if (call.isWatch && reply.statusCode === 200) this.#watches.add(watch);
      response.on("drain", () => reply.resume());
      reply.on("data", (chunk) => attached && !response.write(chunk) && reply.pause());
      reply.on("error", fail).once("end", () => {
        this.#watches.delete(watch);
        if (attached) response.end();
      });
    });
    request.pipe(upstream);
  }
}
