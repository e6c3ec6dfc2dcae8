import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { silentLogger } from "../../src/engine/logger.ts";
import { BUILT_IN_HANDLERS } from "../../src/handlers/index.ts";
import { chapter } from "../../src/sandbox/tour/chapters/hpa-cleanup.ts";
import { fleetRunner } from "../../src/sandbox/tour/fleet.ts";
import { runSandbox } from "../../src/sandbox/tour/sandbox.ts";
import { runCli, spawnCli } from "../support/cli.ts";

function scratch() {
  const directory = mkdtempSync(join(tmpdir(), "tour-test-"));
  onTestFinished(() => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

/** Whether the API server that the tour announced still listens. */
function isUp(narration: string) {
  const port = Number(/https:\/\/127\.0\.0\.1:(\d+)/.exec(narration)![1]);
  return new Promise((resolve) => {
    const socket = connect(port, "127.0.0.1").on("error", () => resolve(false));
    socket.on("connect", () => resolve(Boolean(socket.destroy())));
  });
}

it("plays every handler, stays up with --keep, and leaves nothing behind or changed", async () => {
  const [home, temporary] = [scratch(), scratch()];
  // Any attempt to use either would fail the command.
  for (const file of ["kubeconfig", "shardloop.yaml"]) writeFileSync(join(home, file), "{ not valid");
  const options = { cwd: home, kubeconfig: join(home, "kubeconfig"), env: { TMPDIR: temporary } };
  const tour = spawnCli(["sandbox", "--keep", "-o", "json"], { ...options, asShipped: true });
  await expect.poll(() => tour.stderr, { timeout: 110_000 }).toMatch(/To stop it|error:/);
  expect(tour.stderr).toContain(`press Ctrl-C here or run: kill ${tour.child.pid}`);

  const { repairs, kubeconfig, config } = JSON.parse(tour.stdout);
  expect(new Set(repairs.map(({ handler }: any) => handler))).toEqual(
    new Set([...BUILT_IN_HANDLERS, "registry"]),
  );
  for (const { outcome, ms } of repairs) expect(tour.stderr).toContain(`${outcome} (${ms} ms)`);
  const plan = await runCli(["plan"], { cwd: home, kubeconfig, env: { SHARDLOOP_CONFIG: config } });
  expect(plan).toMatchObject({ code: 0, stdout: expect.stringContaining("kustomize-controller applied it") });

  expect(await tour.stop("SIGINT")).toMatchObject({ code: 0 });
  expect(await isUp(tour.stderr)).toBe(false);
  expect(readdirSync(temporary)).toEqual([]);
  expect(readdirSync(home).map((file) => readFileSync(join(home, file), "utf8"))).toEqual([
    "{ not valid",
    "{ not valid",
  ]);
});

it("cleans up when it is interrupted while starting", async () => {
  const temporary = scratch();
  const tour = spawnCli(["sandbox"], { env: { TMPDIR: temporary } });
  await expect
    .poll(() => readdirSync(temporary).some((name) => existsSync(join(temporary, name, "etcd.log"))))
    .toBe(true);
  expect(await tour.stop("SIGINT")).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("interrupted"),
  });
  expect(readdirSync(temporary)).toEqual([]);
});

it("fails, naming the repair that did not come, and still cleans up", async () => {
  const said: string[] = [];
  const say = (text: string) => void said.push(text);
  const tour = runSandbox(
    {
      chapters: [chapter],
      runner: {
        description: "nowhere",
        async start({ defer }) {
          defer(() => say("stopped"));
          defer(() => Promise.reject(new Error("a clean-up that fails stops no other")));
          return { flags: [] };
        },
      },
      narrator: { say, chapter() {}, changing() {}, repaired: () => say("repaired") },
      log: silentLogger,
      signal: new AbortController().signal,
      during: (_label, work) => work(),
      patienceMs: 100,
    },
    async () => say("finished"),
  );
  await expect(tour).rejects.toThrow(/The tour failed.*HPA web-primary.*is deleted/);
  expect(said.slice(2)).toEqual(["stopped"]);
  expect(await isUp(said[0]!)).toBe(false);
});

it("serves a second, observed cluster with --fleet", async () => {
  const narrator = { chapter() {}, say() {}, changing() {}, repaired() {} };
  const { signal } = new AbortController();
  const during = <T>(_: string, work: () => Promise<T>) => work();
  const unplayed = {
    ...chapter,
    prepare: async (stage: any) => ({ ...(await chapter.prepare(stage)), async play() {} }),
  };
  let clusters: any[] = [];
  await runSandbox(
    { chapters: [unplayed], runner: fleetRunner, narrator, log: silentLogger, signal, during },
    async ({ config, flags }) => {
      ({ clusters } = JSON.parse(
        (await runCli(["status", "-o", "json", "--config", config, ...flags])).stdout,
      ));
    },
  );
  const served = expect.stringMatching(/up$/);
  expect(
    Object.fromEntries(clusters.map(({ name, state, status }) => [name, [state, status.handlers[0].mode]])),
  ).toEqual({
    first: [served, "apply"],
    second: [served, "observe"],
  });
});
