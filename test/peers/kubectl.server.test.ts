import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer, type RequestListener } from "node:http";
import { createServer as createTlsServer, request } from "node:https";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { afterAll, beforeAll, beforeEach, describe, expect, it, onTestFinished } from "vitest";
import { stringify } from "yaml";
import { connectKubeconfig } from "../../src/kube/auth/kubeconfig.ts";
import { resolveObject } from "../../src/ops/names.ts";
import { type ControlPlane, startControlPlane } from "../../src/testing/control-plane.ts";
import { findProgram } from "../../src/testing/programs/find.ts";
import { aCrd } from "../handlers/quota/fixtures.ts";
import { makeAuthority } from "../kube/certificates.ts";
import { closeAfterTest, listen } from "../kube/support.ts";
import { kubectl } from "./programs.ts";

const EXEC_VERSION = "client.authentication.k8s.io/v1";
const REVIEW = { apiVersion: "authentication.k8s.io/v1", kind: "SelfSubjectReview", metadata: {} };
const REVIEWS = {
  group: "authentication.k8s.io",
  version: "v1",
  kind: REVIEW.kind,
  plural: "selfsubjectreviews",
  namespaced: false,
};
const root = mkdtempSync(join(tmpdir(), "shardloop-kubectl-"));
const pem = (file: string) => readFileSync(join(root, file), "utf8");
const base64 = (content: string) => Buffer.from(content).toString("base64");

let plane: ControlPlane;
let kubectlPath: string;
let home: string;

beforeAll(async () => {
  kubectlPath = await findProgram(kubectl);
  const issue = await makeAuthority(root);
  issue("carol");
  issue("middle");
  const names = [
    "-addext",
    "subjectAltName=DNS:chain.test,IP:127.0.0.1",
    "-addext",
    "basicConstraints=CA:FALSE",
  ];
  writeFileSync(join(root, "chain.crt"), issue("leaf", "middle", ...names).cert + pem("middle.crt"));
  plane = await startControlPlane({
    users: { alice: [] },
    apiServerFlags: [
      `--client-ca-file=${join(root, "ca.crt")}`,
      `--tls-sni-cert-key=${join(root, "chain.crt")},${join(root, "leaf.key")}:chain.test`,
    ],
  });
});
afterAll(async () => {
  await plane?.stop();
  rmSync(root, { recursive: true });
});
beforeEach(() => {
  home = mkdtempSync(join(root, "home-"));
});

function write(name: string, content: string | Buffer): string {
  mkdirSync(dirname(join(home, name)), { recursive: true });
  writeFileSync(join(home, name), content, { mode: 0o700 });
  return join(home, name);
}

const token = () => plane.tokenFor("alice");

/** Alice's kubeconfig. A value that starts with `=` is written bare. */
function config({ cluster = {}, user = { token: token() }, ...more }: any = {}): string {
  const server = { server: plane.server, "certificate-authority-data": base64(plane.ca), ...cluster };
  const document = {
    "current-context": "main",
    contexts: [{ name: "main", context: { cluster: "c", user: "u" } }],
    clusters: [{ name: "c", cluster: server }],
    users: [{ name: "u", user }],
    ...more,
  };
  return stringify(document, { lineWidth: 0 }).replaceAll(": =", ": ");
}

const NO_AUTHORITY = { "certificate-authority-data": undefined };
const insecure = (value: string) =>
  config({ cluster: { ...NO_AUTHORITY, "insecure-skip-tls-verify": value } });
/** Asks for the certificate that `middle` issued. */
const trusting = (authority: string) =>
  config({ cluster: { "tls-server-name": "chain.test", "certificate-authority-data": base64(authority) } });
const credential = (more: object = {}, status: object = {}) => ({
  apiVersion: EXEC_VERSION,
  kind: "ExecCredential",
  status: { token: token(), ...status },
  ...more,
});

