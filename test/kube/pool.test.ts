import { once } from "node:events";
import { createServer } from "node:http";
import { connect, type Socket } from "node:net";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { MAX_POOLED_CONNECTIONS } from "../../src/kube/limits.ts";
import { Transport } from "../../src/kube/transport.ts";
import { aForgetfulServer, closeAfterTest, failureOf, listen } from "./support.ts";

const GET = { method: "GET", path: "/" } as const;

describe("connections", () => {
  it("are limited in number, and closing fails the requests that wait for one without sending them", async () => {
    let calls = 0;
    const port = await listen(createServer(() => calls++));
    const transport = new Transport({ server: `http://127.0.0.1:${port}` });
    const failures = Array.from({ length: MAX_POOLED_CONNECTIONS + 5 }, () => failureOf(transport.send(GET)));
    await expect.poll(() => calls).toBe(MAX_POOLED_CONNECTIONS);
    await transport.close();
    expect(new Set((await Promise.all(failures)).map(({ code }) => code))).toEqual(new Set(["KUBE_CLOSED"]));
    expect(calls).toBe(MAX_POOLED_CONNECTIONS);
  });

  it.each([
    { after: "a read has found one dead", wait: (transport: Transport) => transport.send(GET) },
    { after: "a freeze, though no timer has run", wait: () => vi.setSystemTime(Date.now() + 60_000) },
  ])("that were purged take no write after $after", async ({ wait }) => {
    const server = await aForgetfulServer();
    const transport = closeAfterTest(new Transport({ server: server.url }));
    await server.openSockets(10, () => transport.send(GET));
    server.forget();
    onTestFinished(() => void vi.useRealTimers());

    await wait(transport);

    expect((await transport.send({ method: "PATCH", path: "/", body: "{}" })).status).toBe(200);
  });

  it("are given up when a reply's body stalls", async () => {
    const server = Object.assign(await aForgetfulServer(), { stalls: true });
    const transport = closeAfterTest(new Transport({ server: server.url }));

    expect((await failureOf(transport.send({ ...GET, timeoutMs: 50 }))).message).toContain("within 0.05s");
  });

  it("are used again through a proxy", async () => {
    const port = await listen(createServer((_, response) => response.end("hello")));
    let tunnels = 0;
    const proxy = createServer().on("connect", (_, socket: Socket) => {
      tunnels++;
      socket.write("HTTP/1.1 200 OK\r\n\r\n");
      const upstream = connect(port, "127.0.0.1");
      const close = () => [socket.destroy(), upstream.destroy()];
      socket.on("error", close).on("close", close).pipe(upstream).on("error", close).pipe(socket);
    });
    const transport = closeAfterTest(
      new Transport({ server: `http://127.0.0.1:${port}`, proxy: `http://127.0.0.1:${await listen(proxy)}` }),
    );
    const replies = [await transport.send(GET), await transport.send(GET), await transport.send(GET)];
    expect([replies.map(({ body }) => body), tunnels]).toEqual([Array(3).fill("hello"), 1]);
  });

  it("to a proxy that never answers are given up", async () => {
    const proxy = createServer();
    const address = `127.0.0.1:${await listen(proxy)}`;
    const transport = closeAfterTest(
      new Transport({ server: `https://${address}`, proxy: `http://${address}`, timeoutMs: 300 }),
    );
    const failure = failureOf(transport.send({ ...GET, timeoutMs: 60_000 }));
    const [, socket] = await once(proxy, "connect");
    await once(socket.resume(), "end");
    socket.destroy();
    expect((await failure).message).toContain("no connection within 0.3s");
  });
});
