import { once } from "node:events";
import { createServer, type IncomingMessage, request, type Server, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { messageOf } from "../../base/errors.ts";

export interface AwsCall {
  /** The access key id. Each local function has its own. */
  readonly caller: string;
  /** As in IAM, such as `dynamodb`. */
  readonly service: string;
  readonly region: string;
  /** Such as `PutItem`, or the method and path of a REST call. */
  readonly operation: string;
  /** Its JSON or form fields. Empty for S3. */
  readonly input: Readonly<Record<string, unknown>>;
}

export interface AwsReply {
  /** 0 cuts the connection, as when an answer is lost. */
  readonly status: number;
  /** Sent as JSON, unless it is a Buffer. */
  readonly body?: unknown;
  readonly headers?: Readonly<Record<string, string>>;
}

/** `next` passes the call on, with another input if one is given. */
export type Interceptor = (
  call: AwsCall,
  next: (input?: AwsCall["input"]) => Promise<AwsReply>,
) => AwsReply | Promise<AwsReply>;

export function awsFailure(status: number, type: string, message = type): AwsReply {
  return { status, body: { __type: type, message }, headers: { "x-amzn-errortype": type } };
}

function isForm(headers: IncomingMessage["headers"]): boolean {
  return headers["content-type"]?.startsWith("application/x-www-form-urlencoded") ?? false;
}

/** The others, such as S3 and STS, answer in XML, and are passed on as they are. */
function speaksJson(service: string, headers: IncomingMessage["headers"]): boolean {
  return service !== "s3" && !isForm(headers);
}

function callOf({ headers, method, url = "" }: IncomingMessage, body: string): AwsCall {
  const [, caller = "", region = "", service = ""] =
    /Credential=([^/]+)\/[^/]+\/([^/]+)\/([^/]+)/.exec(headers.authorization ?? "") ?? [];
  const form = isForm(headers) ? Object.fromEntries(new URLSearchParams(body)) : {};
  const operation =
    form.Action ??
    String(headers["x-amz-target"] ?? "").split(".")[1] ??
    `${method} ${decodeURIComponent(url)}`;
  const input = body !== "" && speaksJson(service, headers) ? JSON.parse(body) : form;
  return { caller, service, region, operation, input };
}

/** Stands in front of an emulator, to record the calls made to it and to answer or delay some. */
export class AwsProxy {
  /** Oldest first, while `recording` is set. */
  readonly calls: AwsCall[] = [];
  recording = true;
  readonly #upstream: string;
  readonly #server: Server = createServer((incoming, response) => void this.#serve(incoming, response));
  readonly #lasting: readonly Interceptor[];
  #interceptors: readonly Interceptor[] = [];
  #turn: Promise<unknown> = Promise.resolve();

  /** The lasting interceptors see a call last, and outlive `reset`. */
  constructor(upstream: string, lasting: readonly Interceptor[] = []) {
    this.#upstream = upstream;
    this.#lasting = lasting;
    // A kept connection that closes as it is reused would show up as a retried call.
    this.#server.keepAliveTimeout = 0;
  }

  /** Gives its URL. */
  async listen(): Promise<string> {
    await once(this.#server.listen(0, "127.0.0.1"), "listening");
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  /** The latest interceptor sees a call first. Gives a function that removes it. */
  intercept(interceptor: Interceptor): () => void {
    this.#interceptors = [interceptor, ...this.#interceptors];
    return () => {
      this.#interceptors = this.#interceptors.filter((other) => other !== interceptor);
    };
  }

  /** Forgets the calls and the interceptors. */
  reset(): void {
    this.calls.length = 0;
    this.#interceptors = [];
  }

  async close(): Promise<void> {
    this.#server.close().closeAllConnections();
    await once(this.#server, "close");
  }

  async #serve(incoming: IncomingMessage, response: ServerResponse): Promise<void> {
    let body: Buffer;
    const pass = async (call: AwsCall, [first, ...rest]: readonly Interceptor[]): Promise<AwsReply> =>
      first
        ? first(call, (input = call.input) => pass({ ...call, input }, rest))
        : this.#inTurn(incoming, call, body);
    let reply: AwsReply;
    try {
      body = await buffer(incoming);
      const call = callOf(incoming, body.toString());
      if (this.recording) this.calls.push(call);
      reply = await pass(call, [...this.#interceptors, ...this.#lasting]);
    } catch (error) {
      reply = awsFailure(500, "InternalFailure", messageOf(error));
    }
    if (reply.status === 0) response.destroy();
    else {
      const content = Buffer.isBuffer(reply.body) ? reply.body : JSON.stringify(reply.body ?? {});
      response.writeHead(reply.status, reply.headers).end(content);
    }
  }

  /** moto checks a condition and writes in two steps, on a thread for each call, so calls take turns. */
  #inTurn(incoming: IncomingMessage, call: AwsCall, body: Buffer): Promise<AwsReply> {
    if (call.input.WaitTimeSeconds) return this.#send(incoming, call, body);
    const reply = this.#turn.then(() => this.#send(incoming, call, body));
    this.#turn = reply.catch(() => {});
    return reply;
  }

  async #send(
    { method, url = "/", headers }: IncomingMessage,
    { service, input }: AwsCall,
    original: Buffer,
  ): Promise<AwsReply> {
    const isJson = speaksJson(service, headers);
    const body = isJson && method !== "GET" ? JSON.stringify(input) : original;
    const outgoing = request(new URL(url, this.#upstream), {
      method,
      agent: false,
      headers: { ...headers, connection: "close", "content-length": Buffer.byteLength(body) },
    });
    const [answer] = (await once(outgoing.end(body), "response")) as [IncomingMessage];
    const [status, content] = [answer.statusCode ?? 500, await buffer(answer)];
    if (!isJson) return { status, body: content };
    const kept = ["x-amzn-errortype", "x-amzn-query-error"].filter((name) => name in answer.headers);
    return {
      status,
      body: JSON.parse(content.toString() || "{}"),
      headers: Object.fromEntries(kept.map((name) => [name, String(answer.headers[name])])),
    };
  }
}