function plugin({
  prints = JSON.stringify(credential()),
  before = "",
  cluster = {},
  exec = {},
} = {}): string {
  write("bin/plugin", `#!/bin/sh\n${before}\n/bin/cat ${write("output", prints)}\n`);
  const user = {
    exec: { apiVersion: EXEC_VERSION, command: "./bin/plugin", interactiveMode: "Never", ...exec },
  };
  return config({ cluster, user });
}

/** A child that holds standard error until the test's folder is gone. */
const lingering = () => `(while [ -d ${home} ]; do sleep 0.2; done) >/dev/null &`;

/** Like `kubectl proxy`: it logs in as Alice for those whom it admits. */
const asAlice =
  (authorization?: string): RequestListener =>
  (asked, answer) => {
    if (asked.headers.authorization !== authorization) return void answer.writeHead(401).end();
    const headers = { "content-type": "application/json", authorization: `Bearer ${token()}` };
    const passed = request(plane.server + asked.url, {
      method: asked.method,
      ca: plane.ca,
      headers,
      agent: false,
    });
    asked.pipe(
      passed.on("response", (reply) => reply.pipe(answer.writeHead(reply.statusCode!, reply.headers))),
    );
  };
const plainFront = async () => `http://127.0.0.1:${await listen(createServer(asAlice()))}`;
const leaf = () => ({ cert: pem("chain.crt"), key: pem("leaf.key") });

async function tlsProxy(): Promise<string> {
  const proxy = createTlsServer(leaf()).on("connect", (_, client) => {
    const upstream = connect(Number(new URL(plane.server).port), "127.0.0.1");
    const close = () => [client.destroy(), upstream.destroy()];
    client.write("HTTP/1.1 200 OK\r\n\r\n");
    client.on("error", close).on("close", close).pipe(upstream).on("error", close).pipe(client);
  });
  return `https://127.0.0.1:${await listen(proxy)}`;
}

type Content = string | Buffer;
type Row = [
  what: string,
  make: () => Content | Promise<Content>,
  more?: { env?: () => object; user?: string },
];

