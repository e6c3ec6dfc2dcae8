import { expect, it } from "vitest";
import { systemClock as clock } from "../../src/base/clock.ts";
import {
  bindCluster,
  type ClusterEntry,
  changePauses,
  discoverClusters,
  Fleet,
  FleetWorker,
  listMembers,
  readDiscovered,
  readPauses,
  Worker,
} from "../../src/engine/index.ts";
import { Metrics } from "../../src/telemetry/metrics.ts";
import { MemoryStore } from "../../src/testing/memory-store.ts";
import { aRequest } from "../runtime/postgres/support.ts";
import { fleetSettings, recordingLog } from "./support.ts";

/** An entry's `context`, or its name in EKS, is its cluster's uid. */
const clusterWith = (uid: string | undefined): any => ({
  server: uid,
  get: async () => ({ metadata: { uid } }),
  async close() {},
});
const found = (name: string, labels = {}) => ({ name, labels, eks: { name, region: "eu-west-1" } });
const KEY = { partition: "history", id: "x" };

function anInstallation() {
  const { log, lines } = recordingLog();
  const shared = { store: new MemoryStore(clock), clock, log };
  const partsWith = (clusters: ClusterEntry[]) => {
    const settings = fleetSettings("prod", [{ name: "unused" }]);
    const connect = async (entry?: ClusterEntry) => clusterWith(entry?.context ?? entry?.eks?.name);
    return {
      ...shared,
      connect,
      bus: {} as any,
      observer: {},
      settings: { ...settings, fleet: { ...settings.fleet!, clusters, discovers: true } },
    };
  };
  return {
    ...shared,
    lines,
    partsWith,
    members: (...clusters: ClusterEntry[]) => listMembers(partsWith(clusters)),
  };
}

it("is a fleet of one without `clusters`, with the store itself and no call to it", async () => {
  const parts = anInstallation().partsWith([]);
  const [settings, store] = [{ ...parts.settings, fleet: undefined }, {} as any];
  const [only, ...others] = await listMembers({ ...parts, settings, store });
  expect([only!.name, only!.settings === settings, only!.store === store, others]).toEqual([
    "prod",
    true,
    true,
    [],
  ]);
});

it("observes what discovery finds until an entry gives it a mode, and keeps the last good list", async () => {
  const at = anInstallation();
  await discoverClusters(at, async () => ({
    clusters: [found("a"), found("b", { team: "x" }), found("c"), found("d")],
  }));
  await discoverClusters(at, () => Promise.reject(new Error("denied")));
  await discoverClusters(at, async () => ({ clusters: [found("not/a/name")] }));
  await discoverClusters(at, async () => ({
    clusters: Array.from({ length: 501 }, (_, n) => found(`c${n}`)),
  }));
  expect((await readDiscovered(at.store))?.failure?.error).toContain("at most 500");

  const members = await at.members(
    { name: "b", mode: "apply", labels: { wave: "1" } },
    { name: "c" },
    { name: "own", eks: found("d").eks },
  );
  expect(
    members.map(({ name, labels, settings }) => [name, labels, settings.handlers.map(({ mode }) => mode)]),
  ).toEqual([
    ["b", { team: "x", wave: "1" }, ["apply", "apply"]],
    ["c", {}, ["observe"]],
    ["own", {}, ["apply"]],
    ["a", {}, ["observe"]],
  ]);
});

it("lets a listed entry take over a cluster that discovery found first, with its records", async () => {
  const at = anInstallation();
  await discoverClusters(at, async () => ({ clusters: [found("a")] }));
  const [listed, discovered] = await at.members({ name: "mine", context: "a" });
  await discovered!.connect({ pin: true });
  await discovered!.store.put(KEY, { value: 1, revision: "1" });
  await listed!.connect({ pin: true });
  expect((await listed!.store.get(KEY))?.value).toBe(1);
  expect((await at.members({ name: "mine", context: "a" })).map(({ name }) => name)).toEqual(["mine"]);
});

