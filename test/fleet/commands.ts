// The commands on a fleet. fleet.server.test.ts runs these, on its three control planes.

import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it, vi } from "vitest";
import { ConfigMap } from "../../src/api/index.ts";
import { systemClock as clock } from "../../src/base/clock.ts";
import { UsageError } from "../../src/base/errors.ts";
import { createProgram } from "../../src/cli/program.ts";
import { loadConfig } from "../../src/config/load.ts";
import { toSettings } from "../../src/config/settings.ts";
import { discoverClusters, silentLogger as log, readCheckpoint, readHealth } from "../../src/engine/index.ts";
import type { RunningFleet } from "../../src/ops/runtime.ts";
import { connectorFor } from "../../src/runtime/connect.ts";
import { startLocalFleet } from "../../src/runtime/local/host.ts";
import { targetOf } from "../../src/sandbox/dev/target.ts";
import type { ControlPlane } from "../../src/testing/index.ts";
import { VALIDATING } from "../../src/webhook/configurations.ts";

import { runCli } from "../support/cli.ts";
import { faults } from "../support/fault-proxy.ts";
import { type FleetFront, type FrontedCluster, startFleetFront } from "../support/fleet-front.ts";
import { eventually } from "./support.ts";

const NAMESPACE = "fleet-commands";
const SWEEP = join(import.meta.dirname, "fixtures", "sweep.ts");
const GUARD = join(import.meta.dirname, "..", "webhook", "fixtures", "guard.ts");
const DISCOVERY = { eks: { tags: { shardloop: "prod" }, regions: ["eu-west-1"] } };

/** A command in this process, so one at a time. */
async function command(args: string[]) {
  const result = { code: 0, stdout: "", stderr: "" };
  const spies = (["stdout", "stderr"] as const).map((stream) =>
    vi.spyOn(process[stream], "write").mockImplementation((text) => {
      result[stream] += text;
      return true;
    }),
  );
  try {
    await createProgram().parseAsync(args, { from: "user" });
    result.code = Number(process.exitCode ?? 0);
  } catch (error: any) {
    result.code = error instanceof UsageError ? 2 : 1;
    result.stderr += error.message;
  } finally {
    process.exitCode = undefined;
    for (const spy of spies) spy.mockRestore();
  }
  return result;
}