const WORKS: Row[] = [
  ["a token", () => config()],
  ["a root authority", () => trusting(pem("ca.crt"))],
  ["an intermediate authority", () => trusting(pem("middle.crt"))],
  ["the server's own certificate as the authority", () => trusting(pem("leaf.crt"))],
  [
    "a damaged certificate ahead of the authority",
    () => trusting(pem("carol.crt").replace(/\n.{64}/, "\nAAAA") + pem("ca.crt")),
  ],
  [
    "an authority with CRLF and a preamble",
    () => trusting(`Issued by IT\n${pem("ca.crt")}`.replaceAll("\n", "\r\n")),
  ],
  [
    "an authority in SSL_CERT_FILE",
    () => trusting(""),
    { env: () => ({ SSL_CERT_FILE: join(root, "ca.crt") }) },
  ],
  [
    "an authority in SSL_CERT_DIR",
    () => trusting(""),
    { env: () => ({ SSL_CERT_DIR: dirname(write("certs/it.pem", pem("ca.crt"))) }) },
  ],
  [
    "an empty authority file",
    () => config({ cluster: { ...NO_AUTHORITY, "certificate-authority": write("ca.crt", "") } }),
    { env: () => ({ SSL_CERT_FILE: write("system.crt", plane.ca) }) },
  ],
  [
    "base64 over several lines",
    () => config({ cluster: { "certificate-authority-data": base64(plane.ca).replace(/.{76}/g, "$&\n") } }),
  ],
  ...["yes", "On", "Y", "TRUE"].map(
    (word): Row => [`insecure-skip-tls-verify: ${word}`, () => insecure(`=${word}`)],
  ),
  ["insecure-skip-tls-verify: no", () => config({ cluster: { "insecure-skip-tls-verify": "=no" } })],
  [
    "UTF-16, as PowerShell writes",
    () => Buffer.from(`\ufeff${config().replaceAll("\n", "\r\n")}`, "utf16le"),
  ],
  ["a second document", () => `---\n${config()}---\nother: 1\n`],
  [
    "an empty list item and a nameless one",
    () =>
      config({
        users: [null, { name: "u", user: { token: token() } }],
        contexts: [{}, { name: "main", context: { cluster: "c", user: "u" } }],
      }),
  ],
  [
    "an extension with no body or no name",
    () => config({ cluster: { extensions: [{ name: "a" }, { extension: {} }] } }),
  ],
  [
    "300 aliases of one user",
    () => {
      const user = { token: token() };
      return config({ users: ["u", ...Array(300).keys()].map((name) => ({ name: `${name}`, user })) });
    },
  ],
  ["a left-over client-key", () => config({ user: { token: token(), "client-key": "absent.key" } })],
  [
    "a certificate and its key in one file",
    () => {
      const both = write("carol.pem", pem("carol.key") + pem("carol.crt"));
      return config({ user: { "client-certificate": both, "client-key": both } });
    },
    { user: "carol" },
  ],
  [
    "impersonation with an empty extra",
    () => config({ user: { token: plane.tokenFor("admin"), as: "alice", "as-user-extra": { scope: null } } }),
  ],
  ["a server with a closing slash", () => config({ cluster: { server: `${plane.server}/` } })],
  [
    "a password in the server's URL",
    async () => {
      const port = await listen(createTlsServer(leaf(), asAlice(`Basic ${base64("me:p@ss")}`)));
      const server = `https://me:p%40ss@127.0.0.1:${port}`;
      return config({
        cluster: { server, "certificate-authority-data": base64(pem("ca.crt")) },
        user: {
          exec: null,
          "client-certificate": join(root, "carol.crt"),
          "client-key": join(root, "carol.key"),
        },
      });
    },
  ],
  [
    "plain HTTP with a user that is not defined",
    async () => config({ cluster: { server: await plainFront() }, users: [] }),
  ],
  [
    "plain HTTP with left-over TLS and login settings",
    async () =>
      config({
        cluster: { server: await plainFront(), "insecure-skip-tls-verify": true },
        user: { "auth-provider": { name: "gcp" } },
      }),
  ],
  [
    "an https proxy under the cluster's authority",
    async () =>
      config({
        cluster: {
          "proxy-url": await tlsProxy(),
          "certificate-authority-data": base64(plane.ca + pem("ca.crt")),
        },
      }),
  ],
  [
    "an https proxy with insecure-skip-tls-verify",
    async () =>
      config({
        cluster: { ...NO_AUTHORITY, "proxy-url": await tlsProxy(), "insecure-skip-tls-verify": true },
      }),
  ],
  ["a plugin that prints JSON", () => plugin()],
  [
    "a plugin that prints YAML",
    () => plugin({ prints: stringify(credential({}, { expirationTimestamp: "2999-01-01T00:00:00Z" })) }),
  ],
  ["a plugin that omits kind", () => plugin({ prints: JSON.stringify(credential({ kind: undefined })) })],
  [
    "a plugin that prints a byte order mark",
    () => plugin({ prints: `\ufeff${JSON.stringify(credential(), null, "\t")}` }),
  ],
  ["a plugin that leaves a child holding stderr", () => plugin({ before: lingering() })],
  ["a plugin that logs 2 MiB", () => plugin({ before: "yes debug | head -c 2097152 >&2" })],
  [
    "a plugin with an empty argument and variable",
    () =>
      plugin({
        before: '[ "$#$A" = 1 ] && printenv A >&2 || exit 1',
        exec: { args: [null], env: [{ name: "A" }] },
      }),
  ],
  [
    "a plugin that is given a PATH without itself",
    () => plugin({ exec: { command: "plugin", env: [{ name: "PATH", value: "/absent" }] } }),
    { env: () => ({ PATH: join(home, "bin") }) },
  ],
  [
    "a plugin that is told of flags written as yes",
    () =>
      plugin({
        before: `for flag in '"audit":true' '"disable-compression":true'; do echo "$KUBERNETES_EXEC_INFO" | grep -q "$flag" || exit 1; done`,
        cluster: {
          "disable-compression": "=on",
          extensions: [{ name: "client.authentication.k8s.io/exec", extension: { audit: "=yes" } }],
        },
        exec: { provideClusterInfo: "=yes" },
      }),
  ],
];

