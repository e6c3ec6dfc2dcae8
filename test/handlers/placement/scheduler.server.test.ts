import { mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { CoreEvent } from "../../../src/api/declarations.ts";
import { CronJob, DaemonSet, Deployment, hasStatus, Pod, StatefulSet } from "../../../src/api/index.ts";
import { statusLines } from "../../../src/cli/terminal/views/status.ts";
import { loadConfig } from "../../../src/config/load.ts";
import { configSchema } from "../../../src/config/schema.ts";
import { toSettings } from "../../../src/config/settings.ts";
import placement from "../../../src/handlers/placement/index.ts";
import { optionsSchema } from "../../../src/handlers/placement/rules.ts";
import { explain } from "../../../src/ops/explain/explain.ts";
import { makePlan } from "../../../src/ops/plan/plan.ts";
import { readStatus } from "../../../src/ops/status/status.ts";
import { type LocalEngine, startLocal } from "../../../src/runtime/local/host.ts";
import { readManifests } from "../../../src/testing/control-plane/manifests.ts";
import type { ControlPlane } from "../../../src/testing/control-plane.ts";
import { operatorOf } from "../../engine/support.ts";
import { projectRoot, runCli } from "../../support/cli.ts";
import { sharedPlane } from "../../support/servers.ts";
import { aWorkload, is, prefers, requires, term } from "./builders.ts";
import { dryRunFor, serveWebhook } from "./webhook.ts";

const example = (file: string) => new URL(`../../../examples/placement/${file}`, import.meta.url);
let plane: ControlPlane;
let rule: any;

beforeAll(async () => {
  plane = await sharedPlane();
  await plane.apply(example("nodes.yaml"));
  const controllers = [
    "deployment-controller",
    "replicaset-controller",
    "statefulset-controller",
    "daemonset-controller",
    "job-controller",
  ];
  await Promise.all([plane.startScheduler(), plane.startControllerManager(controllers)]);
  const { raw }: any = await loadConfig(join(projectRoot, "examples/placement/shardloop.yaml"));
  [rule] = raw.handlers.placement.rules;
});

async function run(
  namespace: string,
  options: object,
  stateDir = mkdtempSync(join(plane.directory, "state-")),
) {
  const config = configSchema.parse({
    namespaces: { include: [namespace] },
    handlers: { placement: options },
  });
  const settings = toSettings(config, { placement } as any);
  const engine = await startLocal({ settings, cluster: plane.cluster, stateDir });
  onTestFinished(() => engine.stop());
  return { stop: () => engine.stop(), stateDir, local: engine };
}

const list = async (kind: any, namespace: string): Promise<any[]> =>
  (await plane.cluster.list(kind, { namespace })).items;
const get = (kind: any, namespace: string, name: string): Promise<any> =>
  plane.cluster.get(kind, { namespace, name });
const nodesOf = async (namespace: string) =>
  (await list(Pod, namespace)).map(({ spec }) => spec.nodeName ?? "Pending").sort();

/** Stands in for the kubelets: a pod that has a node becomes ready, and one that is deleted goes. */
function runKubelets(namespace: string) {
  let running = true;
  const ready = { status: { phase: "Running", conditions: [{ type: "Ready", status: "True" }] } };
  const step = ({ metadata, spec, status }: any) => {
    if (metadata.deletionTimestamp)
      return plane.cluster.delete(Pod, metadata, { gracePeriodSeconds: 0, preconditions: metadata });
    if (!spec.nodeName || status.phase === "Running") return undefined;
    return plane.cluster.patch(
      Pod,
      metadata,
      { ...ready, metadata: { resourceVersion: metadata.resourceVersion } },
      { subresource: "status" },
    );
  };
  const loop = (async () => {
    for (; running; await delay(50)) {
      for (const pod of await list(Pod, namespace)) {
        await step(pod)?.catch((error) => (hasStatus(error, 404, 409) ? undefined : Promise.reject(error)));
      }
    }
  })();
  onTestFinished(() => {
    running = false;
    return loop;
  });
}

/** The node that the scheduler binds a pod to, or its reason for binding it to none. */
async function schedule(spec: object): Promise<string> {
  const [pod] = await plane.apply(
    { apiVersion: "v1", kind: "Pod", metadata: { name: "probe" }, spec },
    { namespace: await plane.createNamespace() },
  );
  const result = async () => {
    const { spec, status } = await get(Pod, pod!.metadata.namespace!, "probe");
    return spec.nodeName ?? status.conditions?.find(({ reason }: any) => reason === "Unschedulable")?.message;
  };
  await expect.poll(result).toBeDefined();
  return result();
}

describe("with a real scheduler and workload controllers", () => {
  it("moves the example's pods to the tainted pool, and back when the rule goes", async () => {
    for (const manifest of await readManifests(example("thanos.yaml")))
      await plane.cluster.create(await plane.typeOf(manifest), manifest, { fieldManager: "kubectl-create" });
    runKubelets("thanos");
    await expect.poll(() => nodesOf("thanos")).toEqual(["general-1", "general-1", "general-1"]);
    const template = async () => (await get(Deployment, "thanos", "thanos-query")).spec.template.spec;
    const original = await template();

    const { stop, stateDir } = await run("thanos", { rules: [rule] });
    await expect.poll(() => nodesOf("thanos")).toEqual(["highmem-1", "highmem-1", "highmem-1"]);
    const patched = await template();
    expect(await schedule(patched)).toBe("highmem-1");
    expect(await schedule(original)).toBe("general-1");

    // With the pool as the only choice, the original still does not get on it.
    await plane.request("PATCH", "/api/v1/nodes/general-1", { spec: { unschedulable: true } });
    await expect.poll(() => schedule(original)).toMatch(/^0\/2 nodes are available: .*untolerated taint/);
    await plane.request("PATCH", "/api/v1/nodes/general-1", { spec: { unschedulable: false } });

    await stop();
    await run("thanos", { rules: [] }, stateDir);
    await expect.poll(() => nodesOf("thanos")).toEqual(["general-1", "general-1", "general-1"]);
    expect(await template()).toEqual(original);
  });

  it("gives back the original workloads through `shardloop release`", async () => {
    const namespace = await plane.createNamespace();
    const originals: any[] = await plane.apply(
      [aWorkload("Deployment", "a"), aWorkload("StatefulSet", "b")],
      { namespace },
    );
    runKubelets(namespace);
    await expect.poll(() => nodesOf(namespace)).toEqual(["general-1", "general-1"]);
    const options = { rules: [{ ...rule, selector: "part-of=thanos", namespaces: [namespace] }] };
    const { stateDir } = await run(namespace, options);
    await expect.poll(() => nodesOf(namespace)).toEqual(["highmem-1", "highmem-1"]);

    const config = `${stateDir}.json`;
    writeFileSync(
      config,
      JSON.stringify({ namespaces: { include: [namespace] }, handlers: { placement: options } }),
    );
    const args = ["release", "placement", "--yes", "--config", config, "--state-dir", stateDir];
    expect(await runCli(args, { kubeconfig: plane.kubeconfig })).toMatchObject({
      code: 0,
      stdout: expect.stringContaining("Released 2 objects"),
    });
    const released = [await get(Deployment, namespace, "a"), await get(StatefulSet, namespace, "b")];
    expect(released.map(({ spec }) => spec)).toEqual(originals.map(({ spec }) => spec));
    expect(JSON.stringify(released.map(({ metadata }) => metadata.annotations))).not.toContain("shardloop");
    await expect.poll(() => nodesOf(namespace)).toEqual(["general-1", "general-1"]);
  });

  it("halts at the first workload that a mistaken rule strands, even with a fresh store, and goes on once it is corrected", async () => {
    const namespace = await plane.createNamespace();
    await plane.apply([aWorkload("StatefulSet", "a"), aWorkload("StatefulSet", "b")], { namespace });
    runKubelets(namespace);
    await expect.poll(() => nodesOf(namespace)).toEqual(["general-1", "general-1"]);
    const corrected = { ...rule, selector: "part-of=thanos", namespaces: [namespace] };
    const mistaken = { ...corrected, ...requires(term(is("example.com/pool", "himem"))) };

    const { stop } = await run(namespace, { rules: [mistaken], rolloutTimeout: "1s" });
    const reasons = async () => (await list(CoreEvent, namespace)).map(({ reason }) => reason);
    await expect.poll(reasons).toContain("PlacementStuck");
    await expect.poll(() => nodesOf(namespace)).toEqual(["Pending", "general-1"]);

    await stop();
    const fresh = await run(namespace, { rules: [mistaken], rolloutTimeout: "1s" });
    await expect
      .poll(async () => (await reasons()).filter((reason) => reason === "PlacementStuck"))
      .toHaveLength(2);
    await fresh.stop();
    expect((await reasons()).filter((reason) => reason === "Placed")).toHaveLength(1);

    await run(namespace, { rules: [corrected], rolloutTimeout: "1s" });
    const pending = (await list(Pod, namespace)).find(({ spec }) => !spec.nodeName);
    await expect
      .poll(
        async () =>
          (await get(StatefulSet, namespace, pending.metadata.labels.app)).status.observedGeneration,
      )
      .toBe(3);
    // The StatefulSet controller waits for the stranded pod, whatever the template now says.
    expect(await nodesOf(namespace)).toEqual(["Pending", "general-1"]);
    await plane.cluster.delete(Pod, pending.metadata);
    await expect.poll(() => nodesOf(namespace)).toEqual(["highmem-1", "highmem-1"]);
  });
});

describe("at admission, with a real scheduler and workload controllers", () => {
  const optionsFor = (namespace: string, changes = {}) => ({
    at: "admission",
    rules: [{ ...rule, selector: "part-of=thanos", namespaces: [namespace], ...changes }],
  });
  const controlledBy = ({ apiVersion, kind, metadata: { name, uid } }: any) => ({
    ownerReferences: [{ apiVersion, kind, name, uid, controller: true }],
  });
  const nodesByApp = async (namespace: string) =>
    (await list(Pod, namespace))
      .map(({ metadata, spec }) => `${metadata.labels.app} ${spec.nodeName ?? "Pending"}`)
      .sort();
  async function replacePods(namespace: string, app?: string) {
    for (const { metadata } of await list(Pod, namespace))
      if ((app ?? metadata.labels.app) === metadata.labels.app)
        await plane.cluster.delete(Pod, metadata, { gracePeriodSeconds: 0 });
  }

  it("places new pods by their workloads, and changes no workload and no running pod", async () => {
    const namespace = await plane.createNamespace();
    const canary = { apiVersion: "flagger.app/v1beta1", kind: "Canary", metadata: { name: "web", uid: "1" } };
    const originals: any[] = await plane.apply(
      [
        aWorkload("Deployment", "web"),
        aWorkload("CronJob", "nightly"),
        aWorkload("StatefulSet", "db"),
        aWorkload("DaemonSet", "agent"),
        aWorkload("Deployment", "web-primary", { metadata: { labels: {}, ...controlledBy(canary) } }),
        aWorkload("Deployment", "other", { metadata: { labels: {} } }),
      ],
      { namespace },
    );
    const [web, nightly] = originals;
    runKubelets(namespace);
    const before = ["agent", "db", "other", "web", "web-primary"].map((app) => `${app} general-1`);
    await expect.poll(() => nodesByApp(namespace)).toEqual(before);

    const { local } = await run(namespace, optionsFor(namespace));
    await serveWebhook(plane, local.engine, web);
    const planned = async () => {
      const { changes, notes, gauges } = await makePlan(local.engine, {});
      const counts = Object.fromEntries(gauges.map((one) => [one.for?.name, one.values.pods_not_placed]));
      return {
        changes,
        counts,
        warned: notes.filter(({ type }) => type === "warning").map(({ object }) => object?.name),
      };
    };
    expect(await planned()).toEqual({ changes: [], counts: { web: 2, db: 1 }, warned: ["agent"] });
    await expect
      .poll(async () => (await list(CoreEvent, namespace)).map(({ reason }) => reason))
      .toContain("PlacementSkipped");
    expect(await nodesByApp(namespace)).toEqual(before);

    await replacePods(namespace);
    const job = {
      apiVersion: "batch/v1",
      kind: "Job",
      metadata: { name: "nightly-1", ...controlledBy(nightly) },
    };
    await plane.apply({ ...job, spec: nightly.spec.jobTemplate.spec }, { namespace });
    await expect
      .poll(() => nodesByApp(namespace))
      .toEqual([
        "agent general-1",
        "db highmem-1",
        "nightly highmem-1",
        "other general-1",
        "web highmem-1",
        "web-primary highmem-1",
      ]);
    expect(await planned()).toEqual({ changes: [], counts: {}, warned: ["agent"] });
    const { affinity, tolerations } = await dryRunFor(plane, web);
    expect([affinity, tolerations.slice(2)]).toEqual([{ nodeAffinity: rule.nodeAffinity }, rule.tolerations]);
    const live = (
      await Promise.all([Deployment, CronJob, StatefulSet, DaemonSet].map((kind) => list(kind, namespace)))
    ).flat();
    expect(live.map(({ spec }) => spec)).toEqual(expect.arrayContaining(originals.map(({ spec }) => spec)));
    expect(JSON.stringify(live.map(({ metadata }) => [metadata.labels, metadata.annotations]))).not.toContain(
      "shardloop",
    );
  });

  it("halts a rule whose pod finds no node, with the store lost or away, until that pod gets one", async () => {
    const namespace = await plane.createNamespace();
    const [, b] = await plane.apply([aWorkload("StatefulSet", "a"), aWorkload("Deployment", "b")], {
      namespace,
    });
    runKubelets(namespace);
    await expect.poll(() => nodesByApp(namespace)).toEqual(["a general-1", "b general-1"]);
    const options = { ...optionsFor(namespace, { nodeSelector: { disk: "ssd" } }), rolloutTimeout: "1s" };
    const first = await run(namespace, options);
    const webhook = await serveWebhook(plane, first.local.engine, b);
    const selectorOfB = async () => (await dryRunFor(plane, b)).nodeSelector;
    expect(await selectorOfB()).toEqual({ disk: "ssd" });

    await replacePods(namespace, "a");
    await expect.poll(selectorOfB).toBeUndefined();
    await replacePods(namespace, "b");
    await expect.poll(() => nodesByApp(namespace)).toEqual(["a Pending", "b general-1"]);
    const explained = async (running: LocalEngine, text: string) => {
      const name = { text, namespace, defaultNamespace: namespace };
      const { accounts } = await explain(operatorOf(running), plane.cluster, name);
      return JSON.stringify(accounts.map(({ findings }) => findings));
    };
    await expect
      .poll(() => explained(first.local, "deployment/b"))
      .toContain(`rule thanos halted: pods of StatefulSet ${namespace}/a`);

    await first.stop();
    const { local } = await run(namespace, options);
    const away = new Proxy(local.engine.store, {
      get: () => () => Promise.reject(new Error("the store is away")),
    });
    webhook.handOverTo({ ...local.engine, store: away });
    expect(await selectorOfB()).toBeUndefined();
    const status = async () => JSON.stringify(statusLines(await readStatus(operatorOf(local))));
    await expect.poll(status).toMatch(/Warnings.*StatefulSet.*\/a.*halts rule thanos for all new pods/);
    expect(await explained(local, "statefulset/a")).toContain("halts rule thanos for all new pods");

    const label = (disk: string | null) =>
      plane.request("PATCH", "/api/v1/nodes/highmem-1", { metadata: { labels: { disk } } });
    onTestFinished(async () => void (await label(null)));
    await label("ssd");
    await expect.poll(selectorOfB).toEqual({ disk: "ssd" });
    await expect.poll(status).not.toContain("Warnings");
    await expect.poll(() => explained(local, "deployment/b")).not.toContain("halted");
    expect(await nodesByApp(namespace)).toEqual(["a highmem-1", "b general-1"]);
  });

  it("takes template patches back only once a dry-run Pod comes back placed, and can go back", async () => {
    const namespace = await plane.createNamespace();
    const claims = [
      {
        metadata: { name: "data" },
        spec: { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "1Gi" } } },
      },
    ];
    const containers = [{ name: "main", image: "app", volumeMounts: [{ name: "data", mountPath: "/data" }] }];
    const originals: any[] = await plane.apply(
      [
        aWorkload("Deployment", "a"),
        aWorkload("StatefulSet", "b", {
          pod: { containers },
          spec: { replicas: 0, volumeClaimTemplates: claims },
        }),
      ],
      { namespace },
    );
    const workloads = async () => [
      await get(Deployment, namespace, "a"),
      await get(StatefulSet, namespace, "b"),
    ];
    const patched = async () =>
      (await workloads()).map(({ spec }) => spec.template.spec.affinity !== undefined);
    runKubelets(namespace);
    const atTemplate = { ...optionsFor(namespace), at: "template" };
    const first = await run(namespace, atTemplate);
    await expect.poll(patched).toEqual([true, true]);
    await expect.poll(() => nodesByApp(namespace)).toEqual(["a highmem-1"]);
    await first.stop();

    const { local, stop } = await run(
      namespace,
      { ...optionsFor(namespace), rolloutTimeout: "2s" },
      first.stateDir,
    );
    const { changes, notes } = await makePlan(local.engine, {});
    const waiting = notes.filter(({ reason }) => /restarts its pods once.*comes back unplaced/.test(reason));
    expect([changes, waiting.length, await patched()]).toEqual([[], 2, [true, true]]);

    await serveWebhook(plane, local.engine, originals[0]);
    await expect
      .poll(async () => JSON.stringify((await workloads()).map(({ metadata }) => metadata.annotations)))
      .not.toContain("shardloop");
    expect((await workloads()).map(({ spec }) => spec)).toEqual(originals.map(({ spec }) => spec));
    await expect.poll(() => nodesByApp(namespace)).toEqual(["a highmem-1"]);
    expect((await list(Pod, namespace))[0].metadata.labels).toHaveProperty(["shardloop.dev/placed-for"]);
    const removals = (await list(CoreEvent, namespace)).filter(({ reason }) => reason === "PlacementRemoved");
    expect(removals.map(({ message }) => message)).toEqual(
      Array(2).fill(expect.stringContaining("This restarts its pods once")),
    );

    await stop();
    await run(namespace, atTemplate, first.stateDir);
    await expect.poll(patched).toEqual([true, true]);
  });
});

