import type { Socket } from "node:net";

function keyOf({ localAddress, remoteAddress, remotePort }: Socket): string {
  return `${localAddress} ${remoteAddress} ${remotePort}`;
}

/**
 * Limits the open connections. At the limit, the one that has gone longest without a review makes room,
 * so callers that are silent or slow cannot keep the API server out.
 */
export class Connections {
  readonly #most: number;
  /** The longest waiting first. A TLS socket and the one under it have the same key. */
  readonly #waiting = new Map<string, Socket>();
  readonly #busy = new Map<string, Socket>();

  constructor(most: number) {
    this.#most = most;
  }

  add(socket: Socket): void {
    const key = keyOf(socket);
    this.#waiting.set(key, socket);
    socket.once("close", () => {
      for (const sockets of [this.#waiting, this.#busy]) if (sockets.get(key) === socket) sockets.delete(key);
    });
    for (const [oldest, other] of this.#waiting) {
      if (this.#waiting.size + this.#busy.size <= this.#most) break;
      this.#waiting.delete(oldest);
      other.destroy();
    }
  }

  /** Keeps the connection open for the work. Undefined if it already has some, which takes pipelining. */
  during<T>(socket: Socket, work: () => Promise<T>): Promise<T> | undefined {
    const key = keyOf(socket);
    const move = (from: Map<string, Socket>, to: Map<string, Socket>): boolean => {
      const found = from.get(key);
      if (found !== undefined) to.set(key, found);
      return from.delete(key);
    };
    if (!move(this.#waiting, this.#busy)) return undefined;
    return work().finally(() => move(this.#busy, this.#waiting));
  }

  closeWaiting(): void {
    for (const socket of this.#waiting.values()) socket.destroy();
  }

  closeAll(): void {
    this.closeWaiting();
    for (const socket of this.#busy.values()) socket.destroy();
  }
}
