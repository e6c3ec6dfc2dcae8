import { pipeline, type Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import { onAbort } from "../base/abort.ts";
import { ShardloopError } from "../base/errors.ts";

const GUNZIP_CHUNK_BYTES = 256 * 1024;

export interface Reply {
  status: number;
  headers: Record<string, string | string[] | undefined>;
  /** Empty if it went to a receiver. */
  body: string;
}

/** Takes the body of a 200 as it arrives. */
export interface BodyReceiver {
  open(flow: { pause(): void; resume(): void }): void;
  write(chunk: Buffer): void;
}

export type Incoming = Readable & { statusCode?: number; headers: Reply["headers"] };

/** The part of Node's ClientRequest that is used. */
export interface Outgoing {
  readonly method: string;
  readonly path: string;
  on(event: "error", listener: (error: Error) => void): this;
  on(event: "response", listener: (response: Incoming) => void): this;
  end(body: Buffer | undefined): unknown;
  destroy(): unknown;
}

export interface ExchangeOptions {
  body: Buffer | undefined;
  /** Any of them ends it. */
  signals: readonly (AbortSignal | undefined)[];
  /** For the whole reply or, with a receiver, until it opens. */
  timeoutMs: number;
  /** After decompression. */
  maxBytes: number;
  receiver: BodyReceiver | undefined;
}

/** Sends one request and takes its reply. The timeout and the signals also hold while it waits for a connection. */
export function exchange(
  request: Outgoing,
  { body, signals, timeoutMs, maxBytes, receiver }: ExchangeOptions,
): Promise<Reply> {
  return new Promise((resolve, reject) => {
    const settle = (): void => {
      clearTimeout(timer);
      for (const stop of stopListening) stop();
    };
    const fail = (error: unknown): void => {
      settle();
      reject(error);
      request.destroy();
    };
    const timer = setTimeout(() => {
      fail(Object.assign(new Error(`no answer within ${timeoutMs / 1000}s`), { code: "ETIMEDOUT" }));
    }, timeoutMs);
    const stopListening = signals.map((signal) => onAbort(signal, fail));

    const chunks: Buffer[] = [];
    let size = 0;
    const collect = (chunk: Buffer): void => {
      size += chunk.length;
      chunks.push(chunk);
      if (size <= maxBytes) return;
      const message = `The reply to ${request.method} ${request.path.split("?")[0]} is larger than the limit of ${maxBytes} bytes. Ask for less at a time.`;
      fail(new ShardloopError("KUBE_REPLY_TOO_LARGE", message));
    };

    request.on("error", fail).on("response", (response) => {
      const { statusCode: status = 0, headers } = response;
      const content =
        headers["content-encoding"] === "gzip"
          ? pipeline(response, createGunzip({ chunkSize: GUNZIP_CHUNK_BYTES }), () => {})
          : response;
      response.on("error", fail);
      content.on("error", fail).on("end", () => {
        settle();
        const bytes = chunks.length === 1 ? (chunks[0] as Buffer) : Buffer.concat(chunks);
        resolve({ status, headers, body: bytes.toString() });
      });
      if (receiver === undefined || status !== 200) {
        content.on("data", collect);
        return;
      }
      clearTimeout(timer);
      content.on("data", (chunk: Buffer) => receiver.write(chunk));
      try {
        receiver.open(content);
      } catch (error) {
        fail(error);
      }
    });
    request.end(body);
  });
}
