import { createHash } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { create } from "tar";
import { afterEach, beforeEach, describe, expect, it, onTestFinished } from "vitest";
import { stringify } from "yaml";
import { cacheEntry } from "../../src/testing/programs/cache.ts";
import { envtestArchive } from "../../src/testing/programs/envtest.ts";
import { findProgram, type Program } from "../../src/testing/programs/find.ts";
import { etcd, kubeApiserver, kubeScheduler } from "../../src/testing/programs/kubernetes.ts";

let root: string;
let env: NodeJS.ProcessEnv;

beforeEach(() => {
  root = fs.mkdtempSync(join(tmpdir(), "programs test "));
  env = {
    PATH: join(root, "path"),
    SHARDLOOP_CACHE: join(root, "cache"),
    SHARDLOOP_ENVTEST_INDEX: "http://127.0.0.1:1/index.yaml",
    CALLS: join(root, "calls"),
  };
});
afterEach(() => fs.rmSync(root, { recursive: true, force: true }));

const find = (program: Program) => findProgram(program, { env, onInstall() {} });
const calls = () => fs.readFileSync(env.CALLS!, "utf8").trimEnd().split("\n");
const cached = () => fs.readdirSync(env.SHARDLOOP_CACHE!);

function script(path: string, body = "") {
  const file = join(root, path);
  fs.mkdirSync(dirname(file), { recursive: true });
  fs.writeFileSync(file, `#!/bin/sh\nPATH=/usr/bin:/bin\n${body}\n`, { mode: 0o755 });
  return file;
}

/** Stands in for an installer that is given its target directory as the numbered argument. */
const installing = (argument: number, ...names: string[]) =>
  `echo "$(basename "$0") $*" >>"$CALLS"; mkdir -p "$${argument}/bin"; cd "$${argument}/bin"
   for name in ${names.join(" ")}; do printf '#!/bin/sh\\necho "$*" >>"$CALLS"' >$name; chmod +x $name; done`;

describe("a program that the machine has", () => {
  it("comes from KUBEBUILDER_ASSETS before PATH", async () => {
    env.KUBEBUILDER_ASSETS = join(root, "assets");
    const expected = [script("assets/etcd"), script("path/kube-scheduler")];
    script("path/etcd");

    expect([await find(etcd), await find(kubeScheduler)]).toEqual(expected);
  });

  it("must be an executable file that passes the probe", async () => {
    env.PATH = ["directory", "plain", "old", "broken", "new"].map((name) => join(root, name)).join(":");
    fs.mkdirSync(join(root, "directory/etcd"), { recursive: true });
    fs.chmodSync(script("plain/etcd", "echo v2"), 0o644);
    script("old/etcd", "echo v1");
    script("broken/etcd", "echo v2; exit 1");
    const expected = script("new/etcd", "echo v2");

    expect(await find({ ...etcd, probe: { args: ["--version"], prints: /v2/ } })).toBe(expected);
  });
});

