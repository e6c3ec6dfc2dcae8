import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createSecureServer, type ServerHttp2Stream } from "node:http2";
import { createServer } from "node:https";
import { connect, createServer as createTcpServer, type Socket } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it, onTestFinished, vi } from "vitest";
import { ConfigMap } from "../../src/api/kinds.ts";
import { connectKubeconfigText } from "../../src/kube/auth/kubeconfig.ts";
import { createCluster } from "../../src/kube/client.ts";
import type { Cluster } from "../../src/kube/cluster.ts";
import { PING_INTERVAL_MS } from "../../src/kube/http2-pool.ts";
import { MAX_UNSHARED_WATCHES } from "../../src/kube/limits.ts";
import { sharedPlane } from "../support/servers.ts";
import { makeAuthority } from "./certificates.ts";
import { closeAfterTest, listen } from "./support.ts";

/** Passes TCP on and counts the connections. `silence` makes those that exist lose all that they carry. */
async function aRelay(port: number) {
  const sockets = new Set<Socket>();
  const server = createTcpServer((socket) => {
    sockets.add(socket);
    const upstream = connect(port, "127.0.0.1");
    const close = () => [socket.destroy(), upstream.destroy(), sockets.delete(socket)];
    socket.on("error", close).on("close", close).pipe(upstream).on("error", close).pipe(socket);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const silence = () => {
    for (const socket of sockets) socket.unpipe().resume();
  };
  onTestFinished(() => void server.close());
  return { port: (server.address() as any).port, sockets, silence };
}

/** Resolves once it is open. `ended` gives its error, if any. */
async function aWatch(cluster: Cluster, namespace: string, resourceVersion = "1") {
  const names: string[] = [];
  const stop = new AbortController();
  let onOpen = () => {};
  const opened = new Promise<void>((resolve) => {
    onOpen = resolve;
  });
  const read = async () => {
    const options = { namespace, resourceVersion, timeoutSeconds: 600, onOpen, signal: stop.signal };
    for await (const { object } of cluster.watch(ConfigMap, options)) names.push(object.metadata.name);
  };
  const ended: Promise<any> = read().catch((error) => error);
  await Promise.race([opened, ended.then((error) => Promise.reject(error))]);
  return { names, ended, stop };
}

const watchesOf = (cluster: Cluster, count: number, resourceVersion?: string) =>
  Promise.all(Array.from({ length: count }, (_, n) => aWatch(cluster, `n${n}`, resourceVersion)));

it("keeps 300 watches of single namespaces on 35 sockets, and lets go of them all", async () => {
  const plane = await sharedPlane();
  const namespace = await plane.createNamespace();
  const { port } = new URL(plane.server);
  const relay = await aRelay(Number(port));
  const kubeconfig = readFileSync(plane.kubeconfig, "utf8").replace(`:${port}`, `:${relay.port}`);
  const cluster = closeAfterTest(await connectKubeconfigText(kubeconfig));
  const { resourceVersion } = await plane.cluster.list(ConfigMap, { namespace });

  const others = await watchesOf(cluster, 299, resourceVersion);
  const last = await aWatch(cluster, namespace, resourceVersion);
  // Larger than a stream's window.
  const data = { text: "x".repeat(600_000) };
  await plane.apply([{ apiVersion: "v1", kind: "ConfigMap", metadata: { namespace, name: "large" }, data }]);

  expect(relay.sockets.size).toBe(MAX_UNSHARED_WATCHES + 3);
  await expect.poll(() => last.names).toEqual(["large"]);
  for (const { stop } of [...others, last]) stop.abort();
  await expect.poll(() => relay.sockets.size).toBe(0);
});

describe("a watch past the limit", () => {
  const directory = mkdtempSync(join(tmpdir(), "shardloop-http2-"));
  let certificate: { cert: string; key: string };
  beforeAll(async () => {
    certificate = (await makeAuthority(directory))("server", "ca", "-addext", "subjectAltName=IP:127.0.0.1");
  });
  afterAll(() => rmSync(directory, { recursive: true }));

  function clientOf(port: number) {
    const ca = readFileSync(join(directory, "ca.crt"), "utf8");
    return closeAfterTest(createCluster({ server: `https://127.0.0.1:${port}`, tls: { ca } }));
  }

  /** With every unshared connection taken. */
  async function anHttp2Server(maxConcurrentStreams = 100) {
    const streams: ServerHttp2Stream[] = [];
    const options = { ...certificate, allowHTTP1: true, settings: { maxConcurrentStreams } };
    const server = createSecureServer(options, (request, response) => {
      if (request.httpVersionMajor === 2) streams.push(request.stream);
      response.writeHead(200).write("\n");
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void server.close());
    const relay = await aRelay((server.address() as any).port);
    const cluster = clientOf(relay.port);
    await watchesOf(cluster, MAX_UNSHARED_WATCHES);
    return { cluster, relay, streams };
  }

  it("takes a connection of its own if the server speaks only HTTP/1.1", async () => {
    const port = await listen(createServer(certificate, (_, response) => response.flushHeaders()));
    const relay = await aRelay(port);

    await watchesOf(clientOf(relay.port), MAX_UNSHARED_WATCHES + 3);

    await expect.poll(() => relay.sockets.size).toBe(MAX_UNSHARED_WATCHES + 3);
  });

  it("keeps to the server's limit, and neither a reset nor a GOAWAY ends another watch", async () => {
    const { cluster, relay, streams } = await anHttp2Server(2);
    const [reset, kept] = [await aWatch(cluster, "a"), await aWatch(cluster, "b")];
    await aWatch(cluster, "c");
    expect(relay.sockets.size).toBe(MAX_UNSHARED_WATCHES + 2);

    streams[0]!.on("error", () => {}).destroy(new Error("Reset"));
    expect(await reset.ended).toMatchObject({ code: "KUBE_UNREACHABLE" });
    streams[1]!.session!.goaway();
    const object = { metadata: { name: "late", resourceVersion: "2" } };
    streams[1]!.end(`${JSON.stringify({ type: "ADDED", object })}\n`);

    expect([await kept.ended, kept.names]).toEqual([undefined, ["late"]]);
  });

  it("fails when its connection stops answering, and is then opened on a new one", async () => {
    const { cluster, relay, streams } = await anHttp2Server();
    vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
    onTestFinished(() => void vi.useRealTimers());
    const { ended } = await aWatch(cluster, "a");

    relay.silence();
    vi.advanceTimersByTime(2 * PING_INTERVAL_MS);

    expect((await ended).message).toContain("stopped answering");
    await aWatch(cluster, "a");
    expect(streams).toHaveLength(2);
  });
});
