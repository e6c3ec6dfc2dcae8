import { once } from "node:events";
import { createServer, type Server } from "node:http";
import type { AddressInfo, Socket } from "node:net";
import { onTestFinished } from "vitest";
import type { Manifest, ResourceType } from "../../src/kube/objects.ts";

/** What a call throws. Fails the test if it throws nothing. */
export function failureOf(call: Promise<unknown>): Promise<any> {
  return call.then(
    (result) => Promise.reject(new Error(`Expected a failure, but got ${JSON.stringify(result)}`)),
    (error) => error,
  );
}

export async function collect<T>(items: AsyncIterable<T>): Promise<T[]> {
  const all: T[] = [];
  for await (const item of items) all.push(item);
  return all;
}

export function closeAfterTest<T extends { close(): unknown }>(resource: T): T {
  onTestFinished(async () => void (await resource.close()));
  return resource;
}

/** Listens on loopback until the test ends, and returns the port. */
export async function listen(server: Server): Promise<number> {
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return (server.address() as AddressInfo).port;
}

/** Answers `{}`. After `forget` it resets each older socket at its next request, as a NAT gateway does. */
export async function aForgetfulServer() {
  const known = new Set<Socket>();
  const held: (() => void)[] = [];
  let wanted = 0;
  const server = createServer((request, response) => {
    if (!known.has(request.socket)) return void request.socket.resetAndDestroy();
    if (self.stalls) return void response.writeHead(200, { "content-length": 2 }).write("{");
    if (held.push(() => response.end("{}")) < wanted) return;
    wanted = 0;
    for (const answer of held.splice(0)) answer();
  }).on("connection", (socket) => known.add(socket));
  server.keepAliveTimeout = 0;
  const self = {
    url: `http://127.0.0.1:${await listen(server)}`,
    /** Sends the headers and half of each body. */
    stalls: false,
    forget: () => known.clear(),
    /** Answers none of so many calls until all have come. */
    openSockets(count: number, call: () => Promise<unknown>) {
      wanted = count;
      return Promise.all(Array.from({ length: count }, () => call()));
    },
  };
  return self;
}

/** A CRD with no schema and no subresource. The type's own version is the stored one. */
export function crdFor({ group, version, kind, plural }: ResourceType, ...otherVersions: string[]): Manifest {
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  const versions = [...otherVersions, version].map((name) => ({
    name,
    served: true,
    storage: name === version,
    schema,
  }));
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.${group}` },
    spec: { group, scope: "Namespaced", names: { kind, plural }, versions },
  };
}
