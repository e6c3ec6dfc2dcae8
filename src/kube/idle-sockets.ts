import type { Agent } from "node:http";
import type { Duplex } from "node:stream";

/** Below the 60 s after which common load balancers drop an idle connection. */
export const IDLE_TIMEOUT_MS = 50_000;

/**
 * The sockets that agents keep between requests. An agent's own timeout is not enough: a frozen process,
 * such as a Lambda function between invocations, can wake and send before any timer has run.
 */
export class IdleSockets {
  readonly #agents: readonly Agent[];
  readonly #idleSince = new WeakMap<Duplex, number>();

  constructor(...agents: Agent[]) {
    this.#agents = agents;
    // The wall clock, since a monotonic one may stand still while the machine does.
    for (const agent of agents) agent.on("free", (socket: Duplex) => this.#idleSince.set(socket, Date.now()));
  }

  /** Call it before each request. */
  dropStale(): void {
    const now = Date.now();
    this.#drop((socket) => Math.abs(now - (this.#idleSince.get(socket) ?? now)) >= IDLE_TIMEOUT_MS);
  }

  /** Call it when a request gets no answer: whatever killed its socket has probably killed the others. */
  dropAll(): void {
    this.#drop(() => true);
  }

  #drop(isDoomed: (socket: Duplex) => boolean): void {
    for (const agent of this.#agents) {
      for (const sockets of Object.values(agent.freeSockets)) {
        for (const socket of sockets ?? []) if (isDoomed(socket)) socket.destroy();
      }
    }
  }
}
