import type { IncomingMessage } from "node:http";

export interface BodyLimits {
  readonly bodyBytes: number;
  /** Of all the large bodies that are being read or reviewed. */
  readonly totalBytes: number;
  readonly bodyTimeoutMs: number;
}

/** Most reviews are smaller. They take nothing of the total, so large ones cannot crowd them out. */
const SMALL_BYTES = 64 * 1024;

/** A request that is turned away before any policy sees it. */
export class Rejection extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

export class Bodies {
  readonly #limits: BodyLimits;
  #heldBytes = 0;

  constructor(limits: BodyLimits) {
    this.#limits = limits;
  }

  /** Reads a request's body, which counts towards the total until the work is done. */
  async using<T>(request: IncomingMessage, work: (body: string) => Promise<T>): Promise<T> {
    const { bodyBytes, totalBytes, bodyTimeoutMs } = this.#limits;
    const tooLarge = (): Rejection => new Rejection(413, `A review may have at most ${bodyBytes} bytes.`);
    if (Number(request.headers["content-length"]) > bodyBytes) throw tooLarge();
    let held = 0;
    let timer: NodeJS.Timeout | undefined;
    try {
      const body = await new Promise<string>((resolve, reject) => {
        const chunks: Buffer[] = [];
        let size = 0;
        timer = setTimeout(() => reject(new Rejection(408, "The body came too slowly.")), bodyTimeoutMs);
        request.on("error", () => reject(new Rejection(400, "The body was cut short.")));
        request.on("end", () => resolve(Buffer.concat(chunks.splice(0)).toString()));
        request.on("data", (chunk: Buffer) => {
          chunks.push(chunk);
          size += chunk.length;
          if (size <= SMALL_BYTES && size <= bodyBytes) return;
          this.#heldBytes += size - held;
          held = size;
          if (size > bodyBytes) reject(tooLarge());
          else if (this.#heldBytes > totalBytes)
            reject(new Rejection(503, "Too many large reviews at once."));
        });
      }).finally(() => {
        clearTimeout(timer);
        request.removeAllListeners("data").removeAllListeners("end");
      });
      return await work(body);
    } finally {
      this.#heldBytes -= held;
    }
  }
}
