import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { allow, apply, ConfigMap, defineHandler, prune } from "../../src/api/index.ts";
import { systemClock as clock } from "../../src/base/clock.ts";
import { configSchema } from "../../src/config/schema.ts";
import { toSettings } from "../../src/config/settings.ts";
import {
  type Connector,
  changePauses,
  deliverToFleet,
  fleetStoreOf,
  listDeletions,
  listMembers,
  newRequest,
  readBudget,
  readCheckpoint,
  readHealth,
  readLease,
  type Settings,
  silentLogger,
} from "../../src/engine/index.ts";
import { connectKubeconfig } from "../../src/kube/auth/kubeconfig.ts";
import type { RunningFleet } from "../../src/ops/runtime.ts";
import { copyState } from "../../src/runtime/index.ts";
import { startLocal, startLocalFleet } from "../../src/runtime/local/host.ts";
import { openStateDir } from "../../src/runtime/local/index.ts";
import { startFleetReplica } from "../../src/runtime/postgres/replica.ts";
import { type MetricsServer, serveMetrics } from "../../src/telemetry/server.ts";
import { type ControlPlane, startControlPlane } from "../../src/testing/index.ts";
import { releases } from "../release/checkout.ts";
import { Installation } from "../release/installation.ts";
import { loadStateDirectory } from "../release/recorded.ts";
import { jsonLines } from "../release/telemetry.ts";
import { aName, connectionTo } from "../runtime/postgres/support.ts";
import { faults } from "../support/fault-proxy.ts";
import {
  type FleetFront,
  type FrontedCluster,
  frontCluster,
  startFleetFront,
} from "../support/fleet-front.ts";
import { LEAN_FLAGS, sharedPlane, sharedPostgres } from "../support/servers.ts";
import { describeCommands } from "./commands.ts";
import { eventually, fleetSettings, NAMESPACE, recordingLog } from "./support.ts";

let planes: ControlPlane[];
let front: FleetFront;
let [eu, us, ap]: FrontedCluster[] = [];

beforeAll(async () => {
  const another = () => startControlPlane({ apiServerFlags: LEAN_FLAGS });
  planes = await Promise.all([sharedPlane(), another(), another()]);
  await Promise.all(
    planes.map((plane) =>
      plane.apply({ apiVersion: "v1", kind: "Namespace", metadata: { name: NAMESPACE } }),
    ),
  );
  front = await startFleetFront(planes, ["eu", "us", "ap"]);
  [eu, us, ap] = front.clusters;
});

afterAll(() => Promise.all([front?.stop(), ...planes.slice(1).map((plane) => plane.stop())]));

const connect: Connector = (entry) => connectKubeconfig({ kubeconfig: entry!.kubeconfig });
const entryOf = (cluster: FrontedCluster | undefined, more: object = {}) => ({
  name: cluster!.name,
  kubeconfig: cluster!.kubeconfig,
  ...more,
});
const refTo = (name: string) => ({ group: "", kind: "ConfigMap", namespace: NAMESPACE, name });
const want = (cluster: FrontedCluster | undefined, name: string, want: string) =>
  cluster!.plane.apply({
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { name, namespace: NAMESPACE },
    data: { want },
  });
const dataOf = async (cluster: FrontedCluster | undefined, name: string) =>
  ((await cluster!.plane.cluster.get(ConfigMap, refTo(name))) as ConfigMap | undefined)?.data;
const got = async (cluster: FrontedCluster | undefined, name: string) => (await dataOf(cluster, name))?.got;

