// What a function that is frozen, or an outage at a bad moment, must not hide or lose.
import { expect, it } from "vitest";
import { systemClock } from "../../src/base/clock.ts";
import { ShardloopError } from "../../src/base/errors.ts";
import { withPin } from "../../src/engine/fleet/pins.ts";
import {
  type ClusterEntry,
  discoverClusters,
  Fleet,
  oweOutsideEvents,
  readHealth,
  resyncCluster,
} from "../../src/engine/index.ts";
import { writeLease } from "../../src/engine/records/lease.ts";
import { resyncFleetOnSchedule } from "../../src/runtime/aws/fleet/resync.ts";
import { countingFreezes } from "../../src/runtime/aws/host/function-clock.ts";
import { Telemetry } from "../../src/runtime/aws/telemetry.ts";
import { MemoryStore } from "../../src/testing/memory-store.ts";
import { fleetSettings, recordingLog } from "./support.ts";

/** In a function, which a test freezes by moving the wall clock. */
function anInstallation(clusters: ClusterEntry[] = [{ name: "eu", context: "eu" }]) {
  const time = { now: 1e12 };
  const clock = countingFreezes({ ...systemClock, now: () => time.now, monotonic: () => 0 });
  const server = { isDown: false, onList() {} };
  function answer<T>(value: T): T {
    if (server.isDown) throw new ShardloopError("KUBE_UNREACHABLE", "The connection was refused.");
    return value;
  }
  const client: any = {
    server: "eu",
    get: async () => answer({ metadata: { uid: "eu" } }),
    async list() {
      server.onList();
      return answer({ items: [], resourceVersion: "1" });
    },
    async close() {},
  };
  const settings = fleetSettings("prod", [{ name: "unused" }]);
  const parts = {
    settings: { ...settings, fleet: { ...settings.fleet!, clusters, discovers: true } },
    store: new MemoryStore(clock),
    bus: { async publish() {}, async schedule() {} },
    clock,
    log: recordingLog().log,
    observer: {},
    connect: async () => client,
  };
  /** The cluster as a new process serves it. */
  const served = async (own = {}) => (await new Fleet({ ...parts, ...own }).clusters()).get("eu")!;
  return { time, server, parts, served };
}

it("stops serving a cluster that was removed while the function was frozen", async () => {
  const { time, parts } = anInstallation([]);
  const fleet = new Fleet(parts);
  await discoverClusters(parts, async () => ({ clusters: [{ name: "a", eks: { name: "a", region: "r" } }] }));
  expect((await fleet.clusters()).size).toBe(1);

  await discoverClusters(parts, async () => ({ clusters: [] }));
  time.now += 60_000;

  expect((await fleet.clusters()).size).toBe(0);
});

it("works on a cluster that came back while the function was frozen", async () => {
  const { time, server, served } = anInstallation();
  const { breaker } = await served();
  server.isDown = true;
  expect(await breaker.isUp()).toBe(false);

  server.isDown = false;
  await (await served()).breaker.check();
  time.now += 60_000;

  expect(await breaker.isUp()).toBe(true);
});

it("still owes an outside event if the cluster fails again while it is being made up for", async () => {
  const { time, server, served } = anInstallation();
  const eu = await served();
  await eu.breaker.check();
  await oweOutsideEvents(eu.engine, ["echo"]);
  time.now += 60_000;
  server.onList = () => {
    server.isDown = true;
  };

  await resyncCluster(eu).catch(() => {});

  expect(await readHealth({ name: "eu", store: eu.engine.store })).toMatchObject({
    state: "down",
    makingUp: ["echo"],
  });
});

it("counts a cluster as unhealthy if resync reaches it and the workers cannot", async () => {
  const { time, parts, served } = anInstallation();
  const worker = await served({ connect: () => Promise.reject(new Error("401")) });
  const report = { at: time.now, watches: [], objectsByShard: {}, unsent: 0, modes: {} };
  const none = { count: 0, examples: [] };
  const lease = { holder: "h", expiresAt: 2e12, report: { ...report, unsharded: none, overlapping: none } };
  await writeLease(worker.engine, lease, () => true);
  // So that catching up need not wait for the workers to hear of it.
  const clock = { ...parts.clock, now: () => (time.now += 2000) };
  const engine = { ...parts, clock };
  const telemetry = new Telemetry({ stack: "s", write() {} });
  const host: any = { engine, telemetry, fleet: new Fleet(engine), discover: async () => false };
  const unhealthy = async () => (await resyncFleetOnSchedule(host, time.now + 3_600_000)).unhealthy;
  expect(await unhealthy()).toEqual([]);

  await worker.breaker.check();

  expect([await unhealthy(), await unhealthy()]).toEqual([["eu"], []]);
});

it("never forgets the name under which a listed cluster keeps its records", () => {
  const pin = (name: string, uid = name) => ({ name, uid, home: `cluster/${uid}/` });
  const pins = [pin("old"), pin("new", "old"), ...Array.from({ length: 1500 }, (_, n) => pin(`gone-${n}`))];
  const kept = withPin(pins, pin("next"), [{ name: "new" }, { name: "next" }]);
  expect(kept.slice(0, 3).map(({ name }) => name)).toEqual(["old", "new", "gone-1"]);
});
