import { once } from "node:events";
import { createServer, type IncomingHttpHeaders } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";

function plain(attributes: any[]): Record<string, any> {
  const unwrap = (value: any): unknown => value.arrayValue?.values.map(unwrap) ?? Object.values(value)[0];
  return Object.fromEntries(attributes.map(({ key, value }) => [key, unwrap(value)]));
}

/** An OTLP/HTTP receiver on loopback. It decodes JSON, and keeps protobuf as it came. */
export async function startCollector() {
  const requests: { path?: string; headers: IncomingHttpHeaders; body: string }[] = [];
  const server = createServer(async (request, response) => {
    requests.push({ path: request.url, headers: request.headers, body: (await buffer(request)).toString() });
    response.end();
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    requests,
    spans: (): any[] =>
      requests
        .flatMap(({ body }) => JSON.parse(body).resourceSpans)
        .flatMap(({ resource, scopeSpans }) =>
          scopeSpans[0].spans.map((span: any) => ({
            ...span,
            attributes: plain(span.attributes),
            resource: plain(resource.attributes),
          })),
        ),
    close: () => server.close().closeAllConnections(),
  };
}