const FAILS: Row[] = [
  ["another authority", () => trusting(plane.ca)],
  ["a sibling of the intermediate authority", () => trusting(pem("carol.crt"))],
  [
    "an authority that is only damaged certificates",
    () => trusting("-----BEGIN CERTIFICATE-----\nAAAA\n"),
    { env: () => ({ SSL_CERT_FILE: join(root, "ca.crt") }) },
  ],
  ["no authority", () => trusting("")],
  ["insecure-skip-tls-verify: off, and no authority", () => insecure("=off")],
  ["insecure-skip-tls-verify: 'yes'", () => insecure("='yes'")],
  [
    "an https proxy under another authority",
    async () => config({ cluster: { "proxy-url": await tlsProxy() } }),
  ],
  [
    "a plugin that prints another kind",
    () => plugin({ prints: JSON.stringify(credential({ kind: "Secret" })) }),
  ],
  [
    "a plugin that omits apiVersion",
    () => plugin({ prints: JSON.stringify(credential({ apiVersion: undefined })) }),
  ],
  ["a plugin that fails and leaves a child", () => plugin({ before: `${lingering()}\nexit 1` })],
];

/** Who the API server takes each for. A refusal gives undefined. */
async function logIn([, make, { env: more } = {}]: Row) {
  onTestFinished(() => rmSync(home, { recursive: true }));
  const kubeconfig = write("config", await make());
  const env = { HOME: home, PATH: process.env.PATH, ...more?.() };
  const path = `/apis/${REVIEW.apiVersion}/${REVIEWS.plural}`;
  const args = [
    "--kubeconfig",
    kubeconfig,
    "create",
    "--raw",
    path,
    "-f",
    write("review", JSON.stringify(REVIEW)),
  ];
  const child = spawn(kubectlPath, args, { env, stdio: ["ignore", "pipe", "ignore"] });
  const [output, [code]] = await Promise.all([text(child.stdout), once(child, "exit")]);
  const userOf = (review: any) => review.status.userInfo.username;
  const own = await connectKubeconfig({ kubeconfig, env })
    .then((cluster) =>
      closeAfterTest(cluster).create(REVIEWS, REVIEW, { signal: AbortSignal.timeout(15_000) }),
    )
    .then(userOf, ({ code = "no answer" }) => (String(code).startsWith("KUBE") ? undefined : code));
  return { kubectl: code === 0 ? userOf(JSON.parse(output)) : undefined, shardloop: own };
}

describe("kubectl and shardloop", () => {
  it.each(WORKS)("both log in with %s", async (...row) => {
    const user = row[2]?.user ?? "alice";
    expect(await logIn(row)).toEqual({ kubectl: user, shardloop: user });
  });

  it.each(FAILS)("both refuse %s", async (...row) => {
    expect(await logIn(row)).toEqual({ kubectl: undefined, shardloop: undefined });
  });

  it("know a custom resource by its short name and its singular", async () => {
    const crd = aCrd("Gadget", "example.com");
    Object.assign(crd.spec.names, { shortNames: ["gd"], singular: "gizmo" });
    const gadget = {
      apiVersion: "example.com/v1",
      kind: "Gadget",
      metadata: { name: "one", namespace: "default" },
    };
    await plane.apply([crd, gadget]);
    for (const name of ["gd/one", "gd.example.com/one", "gizmo/one"]) {
      const args = ["--kubeconfig", plane.kubeconfig, "get", name, "-o", "jsonpath={.kind}"];
      const child = spawn(kubectlPath, args, { env: { HOME: home }, stdio: ["ignore", "pipe", "ignore"] });
      const named = { text: name, namespace: undefined, defaultNamespace: "default" };
      const [theirs, { object }] = await Promise.all([
        text(child.stdout),
        resolveObject(named, [await plane.typeOf(gadget)], "kind", plane.cluster),
      ]);
      expect([theirs, object.kind]).toEqual(["Gadget", "Gadget"]);
    }
  });
});
