import { randomUUID } from "node:crypto";
import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { createServer } from "node:https";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import type { UrlResponse } from "../../../events/function-url.ts";
import { jsonBytes } from "../../base/json.ts";
import type { KeyPair } from "../../webhook/listener.ts";
import type { LocalFunction } from "./lambda.ts";

const HOST = "127.0.0.1";
const URL_ID = "abcdefghijklmnopqrstuvwxyz012345";
/** Lambda's limit, which is on the whole event. */
const MAX_EVENT_BYTES = 6 * 2 ** 20;
const TEXT_TYPES = /^(text\/|application\/(json|xml|javascript))/;

export interface UrlRequest {
  readonly method: string;
  /** With the query. */
  readonly url: string;
  readonly headers: IncomingMessage["headers"];
  readonly body: Buffer;
}

/** Payload format 2.0, after "Invoking Lambda function URLs" in Lambda's guide. No real one has been seen. */
export function urlEvent({ method, url, headers, body }: UrlRequest, now = Date.now()): object {
  const [rawPath = "", ...query] = url.split("?");
  const rawQueryString = query.join("?");
  const isBase64Encoded = body.length > 0 && !TEXT_TYPES.test(headers["content-type"] ?? "");
  const [, day, month, year, time] = new Date(now).toUTCString().split(" ");
  return {
    version: "2.0",
    routeKey: "$default",
    rawPath,
    rawQueryString,
    headers,
    ...(rawQueryString && { queryStringParameters: Object.fromEntries(new URLSearchParams(rawQueryString)) }),
    requestContext: {
      accountId: "anonymous",
      apiId: URL_ID,
      domainName: `${URL_ID}.lambda-url.us-east-1.on.aws`,
      domainPrefix: URL_ID,
      http: { method, path: rawPath, protocol: "HTTP/1.1", sourceIp: HOST, userAgent: headers["user-agent"] },
      requestId: randomUUID(),
      routeKey: "$default",
      stage: "$default",
      time: `${day}/${month}/${year}:${time} +0000`,
      timeEpoch: now,
    },
    ...(body.length > 0 && { body: body.toString(isBase64Encoded ? "base64" : "utf8") }),
    isBase64Encoded,
  };
}

export interface FunctionUrl {
  /** With no slash at its end. */
  readonly url: string;
  close(): Promise<void>;
}

export interface FunctionUrlOptions {
  /** For 127.0.0.1. */
  readonly certificate: KeyPair;
  /** Further requests wait their turn, where Lambda would start more instances than one machine holds. */
  readonly instances: number;
}

function refusal(statusCode: number, Message: string): UrlResponse {
  return { statusCode, headers: { "content-type": "application/json" }, body: JSON.stringify({ Message }) };
}

/** A function's URL, on loopback. */
export async function serveFunctionUrl(
  target: LocalFunction,
  { certificate, instances }: FunctionUrlOptions,
): Promise<FunctionUrl> {
  const waiting: (() => void)[] = [];
  let free = instances;
  let isClosed = false;

  async function invoke(request: IncomingMessage): Promise<UrlResponse> {
    const { method = "", url = "", headers } = request;
    const event = urlEvent({ method, url, headers, body: await buffer(request) });
    if (jsonBytes(event) > MAX_EVENT_BYTES) return refusal(413, "Request too large");
    if (--free < 0) await new Promise<void>((turn) => waiting.push(turn));
    const { result, error } = isClosed ? { error: "closed", result: undefined } : await target.invoke(event);
    free++;
    waiting.shift()?.();
    return error === undefined ? (result as UrlResponse) : refusal(502, "Internal Server Error");
  }

  const server = createServer({ ...certificate, keepAliveTimeout: 120_000 }, async (request, response) => {
    const { statusCode, headers, body } = await invoke(request).catch(() => refusal(400, "Bad Request"));
    response.writeHead(statusCode, headers).end(body);
  });
  await once(server.listen(0, HOST), "listening");
  return {
    url: `https://${HOST}:${(server.address() as AddressInfo).port}`,
    async close() {
      isClosed = true;
      server.close().closeAllConnections();
      await once(server, "close");
    },
  };
}