/** One installation's story, so each test builds on those before it. */
describe.sequential("three clusters", () => {
  const name = aName();
  const { log, lines } = recordingLog();
  let stateDir: string;
  let settings: Settings;
  let running: RunningFleet;
  let metrics: MetricsServer;

  const engineOf = (cluster: string) => running.fleet.known.find((one) => one.name === cluster)!.engine;
  const health = (cluster: string) => readHealth({ name: cluster, store: engineOf(cluster).store });
  const checkpoint = (cluster: string, object: string) =>
    readCheckpoint(engineOf(cluster).store, "echo", refTo(object));
  const outcome = async (cluster: string, object: string) =>
    (await checkpoint(cluster, object))?.last?.outcome;
  const request = (cluster: string, object: string) =>
    newRequest(engineOf(cluster), { handler: "echo", object: refTo(object), shard: "default" }, "manual");
  const probe = async (path: string) => {
    const response = await fetch(metrics.url + path);
    return { status: response.status, text: await response.text() };
  };
  const threeClusters = () => [
    entryOf(eu, { labels: { wave: "1" } }),
    entryOf(us, { labels: { wave: "2" } }),
    entryOf(ap, { mode: "observe" }),
  ];

  async function restartWith(clusters: object[]) {
    await Promise.all([running?.stop(), metrics?.close()]);
    settings = fleetSettings(name, clusters, { deletesPerHour: 2, fleetDeletesPerHour: 3 });
    metrics = await serveMetrics("127.0.0.1:0", settings);
    running = await startLocalFleet({ settings, stateDir, connect, log, observer: metrics.observer });
    await running.ready;
    metrics.started(running.queues);
  }

  beforeAll(async () => {
    stateDir = mkdtempSync(join(planes[0]!.directory, "state-"));
    await restartWith(threeClusters());
  });
  afterAll(() => Promise.all([running?.stop(), metrics?.close()]));

  it("reconciles objects of one name apart, each under its cluster's labels and mode", async () => {
    await Promise.all([eu, us, ap].map((cluster) => want(cluster, "web", "pilot")));
    await eventually(() => dataOf(eu, "web")).toEqual({
      want: "pilot",
      got: "pilot in eu, wave 1",
      pilot: "yes",
    });
    await eventually(() => got(us, "web")).toBe("pilot in us, wave 2");
    await eventually(() => outcome("ap", "web")).toBe("observed");
    expect([(await dataOf(us, "web"))?.pilot, await dataOf(ap, "web")]).toEqual([
      undefined,
      { want: "pilot" },
    ]);
    const uids = await Promise.all(
      ["eu", "us", "ap"].map(async (cluster) => (await checkpoint(cluster, "web"))?.uid),
    );
    expect(new Set(uids).size).toBe(3);
    expect((await readLease(engineOf("us").store))?.report.modes).toEqual({ echo: "apply" });
    expect((await probe("/metrics")).text).toMatch(
      /^shardloop_writes_total\{cluster="us",controller="echo",.*\} 1$/m,
    );
  });

  it("keeps a budget for each cluster, under one for the fleet", async () => {
    const held = async (cluster: string, names: string[]) =>
      (await Promise.all(names.map((one) => checkpoint(cluster, one)))).flatMap((one) =>
        one?.last?.outcome === "over-budget" ? one.last.message! : [],
      );
    await Promise.all(["a", "b", "c"].map((one) => want(eu, one, "delete")));
    await eventually(() => held("eu", ["a", "b", "c"])).toEqual([
      expect.stringContaining("raise limits.deletesPerHour"),
    ]);
    await eventually(
      async () => (await readBudget(fleetStoreOf(running.engine!.store), clock.now())).spent,
    ).toBe(2);
    await Promise.all(["a", "b"].map((one) => want(us, one, "delete")));
    await eventually(() => held("us", ["a", "b"])).toEqual([
      expect.stringContaining("raise limits.fleetDeletesPerHour"),
    ]);
    // The deletion that the fleet held has cost its cluster nothing.
    await eventually(async () => (await readBudget(engineOf("us").store, clock.now())).spent).toBe(1);
  });

  it("serves the others while one hangs, and records its work and its outside events as owed", async () => {
    us!.fail();
    const names = ["k", "l", "m", "n", "o", "p"];
    await Promise.all([...names, "unrequested"].map((one) => want(us, one, "later")));
    await running.fleet.parts.bus.publish(names.map((one) => request("us", one)));
    await want(eu, "web", "more");
    await eventually(() => got(eu, "web")).toBe("more in eu, wave 1");

    await eventually(() => health("us")).toMatchObject({ state: "down", code: "CLUSTER_SILENT" });
    await eventually(() => running.queues.depth("default")).toEqual({ backlog: 0, deadLetters: 0 });
    for (const one of names) expect((await checkpoint("us", one))?.due).toBeDefined();
    const deliveries = await deliverToFleet(running.fleet, [{ source: "test" } as any]);
    expect(deliveries.map(({ cluster, owed, requested }) => [cluster, owed, requested.length > 0])).toEqual([
      ["eu", undefined, true],
      ["us", true, false],
      ["ap", undefined, true],
    ]);
  });

  it("shows that it is down, and asks for no restart", async () => {
    expect(await probe("/healthz")).toEqual({
      status: 503,
      text: expect.stringMatching(/^the cluster us went down .* did not answer.*\n$/),
    });
    expect([(await probe("/livez")).status, (await probe("/readyz")).status]).toEqual([200, 200]);
    const { text } = await probe("/metrics");
    expect(text.match(/^shardloop_cluster_up.*/gm)).toEqual(
      ['eu"} 1', 'us"} 0', 'ap"} 1'].map((end) => `shardloop_cluster_up{cluster="${end}`),
    );
    expect(text).not.toMatch(/^shardloop_watch_state\{cluster="us"/m);
    expect((await readLease(engineOf("us").store))?.expiresAt).toBeLessThanOrEqual(clock.now());
  });

  it("starts while that one refuses its credentials, and refuses a twin and a rebuilt cluster alone", async () => {
    us!.fail(faults.reply(401));
    ap!.uid = "rebuilt";
    await restartWith([{ name: "twin", kubeconfig: eu!.plane.kubeconfig }, ...threeClusters()]);
    const codes = await Promise.all(
      ["twin", "eu", "us", "ap"].map(async (cluster) => (await health(cluster))?.code),
    );
    expect(codes).toEqual(["CLUSTER_LISTED_TWICE", undefined, "KUBE_401", "WRONG_CLUSTER"]);
    expect(lines).toContainEqual(
      expect.objectContaining({ cluster: "twin", message: expect.stringContaining("is refused") }),
    );
    await want(eu, "web", "again");
    await eventually(() => got(eu, "web")).toBe("again in eu, wave 1");
    ap!.uid = undefined;
  });

  it("catches up once it is back", async () => {
    const before = (await checkpoint("us", "web"))!.version;
    us!.recover();
    await eventually(() => health("us")).toEqual({ state: "up", since: expect.any(Number) });
    for (const one of ["k", "p", "unrequested"])
      await eventually(() => got(us, one)).toBe("later in us, wave 2");
    // Nothing but the outside event asks for this one.
    await eventually(async () => (await checkpoint("us", "web"))!.version).toBeGreaterThan(before);
  });

  it("holds a cluster that is added to a paused fleet, drops a removed one's requests, and keeps its manifests", async () => {
    const late = await frontCluster("late", ap!.plane, "late");
    onTestFinished(() => late.proxy.stop());
    const stray = request("us", "web");
    await changePauses({ store: fleetStoreOf(running.engine!.store), clock }, () => ({ "*": { at: 1 } }));
    await restartWith([entryOf(eu, { labels: { wave: "1" } }), entryOf(late)]);
    await running.fleet.parts.bus.publish([stray]);
    await eventually(() => outcome("late", "web")).toBe("paused");
    await eventually(() => running.queues.depth("default")).toEqual({ backlog: 0, deadLetters: 0 });

    const members = await listMembers({ ...running.fleet.parts });
    const removed = members.filter((member) => member.removed);
    expect(removed.map((member) => member.name).sort()).toEqual(["ap", "us"]);
    const saved = [];
    for await (const { object } of listDeletions(removed.find((one) => one.name === "us")!.store))
      saved.push(object.kind);
    expect(saved).toEqual(["ConfigMap"]);
    await changePauses({ store: fleetStoreOf(running.engine!.store), clock }, () => ({}));
    await running.stop();
    expect(lines.filter(({ formerly }) => formerly)).toEqual([]);
  });

  it("is copied into PostgreSQL, where two replicas go on with it", async () => {
    const { url } = await sharedPostgres();
    settings = fleetSettings(name, threeClusters(), { deletesPerHour: 2, fleetDeletesPerHour: 3 });
    await copyState({ stateDir, store: url }, { settings, log });
    const replicas = await Promise.all(
      [1, 2].map(() =>
        startFleetReplica({ settings, connection: connectionTo(url), connect, log, observer: {} }),
      ),
    );
    onTestFinished(async () => void (await Promise.all(replicas.map((replica) => replica.stop()))));
    running = replicas[0]!;
    await running.ready;
    expect((await readBudget(engineOf("eu").store, clock.now())).spent).toBe(2);

    // Neither a waiting request nor a timer may take the place of another cluster's.
    const timers = ["eu", "us"].map((cluster) => ({
      ...request(cluster, "same"),
      cause: "timer",
      version: 1,
    }));
    for (const timer of timers) await running.fleet.parts.bus.schedule(timer, 600_000);
    const rows = await (await sharedPostgres()).query(
      `SELECT key FROM shardloop_${name}.messages WHERE request LIKE '%"same"%'`,
    );
    expect(rows).toHaveLength(2);
    await Promise.all([eu, us].map((cluster) => want(cluster, "web", "shared")));
    await eventually(() => Promise.all([got(eu, "web"), got(us, "web")])).toEqual([
      "shared in eu, wave 1",
      "shared in us, wave 2",
    ]);
  });
});

it.each(releases)(
  "grows from the store of %s, though its cluster is down at the first start",
  async (release) => {
    const at = new Installation(planes[0]!, release, "local");
    await loadStateDirectory(at);
    const file = join(at.cwd, "shardloop.yaml");
    const clusters = [us!, eu!].map(({ name, kubeconfig }) => ({
      name,
      kubeconfig: relative(at.cwd, kubeconfig),
    }));
    writeFileSync(file, JSON.stringify({ ...JSON.parse(readFileSync(file, "utf8")), clusters }));
    eu!.fail(faults.drop);
    const { child, printed } = await at.startEngine();
    onTestFinished(() => void child.kill("SIGKILL"));
    const state = (await openStateDir(join(at.cwd, ".shardloop")))!;
    onTestFinished(() => state.close());
    const ref = (name: string) => ({ ...refTo(name), namespace: at.name });

    await eventually(() => state.queues.depth("main")).toEqual({ backlog: 0, deadLetters: 0 });
    expect((await readCheckpoint(state.store, "chores", ref("queued")))?.pending).toBeDefined();
    expect(await at.marked()).toEqual([]);

    eu!.recover();
    await eventually(() => at.marked()).toEqual(expect.arrayContaining(["due", "queued"]));
    // These wait for what the release stored: a pause, a slot and a handler's own state.
    for (const name of ["paused", "waiter", "not-due"]) expect(await at.marked()).not.toContain(name);
    expect(jsonLines(printed.stderr).filter(({ formerly }) => formerly)).toMatchObject([
      { cluster: "eu", formerly: at.name },
    ]);
    const settings = fleetSettings(at.name, clusters);
    const members = await listMembers({ settings, store: state.store, clock, log: silentLogger, connect });
    const budgets = await Promise.all(
      members.map(async ({ name, store }) => [name, (await readBudget(store, clock.now())).spent]),
    );
    expect(budgets).toEqual([
      ["us", 0],
      ["eu", 1],
    ]);
  },
);

it("keeps what it made with owner: false when it grows, and prunes that in its own cluster alone", async () => {
  const namespace = "fleet-growing";
  const map = (name: string, data = {}) => ({
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { name, namespace },
    data,
  });
  const maker = defineHandler({
    name: "maker",
    for: ConfigMap,
    concerns: ({ metadata }) => metadata.name === "source",
    permissions: [allow(ConfigMap, "get", "list", "create", "patch", "delete")],
    reconcile: ({ data = {} }) => ({
      actions: [
        ...(data.want ? [apply(map("made", data), "it asked", { owner: false })] : []),
        prune(ConfigMap, "it no longer asks", { namespace }),
      ],
    }),
  });
  const settingsWith = (clusters?: object[]) =>
    toSettings(
      configSchema.parse({
        cluster: { name: "prod" },
        clusters,
        namespaces: { include: [namespace] },
        handlers: { maker: {} },
      }),
      { maker },
    );
  const made = async ({ plane }: FrontedCluster) =>
    (await plane.cluster.get(ConfigMap, { namespace, name: "made" })) as ConfigMap | undefined;
  for (const { plane } of [eu!, us!]) {
    await plane.apply({ apiVersion: "v1", kind: "Namespace", metadata: { name: namespace } });
    await plane.apply(map("source", { want: "first" }));
  }
  const host = {
    stateDir: mkdtempSync(join(planes[0]!.directory, "state-")),
    log: silentLogger,
    observer: {},
  };
  const alone = await startLocal({ ...host, settings: settingsWith(), cluster: await connect(entryOf(eu)) });
  await eventually(() => made(eu!)).toBeDefined();
  await alone.stop();
  const { uid, ownerReferences } = (await made(eu!))!.metadata;
  expect(ownerReferences).toBeUndefined();

  const fleet = await startLocalFleet({
    ...host,
    connect,
    settings: settingsWith([entryOf(us), entryOf(eu)]),
  });
  onTestFinished(() => fleet.stop());
  await eu!.plane.apply(map("source", { want: "second" }));
  await eventually(() => made(eu!)).toMatchObject({ metadata: { uid }, data: { want: "second" } });
  await eventually(() => made(us!)).toBeDefined();
  await eu!.plane.apply(map("source", { want: "" }));
  await eventually(() => made(eu!)).toBeUndefined();
  expect((await made(us!))?.data).toEqual({ want: "first" });
});

describeCommands(() => planes);