describe("an install", () => {
  it.each(["micromamba", "mamba", "conda"])("with %s happens once, from conda-forge alone", async (tool) => {
    const file = script(`path/${tool}`, installing(4, "etcd", "kube-apiserver"));

    const paths = await Promise.all([find(etcd), find(kubeApiserver), find(etcd)]);
    fs.rmSync(file);

    expect(await find(etcd)).toBe(paths[0]);
    expect(calls()).toEqual([
      `${tool} create -y -p ${fs.realpathSync(join(paths[0], "../.."))} --override-channels -c conda-forge kubernetes-server=1.34.3 etcd`,
    ]);
  });

  it("that fails halfway is never used, and says why and what to run", async () => {
    script("path/conda", `${installing(4, "etcd")}; echo disk full >&2; exit 1`);

    await expect(find(etcd)).rejects.toThrow(
      /micromamba create .* kubernetes-server=1.34.3 etcd[\s\S]*disk full/,
    );
    expect(cached()).toEqual([]);
  });

  it("that is aborted tries no other way", async () => {
    script("path/conda", `${installing(4, "etcd")}; exec sleep 600`);
    const stop = new AbortController();
    const announced: string[] = [];
    const finding = findProgram(etcd, {
      env,
      signal: stop.signal,
      onInstall: (line) => announced.push(line),
    });
    await expect.poll(() => fs.existsSync(env.CALLS!)).toBe(true);

    stop.abort(new Error("enough"));

    await expect(finding).rejects.toThrow(/^enough$/);
    expect(announced).toHaveLength(1);
  });

  it("gets past what a killed one left behind", async () => {
    const entry = cacheEntry(env, "kubernetes", etcd.toolset.conda);
    for (const leftover of [`${entry}.lock`, `${entry}.try-killed`]) {
      fs.mkdirSync(join(leftover, "bin"), { recursive: true });
      fs.utimesSync(leftover, 0, 0);
    }
    fs.symlinkSync("deleted", entry);
    script("path/micromamba", installing(4, "etcd"));

    expect(await find(etcd)).toBe(join(entry, "bin", "etcd"));
    expect(cached().filter((name) => /lock|killed/.test(name))).toEqual([]);
  });

  const linter = { name: "lint", toolset: { name: "lint", conda: ["lint"], pip: ["lint[all]"] } };

  it("falls back on pip in a virtual environment", async () => {
    script("path/conda", "exit 1");
    script("path/python3", installing(3, "python", "lint"));

    const venv = fs.realpathSync(join(await find(linter), "../.."));

    expect(calls()).toEqual([`python3 -m venv ${venv}`, "-m pip install --no-input lint[all]"]);
  });

  it("that is impossible names the commands", async () => {
    await expect(find(linter)).rejects.toThrow("python3 -m venv DIR && DIR/bin/pip install 'lint[all]'");
    await expect(find(kubeScheduler)).rejects.toThrow(/^kube-scheduler .*`micromamba create/);
  });
});

describe("the envtest archive", () => {
  async function serve({ listed = envtestArchive, tampered = false, status = 200 } = {}) {
    for (const name of ["etcd", "kube-apiserver"])
      script(`source/controller-tools/envtest/${name}`, `# ${name}`);
    const archive = await create({ gzip: true, cwd: join(root, "source") }, ["controller-tools"]).concat();
    const hash = createHash("sha512")
      .update(archive)
      .update(tampered ? "x" : "")
      .digest("hex");
    const requests: string[] = [];
    const server = createServer(({ url, headers }, response) => {
      requests.push(url!);
      const releases = { "v1.34.1": { [listed]: { hash, selfLink: `http://${headers.host}/release` } } };
      if (url === "/index.yaml") response.end(stringify({ releases }));
      else if (url === "/release") response.writeHead(302, { location: "/blob" }).end();
      else response.writeHead(status).end(archive);
    });
    await once(server.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => void server.close());
    env.SHARDLOOP_ENVTEST_INDEX = `http://127.0.0.1:${(server.address() as AddressInfo).port}/index.yaml`;
    return requests;
  }

  it("is downloaded once when there is no conda", async () => {
    const requests = await serve();

    expect(fs.readFileSync(await find(etcd), "utf8")).toContain("# etcd");
    expect(fs.readFileSync(await find(kubeApiserver), "utf8")).toContain("# kube-apiserver");
    expect(requests).toEqual(["/index.yaml", "/release", "/blob"]);
  });

  it.each([
    [{ tampered: true }, /SHA-512 checksum is not the one in the index/],
    [{ listed: "another.tar.gz" }, /does not list it/],
    [{ status: 503 }, /release answered 503/],
  ])("is refused when %o", async (fault, message) => {
    await serve(fault);

    await expect(find(etcd)).rejects.toThrow(message);
    expect(cached()).toEqual([]);
  });
});