export function describeCommands(threePlanes: () => ControlPlane[]): void {
  describe.sequential("the commands", () => {
    let front: FleetFront;
    let [eu, us, ap] = [] as unknown as [FrontedCluster, FrontedCluster, FrontedCluster];
    let directory: string;
    let running: RunningFleet;
    let files = 0;

    const entries = () =>
      front.entries.map((entry) => ({ ...entry, ...(entry.name === "ap" && { mode: "observe" }) }));
    function configWith(more: object = {}): string {
      const path = join(directory, `config-${files++}.yaml`);
      const limits = { reconcileTimeout: "9s", fleetDeletesPerHour: 3 };
      const defaults = {
        cluster: { name: "prod" },
        clusters: entries(),
        namespaces: { include: [NAMESPACE] },
        limits,
      };
      writeFileSync(
        path,
        JSON.stringify({ ...defaults, resync: { period: "12h" }, handlers: { [SWEEP]: {} }, ...more }),
      );
      return path;
    }
    const argsOf = (line: string, more?: object) => [
      ...line.split(" "),
      ...["--config", configWith(more)],
      ...(/^(manifests|types)/.test(line) ? [] : ["--state-dir", join(directory, "state")]),
    ];
    const cli = (line: string, more?: object) => command(argsOf(line, more));
    async function json(line: string, more?: object) {
      const { code, stdout, stderr } = await cli(`${line} -o json`, more);
      return { code, stderr, ...JSON.parse(stdout || "{}") };
    }
    const failure = (code: number, said: string) => ({
      code,
      stdout: "",
      stderr: expect.stringContaining(said),
    });
    const column = (rows: any[], key: string) => rows.map((row) => `${row.name} ${row[key]}`);
    const refTo = (name: string) => ({ group: "", kind: "ConfigMap", namespace: NAMESPACE, name });
    const add = ({ plane }: FrontedCluster, name: string, data = {}) =>
      plane.apply({ apiVersion: "v1", kind: "ConfigMap", metadata: { name, namespace: NAMESPACE }, data });
    const dataOf = async ({ plane }: FrontedCluster, name: string) =>
      ((await plane.cluster.get(ConfigMap, refTo(name))) as ConfigMap | undefined)?.data;
    const storeOf = ({ name }: FrontedCluster) =>
      running.fleet.known.find((one) => one.name === name)!.engine.store;
    const health = (cluster: FrontedCluster) => readHealth({ name: cluster.name, store: storeOf(cluster) });
    const outcome = async (cluster: FrontedCluster, name: string) =>
      (await readCheckpoint(storeOf(cluster), "sweep", refTo(name)))?.last?.outcome;
    async function setupWith(more?: object) {
      const { config, definitions } = await loadConfig(configWith(more));
      return { config, settings: toSettings(config, definitions) };
    }

    beforeAll(async () => {
      const planes = threePlanes();
      directory = mkdtempSync(join(planes[0]!.directory, "commands-"));
      front = await startFleetFront(planes, ["eu", "us", "ap"]);
      [eu, us, ap] = front.clusters as any;
      for (const cluster of front.clusters) {
        await cluster.plane.apply({ apiVersion: "v1", kind: "Namespace", metadata: { name: NAMESPACE } });
        await Promise.all([add(cluster, "web"), add(cluster, "old", { want: "delete" })]);
      }
      await Promise.all([add(eu, "only-eu"), add(us, "only-us", { want: "delete" })]);
    });
    afterAll(async () => {
      await running?.stop();
      await front?.stop();
    });

    it("plans each cluster before any store exists, past one that hangs and one that is listed twice", async () => {
      ap.fail();
      const clusters = [...entries(), { name: "twin", kubeconfig: eu.plane.kubeconfig }];
      const plan = await json("plan --exit-code --cluster-timeout 5s", {
        clusters,
        limits: { fleetDeletesPerHour: 2 },
      });
      ap.recover();
      expect(plan).toMatchObject({
        code: 1,
        ok: false,
        fleet: "prod",
        summary: { objects: 6, deletions: 3 },
      });
      expect(plan.clusters.map(({ name, error, plan }: any) => [name, error ?? plan.summary.now])).toEqual([
        ["ap", expect.stringContaining("The API server did not answer within 2.5s")],
        ["twin", expect.stringContaining("twin and eu are the same cluster")],
        ["eu", 3],
        ["us", 3],
      ]);
      const { code, stdout } = await cli("plan --exit-code", { limits: { fleetDeletesPerHour: 2 } });
      expect([code, stdout]).toEqual([
        3,
        expect.stringContaining("The fleet's budget has room for 2 of the 3 deletions"),
      ]);
      expect(await json("plan --cluster ap")).toMatchObject({
        code: 0,
        changes: [{ heldBy: "observe" }, { heldBy: "observe" }],
      });
    });

    it("prints each cluster's own manifests, and the pod's for the cluster that hosts it", async () => {
      const handlers = { [SWEEP]: {}, [GUARD]: {} };
      const config = { handlers, admission: { url: "https://hooks.example.com" } };
      const verbs = ({ items }: any) =>
        items.flatMap(({ rules = [] }: any) => rules.flatMap((rule: any) => rule.verbs));
      const urls = ({ items }: any) =>
        items.flatMap(({ webhooks = [] }: any) => webhooks.map((one: any) => one.clientConfig.url));
      const [applying, observing] = [
        await json("manifests --cluster eu", config),
        await json("manifests --cluster ap", config),
      ];
      expect([verbs(applying).includes("delete"), verbs(observing).includes("delete")]).toEqual([
        true,
        false,
      ]);
      expect(urls(applying)).toContain("https://hooks.example.com/clusters/eu/validate/guard");
      expect(await cli("manifests", config)).toEqual(failure(2, "Add --cluster, with one of: eu, us, ap"));
      expect(await cli("manifests --cluster eu", { handlers })).toEqual(failure(2, "Set admission.url"));

      const builtIn = { handlers: { "hpa-cleanup": {} } };
      const forwarding = {
        ...builtIn,
        forwarder: { runIn: "cluster", image: "a/b:1" },
        aws: { eks: { name: "us" } },
      };
      const deployments = async (name: string) =>
        (await json(`manifests --cluster ${name}`, forwarding)).items.filter(
          ({ kind }: any) => kind === "Deployment",
        ).length;
      expect([await deployments("eu"), await deployments("us")]).toEqual([0, 1]);
      const podConfig = ({ items }: any) =>
        JSON.parse(items.find(({ kind }: any) => kind === "ConfigMap").data["shardloop.yaml"]);
      const hub = await json("manifests --run --image a/b:1", builtIn);
      expect(verbs(hub)).toEqual([]);
      expect(podConfig(hub).clusters[0]).toEqual({
        name: "eu",
        kubeconfig: "/var/run/secrets/shardloop/clusters/eu",
      });
      const hosted = await json("manifests --run --image a/b:1", {
        ...builtIn,
        clusters: [{ name: "home", inCluster: true }],
      });
      expect(verbs(hosted)).toContain("delete");
      const alone = await json("manifests --run --image a/b:1", {
        ...builtIn,
        clusters: undefined,
        cluster: { context: "laptop" },
        limits: {},
      });
      expect(podConfig(alone).cluster).toEqual({});
    });

    it("lets dev's sandbox borrow a cluster's name, and reach none of the config's", async () => {
      const setup = await setupWith();
      const options = { config: "", stateDir: "", mode: "apply", kubeconfig: ap.plane.kubeconfig } as const;
      const [sandboxed, real] = [
        await targetOf(setup, { ...options, cluster: "us", sandbox: true }),
        await targetOf(setup, { ...options, cluster: "us" }),
      ];
      expect([sandboxed.cluster.server, sandboxed.settings.clusterName, sandboxed.settings.fleet]).toEqual([
        ap.plane.server,
        "us",
        undefined,
      ]);
      expect(readFileSync(us.kubeconfig, "utf8")).toContain(real.cluster.server);
      await expect(targetOf(setup, options)).rejects.toThrow("dev runs on one cluster at a time");
      expect(await runCli(argsOf("dev"))).toMatchObject({
        code: 2,
        stderr: expect.stringContaining("Add --cluster"),
      });
    });

    it("finds a fleet healthy that is, and asks which cluster only when a name is ambiguous", async () => {
      const setup = await setupWith();
      const stateDir = join(directory, "state");
      running = await startLocalFleet({
        settings: setup.settings,
        stateDir,
        log,
        connect: connectorFor({}, setup),
      });
      await running.ready;
      await eventually(async () => column((await json("status")).clusters, "state")).toEqual([
        "eu up",
        "us up",
        "ap up",
      ]);
      await eventually(() => running.queues.depth("default")).toEqual({ backlog: 0, deadLetters: 0 });
      expect(await json("status")).toMatchObject({ code: 0, ok: true, budget: { spent: 3, limit: 3 } });

      expect(await json(`explain cm/${NAMESPACE}/only-eu`)).toMatchObject({ cluster: "eu", exists: true });
      expect(await json(`reconcile cm/${NAMESPACE}/only-eu`)).toMatchObject({ code: 0, cluster: "eu" });
      for (const line of [
        `explain cm/${NAMESPACE}/web`,
        `reconcile cm/${NAMESPACE}/web`,
        `restore cm/${NAMESPACE}/old`,
      ])
        expect(await cli(line)).toEqual(failure(2, "Several clusters have"));
      expect(await cli(`explain cm/${NAMESPACE}/none`)).toEqual(failure(1, "No cluster of the fleet has"));
      expect(await cli("release sweep --yes")).toEqual(failure(2, "one cluster at a time"));
      expect(await cli("pause --cluster uss")).toEqual(failure(2, 'Did you mean "us"?'));
      expect(await cli("pause --context eu")).toEqual(failure(2, "--context cannot choose"));
      expect(await cli("pause --cluster eu --context us")).toEqual(failure(2, "--context cannot choose"));
      expect(await cli("run --cluster eu")).toEqual(failure(2, "run does not take --cluster"));
      expect(await cli("types widgets")).toEqual(failure(2, "Add --cluster"));
    });

    it("names the cluster in each command that it suggests", async () => {
      expect((await cli(`explain cm/${NAMESPACE}/old --cluster us`)).stdout).toContain(
        `shardloop restore ConfigMap/${NAMESPACE}/old --cluster us\n`,
      );
      expect((await cli(`reconcile cm/${NAMESPACE}/only-eu`)).stdout).toContain(
        `"shardloop explain ConfigMap/${NAMESPACE}/only-eu --cluster eu"`,
      );
      expect(await cli(`restore cm/${NAMESPACE}/none --cluster us`)).toEqual(
        failure(1, '"shardloop restore --cluster us"'),
      );
      const admission = { url: "https://127.0.0.1:1" };
      const policy = { handlers: { [SWEEP]: {}, [GUARD]: {} }, admission };
      expect((await cli("doctor --cluster us", policy)).stdout).toContain(
        '"shardloop manifests --cluster us"',
      );

      const leftBehind = {
        apiVersion: "admissionregistration.k8s.io/v1",
        kind: "ValidatingWebhookConfiguration",
        metadata: { name: "shardloop-prod-run" },
      };
      await us.plane.apply(leftBehind);
      const { stdout } = await cli("doctor");
      await us.plane.cluster.delete(VALIDATING, leftBehind.metadata);
      expect(stdout).toContain(`kubectl --kubeconfig ${us.kubeconfig} delete validatingwebhookconfiguration`);
      expect((await json("doctor --smoke --cluster uss")).legs[1].remedy).toBe('Did you mean "us"?');
      const pod = await cli("manifests --run --image a/b:1", {
        handlers: { "hpa-cleanup": {} },
        discovery: DISCOVERY,
      });
      expect(pod.stderr).toMatch(/needs AWS credentials.*kubectl --context CONTEXT_OF_HOST/s);
    });

    it("says that a selector leaves a cluster out, or all of them", async () => {
      const config = {
        clusters: entries().map((entry) => ({ ...entry, labels: { wave: "2" } })),
        limits: { handlers: { sweep: { clusterSelector: "wav=1" } } },
      };
      const nowhere = /sweep runs in no cluster.* labels are wave=2/;
      for (const line of ["plan", "doctor"]) expect((await cli(line, config)).stdout).toMatch(nowhere);
      expect((await cli("plan")).stdout).not.toContain("runs in no cluster");
      const why = 'sweep does not run in eu: its clusterSelector "wav=1" does not match wave=2.';
      const explained = await cli(`explain cm/${NAMESPACE}/web --cluster eu`, config);
      expect(explained).toMatchObject({ code: 0, stdout: expect.stringContaining(why) });
      for (const line of [
        `reconcile cm/${NAMESPACE}/web`,
        "reconcile --all sweep",
        "plan --handler sweep",
        "release sweep --dry-run",
      ])
        expect(await cli(`${line} --cluster eu`, config)).toEqual(failure(2, why));
    });

    it("pauses the fleet or one cluster, and lifts only the pause that it is told to", async () => {
      const [one] = await Promise.all([runCli(argsOf("pause --cluster us --reason upgrade")), cli("pause")]);
      expect(one.stdout).toMatch(/Paused every handler in us.*"shardloop resume --cluster us"/);
      await Promise.all([add(eu, "held"), add(us, "held")]);
      await eventually(() => Promise.all([outcome(eu, "held"), outcome(us, "held")])).toEqual([
        "paused",
        "paused",
      ]);
      expect((await cli("resume --cluster eu")).stdout).toBe(
        'No writes were resumed.\nEvery handler stays paused in the whole fleet, until "shardloop resume".\n',
      );
      expect((await cli("resume")).stdout).toBe(
        "Resumed sweep, and asked again for 1 held object.\n" +
          'Every handler stays paused in us (upgrade), until "shardloop resume --cluster us".\n',
      );
      await eventually(() => dataOf(eu, "held")).toEqual({ got: "eu" });
      expect(await outcome(us, "held")).toBe("paused");
      await cli(`reconcile cm/${NAMESPACE}/held --cluster us`);
      await eventually(
        async () => (await readCheckpoint(storeOf(us), "sweep", refTo("held")))?.last?.message,
      ).toContain("`shardloop resume --cluster us`");
    });

    it("puts a cluster that is down first, goes on past it, and guesses nothing meanwhile", async () => {
      us.fail(faults.reply(401));
      await cli(`reconcile cm/${NAMESPACE}/web --cluster us`);
      await eventually(() => health(us)).toMatchObject({ state: "down" });

      const { code, stdout } = await cli("status");
      expect(code).toBe(1);
      expect(stdout).toContain("prod: 3 clusters, 1 down, 2 up");
      expect(stdout).toMatch(/DELETIONS\n {2}us +down .*401/);
      expect([(await cli("status --cluster us")).code, (await cli("status --cluster eu")).code]).toEqual([
        1, 0,
      ]);
      await eventually(async () => (await json("doctor --smoke --cluster us")).legs).toContainEqual(
        expect.objectContaining({
          code: "CLUSTER_DOWN",
          remedy: expect.stringContaining('"shardloop status --cluster us"'),
        }),
      );
      const doctor = await json("doctor");
      expect([doctor.code, column(doctor.clusters, "status")]).toEqual([1, ["us failed", "eu ok", "ap ok"]]);
      expect(column(doctor.clusters[0].checks, "status")).toEqual(["connection failed", "engine failed"]);

      expect(await cli(`reconcile cm/${NAMESPACE}/only-eu`)).toEqual(failure(2, "us could not be asked"));
      expect(await json(`explain cm/${NAMESPACE}/only-eu`)).toMatchObject({
        cluster: "eu",
        stderr: expect.stringContaining("us could not be asked"),
      });
      expect((await json(`explain cm/${NAMESPACE}/web --cluster us`)).accounts[0].findings[0].code).toBe(
        "cluster-down",
      );
      const all = await json("reconcile --all");
      expect([all.code, column(all.clusters, "code")]).toEqual([
        1,
        ["us KUBE_401", "eu undefined", "ap undefined"],
      ]);

      const event = join(directory, "event.json");
      writeFileSync(event, JSON.stringify({ source: "test", "detail-type": "rotated", detail: {} }));
      const triggered = await json(`trigger ${event}`);
      expect([triggered.code, column(triggered.clusters, "owed")]).toEqual([
        1,
        ["us true", "eu undefined", "ap undefined"],
      ]);
      expect(await health(us)).toMatchObject({ missedEvents: ["sweep"] });
    });

    it("shows no cluster as healthy that is stopped, new or removed, nor a discovery that fails", async () => {
      await discoverClusters({ store: running.engine!.store, clock, log }, () =>
        Promise.reject(new Error("throttled")),
      );
      const discovering = await json("status", { clusters: [entries()[0]], discovery: DISCOVERY });
      expect(discovering).toMatchObject({ code: 1, discovery: { state: "failing", error: "throttled" } });
      expect((await json("status", { clusters: [entries()[0]] })).code).toBe(0);
      const renamed = { cluster: { name: "us" }, clusters: [{ name: "new", context: "new" }] };
      expect((await cli("status", renamed)).stdout).toContain("If us is now listed under another name");
      await running.stop();
      const status = await json("status", {
        clusters: [entries()[0], entries()[2], { name: "new", context: "new" }],
      });
      expect([status.code, column(status.clusters, "state")]).toEqual([
        1,
        ["new never-reached", "eu stopped", "ap stopped", "us removed"],
      ]);
    });

    it("lists a removed cluster's saved manifests, and restores them there and nowhere else", async () => {
      const config = { clusters: [entries()[0]] };
      const { deleted } = await json("restore", config);
      expect(deleted.map(({ cluster, object }: any) => `${cluster} ${object.name}`).sort()).toEqual([
        "eu old",
        "us old",
        "us only-us",
      ]);
      const line = `restore cm/${NAMESPACE}/only-us`;
      expect(await cli(line, config)).toEqual(failure(2, "give --cluster us with --context or --kubeconfig"));
      expect(await cli(`${line} --cluster us --kubeconfig ${eu.plane.kubeconfig}`, config)).toEqual(
        failure(1, "is eu, not us"),
      );
      expect(await cli("pause --cluster us", config)).toEqual(failure(1, "no longer in the fleet"));
      expect(await json(`${line} --cluster us --kubeconfig ${us.plane.kubeconfig}`, config)).toMatchObject({
        code: 0,
        cluster: "us",
      });
      expect([await dataOf(eu, "only-us"), await dataOf(us, "only-us")]).toEqual([
        undefined,
        { want: "delete" },
      ]);
    });

    it("uses cluster.context without a fleet", async () => {
      const config = { clusters: undefined, limits: {}, cluster: { name: "prod", context: "elsewhere" } };
      for (const line of ["plan", "reconcile --all", "types widgets"])
        expect((await cli(`${line} --kubeconfig ${eu.kubeconfig}`, config)).stderr).toContain("elsewhere");
    });
  });
}
