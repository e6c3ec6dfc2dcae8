import { mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, it, onTestFinished } from "vitest";
import { allow, ConfigMap, defineHandler, patch } from "../../src/api/index.ts";
import { systemClock } from "../../src/base/clock.ts";
import { changePauses, readLease, silentLogger } from "../../src/engine/index.ts";
import { writeLease } from "../../src/engine/records/lease.ts";
import { smokeTest } from "../../src/ops/smoke/installation.ts";
import { connectorFor } from "../../src/runtime/connect.ts";
import { localRuntime, openStateDir } from "../../src/runtime/local/index.ts";
import { postgresRuntime } from "../../src/runtime/postgres/index.ts";
import type { ControlPlane } from "../../src/testing/index.ts";
import { TWO_SHARDS, workbench } from "../engine/support.ts";
import { settingsFor } from "../runtime/postgres/support.ts";
import { runCli } from "../support/cli.ts";
import { faults } from "../support/fault-proxy.ts";
import { startFleetFront } from "../support/fleet-front.ts";
import { sharedPlane, sharedPostgres } from "../support/servers.ts";

const marker = defineHandler({
  name: "marker",
  for: ConfigMap,
  permissions: [allow(ConfigMap, "patch")],
  reconcile: (map) => ({ actions: [patch(map, { data: { seen: "yes" } }, "mark it")] }),
});

const summary = ({ legs }: any) =>
  legs.map(({ shard = "", leg, code = "ok" }: any) => `${shard} ${leg} ${code}`.trim());
const passing = (shard: string) =>
  ["publish", "delivery", "checkpoint", "cluster"].map((leg) => `${shard} ${leg} ok`);

let plane: ControlPlane;
beforeAll(async () => {
  plane = await sharedPlane();
});

it("proves a paused installation in observe mode from the command line, and fails once it has stopped", async () => {
  const bench = await workbench(plane);
  await bench.start(marker, { mode: "observe", shards: TWO_SHARDS });
  await changePauses(bench.local.engine, () => ({ "*": { at: 1 } }));
  const config = join(bench.stateDir, "shardloop.yaml");
  writeFileSync(config, JSON.stringify({ shards: TWO_SHARDS, handlers: { "hpa-cleanup": {} } }));
  const smoke = (...more: string[]) =>
    runCli(["doctor", "--smoke", "--config", config, "--state-dir", bench.stateDir, ...more]);
  const writes = async () =>
    (await plane.auditLog()).filter(
      ({ verb, user }) => !/^(get|list|watch)$/.test(verb) && !user.username?.startsWith("system:"),
    );
  const before = await writes();

  const running = await smoke("-o", "json");

  expect(summary(JSON.parse(running.stdout))).toEqual([
    "store ok",
    "forwarder ok",
    ...passing("a"),
    ...passing("b"),
  ]);
  expect(JSON.parse(running.stdout).legs[1].modes).toEqual(["observe"]);
  expect(running).toMatchObject({ code: 0, stderr: "" });
  expect(await writes()).toEqual(before);
  await expect.poll(() => bench.local.queues.depth("a")).toEqual({ backlog: 0, deadLetters: 0 });

  const lease = await readLease(bench.local.engine.store);
  await bench.local.stop();
  // What a process that was killed leaves behind.
  const state = (await openStateDir(bench.stateDir))!;
  await writeLease(
    { ...state, clock: systemClock },
    { ...lease!, expiresAt: Date.now() + 60_000 },
    () => true,
  );
  await state.close();
  const stopped = await smoke();

  expect(stopped).toMatchObject({ code: 1, stderr: "" });
  expect(stopped.stdout).toMatch(
    /FAILED +forwarder .*NO_FORWARDER.*\n +Remedy: Start "shardloop run".*\n\nFailed: forwarder\.\n$/,
  );
});

it("names the shard that no replica works on", async () => {
  const settings = settingsFor(marker, await plane.createNamespace(), { shards: TWO_SHARDS });
  const runtime = postgresRuntime((await sharedPostgres()).url, { settings } as any);
  const replica = await runtime.start({
    cluster: plane.cluster,
    log: silentLogger,
    observer: {},
    shards: ["a"],
  });
  onTestFinished(() => replica.stop());
  await replica.ready;
  // Time passes only once the working shard has answered.
  const open = async () => {
    const state = (await runtime.open())!;
    let skippedMs = 0;
    const list: typeof state.store.list = async (...args) => {
      const page = await state.store.list(...args);
      if (page.items.some(({ value }: any) => value.result)) skippedMs = 20_000;
      return page;
    };
    const store: any = { get: state.store.get.bind(state.store), list };
    return { ...state, store, clock: { ...systemClock, monotonic: () => performance.now() + skippedMs } };
  };

  const report = await smokeTest(settings, { ...runtime, open });

  expect(report.legs.at(-1)?.remedy).toContain("--shard");
  expect(summary(report)).toEqual([
    "store ok",
    "forwarder ok",
    ...passing("a"),
    "b publish ok",
    "b delivery NO_ANSWER",
  ]);
});

it("tests each cluster of a fleet, and puts one that is down first", async () => {
  const front = await startFleetFront([plane], ["eu", "prod-111122223333"]);
  onTestFinished(() => front.stop());
  front.clusters[1]!.fail(faults.reply(503, {}));
  const settings = settingsFor(marker, await plane.createNamespace(), { clusters: front.entries });
  const setup: any = { settings };
  const runtime = localRuntime({ stateDir: mkdtempSync(join(plane.directory, "state-")) }, setup);
  const fleet = await runtime.startFleet!({
    connect: connectorFor({}, setup),
    log: silentLogger,
    observer: {},
  });
  onTestFinished(() => fleet.stop());
  const smoke = async (cluster?: string) =>
    (await smokeTest(settings, runtime, { cluster })).legs.map(({ cluster = "", leg, code = "ok" }) =>
      `${cluster} ${leg} ${code}`.trim(),
    );
  const healthy = ["eu forwarder ok", ...passing("eu")];

  await expect.poll(() => smoke("eu")).toEqual(["store ok", ...healthy]);
  expect(await smoke()).toEqual(["store ok", "#2 forwarder CLUSTER_DOWN", ...healthy]);
  expect(await smoke("mars")).toEqual(["store ok", "config NO_CLUSTER"]);
});

it("logs one id for a change in the forwarder and in the worker", async () => {
  const bench = await workbench(plane);
  await bench.start(marker);

  await bench.put("web");

  const fieldsOf = (start: string) =>
    JSON.parse(bench.logs.find((line) => line.startsWith(start))?.replace(/^[^{]*/, "") ?? "{}");
  await expect
    .poll(() => fieldsOf("patched").changes)
    .toContainEqual(expect.stringMatching(/^[0-9a-f]{12}$/));
  expect(fieldsOf("requested")).toMatchObject({
    source: `configmaps/${bench.namespace}/web`,
    changes: fieldsOf("patched").changes,
  });
});