describe("the config accepts what the API server accepts", () => {
  const tolerations = (toleration: object) => ({ tolerations: [toleration] });
  const expression = (operator: string, values?: unknown[], key = "k") =>
    requires(term({ key, operator, values }));
  const field = (key: string, operator: string, ...values: string[]) =>
    requires({ matchFields: [{ key, operator, values }] });

  it.each<any>([
    ...[
      { operator: "Exists" },
      { key: "a/b", value: "" },
      { key: "", operator: "Exists", effect: "" },
      { key: "k", operator: "", value: "v" },
      { key: "k", effect: "NoExecute", tolerationSeconds: -1 },
      {},
      { key: "a b" },
      { key: "A/b" },
      { key: "k", value: "a b" },
      { key: "k", value: true },
      { key: "k", operator: "In" },
      { key: "k", operator: "Exists", value: "v" },
      { key: "k", effect: "Noschedule" },
      { key: "k", effect: "NoSchedule", tolerationSeconds: 5 },
      { key: "k", effect: "NoExecute", tolerationSeconds: 1.5 },
    ].map(tolerations),
    ...[{ "a.b/c": "" }, { "a/b/c": "v" }, { k: "x".repeat(63) }, { k: "x".repeat(64) }, { k: 4 }].map(
      (nodeSelector) => ({ nodeSelector }),
    ),
    expression("In", ["", "v"]),
    expression("In", []),
    expression("In", ["-v"]),
    expression("NotIn"),
    expression("Exists", []),
    expression("Exists", ["v"]),
    expression("Exists", [], "-k"),
    expression("Gt", ["4"]),
    expression("Gt", ["-4"]),
    expression("Lt", ["4", "5"]),
    expression("in", ["v"]),
    field("metadata.name", "NotIn", "node-1.example"),
    field("metadata.name", "In", "a", "b"),
    field("metadata.name", "In", "Node"),
    field("metadata.name", "Exists"),
    field("spec.unschedulable", "In", "true"),
    requires(),
    ...[0, 1, 100, 101].map((weight) => prefers(weight, term(is("k", "v")))),
  ])("%j", async ({ nodeAffinity, ...rest }) => {
    const workload = aWorkload("Deployment", "web", { pod: { ...rest, affinity: { nodeAffinity } } });
    const accepted = await plane
      .request("POST", "/apis/apps/v1/namespaces/default/deployments?dryRun=All", workload)
      .then(
        () => true,
        (error) => (hasStatus(error, 400, 422) ? false : Promise.reject(error)),
      );
    expect(
      optionsSchema.safeParse({ rules: [{ name: "r", all: true, nodeAffinity, ...rest }] }).success,
    ).toBe(accepted);
  });
});
