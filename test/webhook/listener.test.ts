import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { Agent, request } from "node:https";
import { connect as connectPlain } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { connect } from "node:tls";
import { expect, it, onTestFinished } from "vitest";
import { makeCertificate } from "../../src/webhook/certificate.ts";
import { type ListenerOptions, listen, type Responder } from "../../src/webhook/listener.ts";
import { makeAuthority } from "../kube/certificates.ts";

const host = "127.0.0.1";
const certificate = await makeCertificate([host]);
const echo: Responder = async ({ body, timeoutMs }) => ({
  status: 200,
  body: JSON.stringify({ bytes: body.length, about: timeoutMs && Math.ceil(timeoutMs / 10_000) * 10 }),
});

async function start(options: Partial<ListenerOptions> = {}, responder = echo) {
  const route = (path: string) => (path === "/hook" ? responder : undefined);
  const listener = await listen({ host, port: 0, certificate, route, ...options });
  onTestFinished(() => listener.close());
  const target = { host, port: listener.port, ca: certificate.cert };
  const send = async (body = "{}", more: object = {}) => {
    const call = request({ ...target, method: "POST", path: "/hook", agent: false, ...more }).end(body);
    const [response] = await once(call, "response");
    call.on("error", () => {});
    return { status: response.statusCode, body: await text(response) };
  };
  const raw = async (bytes: string) => {
    const socket = connect(target).on("error", () => {});
    await once(socket, "secureConnect");
    socket.write(bytes);
    return socket;
  };
  return { listener, send, raw };
}

const head = (header: string) => `POST /hook HTTP/1.1\r\nHost: a\r\n${header}\r\n\r\n`;

it("answers a hook with the caller's timeout, and nothing else", async () => {
  const { send } = await start();
  expect(await send("{}", { path: "/hook?timeout=10s" })).toEqual({
    status: 200,
    body: '{"bytes":2,"about":10}',
  });
  expect((await send("{}", { path: "/other" })).status).toBe(404);
  expect((await send("", { method: "GET" })).status).toBe(405);
  const health = await send("", { method: "GET", path: "/healthz" });
  expect(JSON.parse(health.body)).toEqual({ certificate: certificate.cert });
});

it("keeps the text of its own failure from the caller", async () => {
  const { send } = await start({}, () => Promise.reject(new Error("hunter2")));
  expect(await send()).toEqual({
    status: 500,
    body: `{"message":"The review failed. See shardloop's log."}`,
  });
});

it.each([
  { body: "is declared too large", bytes: head("Content-Length: 11"), status: 413 },
  {
    body: "grows too large",
    bytes: `${head("Transfer-Encoding: chunked")}b\r\n12345678901\r\n`,
    status: 413,
  },
  { body: "never ends", bytes: `${head("Content-Length: 5")}1`, status: 408 },
])("answers $status and hangs up when a body $body", async ({ bytes, status }) => {
  const { raw } = await start({ limits: { bodyBytes: 10, bodyTimeoutMs: status === 408 ? 10 : 60_000 } });
  expect(await text(await raw(bytes))).toContain(`HTTP/1.1 ${status} `);
});

it("limits the large bodies that it holds, takes small ones meanwhile, and finishes reviews as it closes", async () => {
  const held = new EventTarget();
  const { send, listener } = await start({ limits: { totalBytes: 150_000 } }, async (call) => {
    if (call.body.startsWith("hold")) {
      held.dispatchEvent(new Event("held"));
      await once(held, "go");
    }
    return echo(call);
  });
  const large = "x".repeat(100_000);
  expect((await send(large)).status).toBe(200);
  const first = send(`hold${large}`);
  await once(held, "held");
  expect((await send(large.slice(0, 66_000))).status).toBe(503);
  expect((await send("x".repeat(60_000))).status).toBe(200);
  const closing = listener.close();
  held.dispatchEvent(new Event("go"));
  expect((await first).status).toBe(200);
  await closing;
});

it("closes the longest silent connection to make room for a review", async () => {
  const { listener, send, raw } = await start({ limits: { connections: 2 } });
  const silent = connectPlain(listener.port, host).resume();
  const closed = once(silent, "close");
  await once(silent, "connect");
  const slow = await raw("POST /hook HT");
  expect((await send()).status).toBe(200);
  await closed;
  slow.write("TP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n");
  expect(await text(slow)).toContain("HTTP/1.1 200");
});

it("hangs up on a caller that never begins its handshake", async () => {
  const { listener } = await start({ limits: { handshakeTimeoutMs: 10 } });
  expect(await text(connectPlain(listener.port, host))).toBe("");
});

it("ends each connection after its next review once it drains", async () => {
  const { listener, raw } = await start();
  const socket = await raw(head("Content-Length: 0"));
  expect(String((await once(socket, "data"))[0])).toMatch(/connection: keep-alive/i);
  listener.drain();
  socket.write(head("Content-Length: 0"));
  expect(await text(socket)).toMatch(/^HTTP\/1.1 200.*connection: close/is);
});

it("takes reviews only from clients with the right authority and name", async () => {
  const directory = mkdtempSync(join(tmpdir(), "shardloop-clients-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const issue = await makeAuthority(directory);
  const clientCa = readFileSync(join(directory, "ca.crt"), "utf8");
  const { send, listener } = await start({ clientCa, clientNames: ["api-server"] });
  const anyName = await start({ clientCa });
  const apiServer = issue("api-server");
  const statuses = async (...clients: object[]) =>
    (await Promise.all(clients.map((client) => send("{}", client)))).map(({ status }) => status);
  expect(await statuses(apiServer, issue("kubelet"), certificate, {})).toEqual([200, 401, 401, 401]);
  expect((await send("", { method: "GET", path: "/healthz" })).status).toBe(200);
  // Its second connection resumes the first one's TLS session.
  const agent = new Agent();
  for (const _ of [1, 2]) expect((await anyName.send("{}", { agent })).status).toBe(401);
  expect((await anyName.send("{}", apiServer)).status).toBe(200);
  listener.renew(certificate, certificate.cert);
  expect(await statuses(apiServer)).toEqual([401]);
});