it("stops a cluster that discovery no longer finds", async () => {
  const at = anInstallation();
  const fleet = new Fleet(at.partsWith([]));
  await discoverClusters(at, async () => ({ clusters: [found("a"), found("b")] }));
  const [a, b] = [...(await fleet.clusters()).values()];
  await discoverClusters(at, async () => ({ clusters: [found("b")] }));
  expect([...(await fleet.clusters(0)).keys()]).toEqual(["b"]);
  expect([a!.removed.aborted, b!.removed.aborted]).toEqual([true, false]);
  await expect(a!.engine.cluster.serverVersion()).rejects.toMatchObject({ code: "CLUSTER_STOPPED" });
});

it("finds the first cluster's records by its uid, not by its name, and keeps a pause made before it answered", async () => {
  const at = anInstallation();
  await bindCluster({ ...at, cluster: clusterWith("old") });
  await at.store.put(KEY, { value: 1, revision: "1" });
  const [namesake, first] = await at.members(
    { name: "prod", context: "new" },
    { name: "eu", context: "old" },
  );
  await changePauses({ ...first!, clock }, () => ({ echo: { at: 1 } }));
  await Promise.all([namesake!.connect({ pin: true }), first!.connect({ pin: true })]);

  expect([await namesake!.store.get(KEY), (await first!.store.get(KEY))?.value]).toEqual([undefined, 1]);
  expect([await readPauses(namesake!.store), await readPauses(first!.store)]).toEqual([
    {},
    { echo: { at: 1 } },
  ]);
  expect(at.lines).toMatchObject([{ cluster: "eu", formerly: "prod" }]);
});

it("pins nothing for a twin, so that its entry can be corrected", async () => {
  const at = anInstallation();
  const both = await at.members({ name: "a", context: "1" }, { name: "b", context: "1" });
  const tries = await Promise.allSettled(both.map((member) => member.connect({ pin: true })));
  expect(tries).toMatchObject([{ status: "fulfilled" }, { reason: { code: "CLUSTER_LISTED_TWICE" } }]);
  const [, corrected] = await at.members({ name: "a", context: "1" }, { name: "b", context: "2" });
  expect((await corrected!.connect({ pin: true })).server).toBe("2");
});

it("sets aside only another installation's requests, also while configs differ", async () => {
  const parts = anInstallation().partsWith([{ name: "eu", context: "1" }]);
  const deliveries = [
    { cluster: "gone", fleet: "prod" },
    { cluster: "eu", fleet: "other" },
    { cluster: "other" },
  ].map((where) => ({
    request: aRequest("web", where),
    redelivered: false,
  }));
  const alone = new Worker(
    { ...parts, cluster: clusterWith("1"), settings: { ...parts.settings, fleet: undefined } },
    "a",
  );
  for (const worker of [new FleetWorker(new Fleet(parts), "a"), alone])
    expect(await worker.handleBatch(deliveries)).toEqual(["done", "rejected", "rejected"]);
});

it("leaves no gauge of a removed cluster, and keeps the others'", async () => {
  const { settings } = anInstallation().partsWith([]);
  const fleet = new Metrics(settings);
  const none = { count: 0, examples: [] };
  const [eu] = ["eu", "us"].map((cluster) => {
    const own = new Metrics(settings, { fleet, cluster });
    own.clusterChecked({ state: "up", since: 1 });
    const watches = [
      { handler: "echo", resource: "configmaps", state: "watching" as const, lastContactAt: 1 },
    ];
    own.forwarderReported({
      at: 1,
      modes: {},
      watches,
      objectsByShard: {},
      unsharded: none,
      overlapping: none,
      unsent: 0,
    });
    return own;
  });
  eu!.clusterRemoved();
  const gauges = (await fleet.registry.getMetricsAsJSON()).filter(({ name }) => !name.endsWith("_total"));
  const clusters = gauges.flatMap(({ values }) => values.map(({ labels }) => labels.cluster));
  expect(clusters).toEqual(Array(7).fill("us"));
});
