import { Agent } from "node:http";
import { Agent as HttpsAgent } from "node:https";
import type { Readable } from "node:stream";
import { NodeHttpHandler } from "@smithy/node-http-handler";
import { IDLE_TIMEOUT_MS, IdleSockets } from "../../kube/idle-sockets.ts";

/** For one attempt, from asking for a socket to the reply's last byte. */
const ATTEMPT_TIMEOUT_MS = 6000;
const CONNECT_TIMEOUT_MS = 3000;
const REUSE = { keepAlive: true, maxSockets: 50, timeout: IDLE_TIMEOUT_MS };

export const STALLED_REPLY = "The reply began and did not end";

type Handle = NodeHttpHandler["handle"];

async function readWithin(body: Readable, ms: number): Promise<Buffer> {
  // The SDK retries an error of this name.
  const timer = setTimeout(
    () => body.destroy(Object.assign(new Error(STALLED_REPLY), { name: "TimeoutError" })),
    ms,
  );
  try {
    return Buffer.concat(await body.toArray());
  } finally {
    clearTimeout(timer);
  }
}

/** The SDK's own waits for a reply's body for ever, and spends each retry on the next dead socket. */
export class RequestHandler extends NodeHttpHandler {
  readonly #idle: IdleSockets;

  constructor() {
    const [httpAgent, httpsAgent] = [new Agent(REUSE), new HttpsAgent(REUSE)];
    super({ httpAgent, httpsAgent, connectionTimeout: CONNECT_TIMEOUT_MS, throwOnRequestTimeout: true });
    this.#idle = new IdleSockets(httpAgent, httpsAgent);
  }

  override async handle(...[request, options]: Parameters<Handle>): ReturnType<Handle> {
    const requestTimeout = options?.requestTimeout ?? ATTEMPT_TIMEOUT_MS;
    const endsAt = performance.now() + requestTimeout;
    this.#idle.dropStale();
    try {
      const { response } = await super.handle(request, { ...options, requestTimeout });
      response.body = await readWithin(response.body, Math.max(endsAt - performance.now(), 0));
      return { response };
    } catch (error) {
      this.#idle.dropAll();
      throw error;
    }
  }
}
