import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { requestSchema } from "../../events/request.ts";
import { ShardloopError } from "../../src/base/errors.ts";
import { smokeLines } from "../../src/cli/terminal/views/smoke.ts";
import { listItems, smokeRequest, Worker } from "../../src/engine/index.ts";
import { readLease, writeLease } from "../../src/engine/records/lease.ts";
import { ApiError } from "../../src/kube/errors.ts";
import { brokenConfigReport, smokeTest } from "../../src/ops/smoke/installation.ts";
import { type SmokeOptions, smokeCluster } from "../../src/ops/smoke/smoke.ts";
import { aHandler, virtualEngine } from "../engine/virtual.ts";

const PRIVATE =
  "arn:aws:iam::111122223333:role/payroll https://admin:hunter2@db.corp.example:5432 AKIAIOSFODNN7EXAMPLE Secret/payroll";
const LEAK = /arn:|111122223333|payroll|hunter2|corp\.example|AKIA/;

const never = () => new Promise<never>(() => {});
const failing = (error: unknown) => () => Promise.reject(error);

async function installation(watchState = "watching") {
  const virtual = virtualEngine([aHandler("keeper", () => ({}))]);
  const { engine } = virtual;
  const none = { count: 0, examples: [] };
  const watches: any = [{ handler: "keeper", resource: "payroll", state: watchState, error: PRIVATE }];
  const at = engine.clock.now();
  const report = {
    at,
    modes: {},
    watches,
    objectsByShard: {},
    unsharded: none,
    overlapping: none,
    unsent: 0,
  };
  await writeLease(engine, { holder: PRIVATE, expiresAt: at + 60_000, report }, () => true);

  /** `operator` replaces what the command sees, and not the worker. */
  async function smoke(operator: object = {}, options: Partial<SmokeOptions> = {}) {
    let legs: any[] | undefined;
    void smokeCluster({ ...engine, ...operator }, { waitMs: 20_000, ...options }).then((found) => {
      legs = found;
    });
    await virtual.runFor(20_001);
    expect(legs, "it must end within its time").toBeDefined();
    expect(JSON.stringify(legs)).not.toMatch(LEAK);
    return legs!;
  }
  return { ...virtual, smoke };
}

const failuresOf = (legs: any[]) => legs.flatMap(({ leg, code }) => (code ? `${leg} ${code}` : []));

it("times each leg, and leaves only a record that expires", async () => {
  const { engine, smoke, runFor, reports } = await installation();
  const slowly =
    (call: any, ms: number) =>
    async (...args: any[]) => {
      await new Promise((resolve) => engine.clock.after(ms, resolve));
      return call(...args);
    };
  const { publish } = engine.bus;
  engine.cluster.get = slowly(engine.cluster.get, 70);
  engine.store.put = slowly(engine.store.put.bind(engine.store), 30);
  const bus = { publish: slowly((all: any) => void engine.clock.after(400, () => publish(all)), 10) };

  expect(await smoke({ bus })).toEqual([
    { leg: "forwarder", status: "ok", ms: 0 },
    { shard: "a", leg: "publish", status: "ok", ms: 10 },
    { shard: "a", leg: "delivery", status: "ok", ms: 401 },
    { shard: "a", leg: "checkpoint", status: "ok", ms: 30 },
    { shard: "a", leg: "cluster", status: "ok", ms: 70 },
  ]);
  expect(reports).toEqual([]);
  expect((await listItems(engine.store, "smoke").next()).done).toBe(false);
  await runFor(10 * 60_000);
  expect((await listItems(engine.store, "smoke").next()).done).toBe(true);
});

describe("names the leg that failed, and quotes no error", () => {
  const deaf = { bus: { publish: async () => {} } };
  const denied = new ShardloopError("AWS_DENIED", PRIVATE);
  it.each<[string, (engine: any) => [object?, Partial<SmokeOptions>?] | undefined, string]>([
    ["the store hangs", () => [{ store: { get: never } }], "store TIMEOUT"],
    ["the store throws text", () => [{ store: { get: failing(PRIVATE) } }], "store UNEXPECTED"],
    ["the bus refuses", () => [{ bus: { publish: failing(denied) } }], "publish AWS_DENIED"],
    ["the bus hangs", () => [{ bus: { publish: never } }], "publish TIMEOUT"],
    [
      "an error's code is private",
      () => [{ bus: { publish: failing(new ShardloopError(PRIVATE, PRIVATE)) } }],
      "publish UNEXPECTED",
    ],
    ["nothing is delivered", () => [deaf], "delivery NO_ANSWER"],
    ["the runtime knows why", () => [deaf, { findBreak: async () => "RULE_BROKEN" }], "delivery RULE_BROKEN"],
    ["the runtime cannot look", () => [deaf, { findBreak: failing(denied) }], "delivery NO_ANSWER"],
    [
      "the answers cannot be read",
      ({ store }) => [{ store: { get: store.get.bind(store), list: failing(denied) } }],
      "store AWS_DENIED",
    ],
    [
      "reading the answers hangs",
      ({ store }) => [{ store: { get: store.get.bind(store), list: never } }],
      "store TIMEOUT",
    ],
    [
      "the running config lacks the shard",
      ({ settings }) => [{ settings: { ...settings, shards: [{ name: "team-111122223333" }] } }],
      "delivery OTHER_SHARD",
    ],
    [
      "the cluster's name differs",
      ({ settings }) => [{ settings: { ...settings, clusterName: "payroll" } }],
      "cluster OTHER_CLUSTER_NAME",
    ],
    [
      "the worker is forbidden",
      ({ cluster }) => void Object.assign(cluster, { get: failing(new ApiError(403, PRIVATE)) }),
      "cluster KUBE_403",
    ],
    [
      "the API server hangs",
      ({ cluster }) => void Object.assign(cluster, { get: never }),
      "cluster KUBE_UNREACHABLE",
    ],
    [
      "the worker reaches another cluster",
      ({ store }) =>
        void store.put(
          { partition: "control", id: "cluster" },
          { value: { format: 1, uid: PRIVATE }, revision: "r" },
        ),
      "cluster WRONG_CLUSTER",
    ],
    [
      "the worker's second write fails",
      ({ store }) => {
        const put = store.put.bind(store);
        store.put = (key: any, write: any) => (write.value.result ? Promise.reject(denied) : put(key, write));
        return undefined;
      },
      "checkpoint NO_RESULT",
    ],
  ])("when %s", async (_, prepare, expected) => {
    const { engine, smoke } = await installation();
    expect(failuresOf(await smoke(...(prepare(engine) ?? [])))).toEqual([expected]);
  });

  it("when a watch is stalled", async () => {
    expect(failuresOf(await (await installation("stalled")).smoke())).toEqual(["forwarder WATCH_STALLED"]);
  });

  it.each([
    [true, ["forwarder NO_FORWARDER"]],
    [false, ["forwarder NO_FORWARDER", "delivery NO_ANSWER"]],
  ])(
    "when the lease of a killed process runs out during the wait (needed: %s)",
    async (needsForwarder, expected) => {
      const { smoke, runFor } = await installation();
      await runFor(55_000);
      expect(failuresOf(await smoke(deaf, { needsForwarder }))).toEqual(expected);
    },
  );

  it.each([
    { lease: "is being renewed", renewed: true, expected: [] },
    { lease: "stays as it is", renewed: false, expected: ["forwarder NO_FORWARDER"] },
  ])("by whether a lease that has lapsed by this machine's clock $lease", async ({ renewed, expected }) => {
    const { engine, smoke } = await installation();
    const lease = (await readLease(engine.store))!;
    const renew = () => {
      const at = engine.clock.now() - 25_000;
      return writeLease(
        engine,
        { ...lease, expiresAt: at + 10_000, report: { ...lease.report, at } },
        () => true,
      );
    };
    await renew();
    if (renewed) engine.clock.after(2000, renew);
    expect(failuresOf(await smoke({}, { needsForwarder: true }))).toEqual(expected);
  });

  it("when the runtime knows that the lease's holder is dead", async () => {
    const { smoke } = await installation();
    const legs = await smoke(
      { bus: { publish: never } },
      { needsForwarder: true, isStopped: async () => true },
    );
    expect(failuresOf(legs)).toEqual(["forwarder NO_FORWARDER"]);
  });

  it("when the config file is missing", () => {
    const report = brokenConfigReport(join(import.meta.dirname, "payroll.yaml"));
    expect(failuresOf([...report.legs])).toEqual(["config NO_CONFIG"]);
    expect(JSON.stringify(report)).not.toMatch(LEAK);
  });

  it("when the store cannot be opened", async () => {
    const open = failing(new ShardloopError("AWS_NO_STACK", PRIVATE));
    const report = await smokeTest({} as any, { name: "aws", open, messages: {} as any });
    expect(failuresOf([...report.legs])).toEqual(["store AWS_NO_STACK"]);
    const printed = JSON.stringify([report, smokeLines(report)]);
    expect(printed).toContain("Failed: store.");
    expect(printed).not.toMatch(LEAK);
  });
});

it("is dropped, and is no dead letter, for a worker that knows only handlers", async () => {
  const { engine } = await installation();
  const request = requestSchema.parse(JSON.parse(JSON.stringify(smokeRequest(engine, "a", "x"))));
  const unknown = { ...request, handler: `${request.handler}-of-a-later-version` };
  expect(await new Worker(engine, "a").handleBatch([{ request: unknown, redelivered: false }])).toEqual([
    "done",
  ]);
});
