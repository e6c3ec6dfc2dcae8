import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { CoreEvent } from "../../src/api/declarations.ts";
import { Deployment, Pod } from "../../src/api/index.ts";
import { configSchema } from "../../src/config/schema.ts";
import { toSettings } from "../../src/config/settings.ts";
import placement from "../../src/handlers/placement/index.ts";
import { podSpecOf } from "../../src/handlers/placement/workload.ts";
import { startLocal } from "../../src/runtime/local/host.ts";
import type { ControlPlane } from "../../src/testing/index.ts";
import { type Applier, deploy, placeAsReleased } from "../handlers/placement/appliers.ts";
import { aWorkload, placed, thanos, tolerate } from "../handlers/placement/builders.ts";
import { serveWebhook } from "../handlers/placement/webhook.ts";
import { runCli } from "../support/cli.ts";
import { sharedPlane } from "../support/servers.ts";
import { type ArgoCd, startArgoCd } from "./argo-cd.ts";
import { helm3, helm4, kubectl } from "./programs.ts";
import { directoryWith, runPeer } from "./tools.ts";

const rule = { ...thanos, nodeSelector: { disk: "ssd" } };
const empty = { tolerations: [], nodeSelector: {}, affinity: {} };
const ownToleration = { tolerations: [tolerate("own")] };
const ownSelector = { nodeSelector: { os: "linux" } };
const placedWhole = { ...placed, nodeSelector: rule.nodeSelector };
const placedBesideOwn = { ...placed, nodeSelector: { os: "linux", disk: "ssd" } };

let plane: ControlPlane;
let argo: Promise<ArgoCd> | undefined;
const argoCd = () => (argo ??= startArgoCd(plane));
beforeAll(async () => {
  plane = await sharedPlane();
});
afterAll(async () => (await argo?.catch(() => undefined))?.stop());

/** A later version of a manifest differs in its image. */
function web(pod: object = {}, version = 1, metadata = {}) {
  const containers = [{ name: "main", image: `app:${version}` }];
  return aWorkload("Deployment", "web", { pod: { containers, ...pod }, metadata });
}

const live = (namespace: string): Promise<any> => plane.cluster.get(Deployment, { namespace, name: "web" });

async function placementIn(namespace: string) {
  const { tolerations, nodeSelector, affinity } = podSpecOf(await live(namespace));
  return { tolerations, nodeSelector, affinity };
}

function helm(program: typeof helm4, namespace: string, manifest: object) {
  const chart = { apiVersion: "v2", name: "web", version: "1.0.0" };
  const directory = directoryWith(plane, { "Chart.yaml": chart, "templates/web.yaml": manifest });
  return runPeer(plane, program, ["upgrade", "--install", "web", directory, "-n", namespace]);
}

function viaKubectl(args: string[], namespace: string, manifest: object) {
  const directory = directoryWith(plane, { "web.yaml": manifest });
  return runPeer(plane, kubectl, [...args, "-n", namespace, "-f", directory]);
}

const real = {
  "Helm 3": (namespace, manifest) => helm(helm3, namespace, manifest),
  "Helm 4": (namespace, manifest) => helm(helm4, namespace, manifest),
  "Argo CD": async (namespace, manifest) => (await argoCd()).deploy(namespace, manifest),
  "Argo CD with Replace=true": async (namespace, manifest) =>
    (await argoCd()).deploy(namespace, manifest, ["Replace=true"]),
  "Argo CD with ServerSideApply=true": async (namespace, manifest) =>
    (await argoCd()).deploy(namespace, manifest, ["ServerSideApply=true"]),
  "kubectl create": (namespace, manifest) => viaKubectl(["create"], namespace, manifest),
  "kubectl apply": (namespace, manifest) => viaKubectl(["apply"], namespace, manifest),
  "kubectl apply --server-side": (namespace, manifest) =>
    viaKubectl(["apply", "--server-side"], namespace, manifest),
} satisfies Partial<Record<Applier, (namespace: string, manifest: object) => Promise<unknown>>>;

type Real = keyof typeof real;

const configFor = (namespace: string, rules: object[], at = "template") => ({
  namespaces: { include: [namespace] },
  handlers: { placement: { at, rules } },
});

async function run(namespace: string, rules: object[] = [rule], at?: string) {
  const settings = toSettings(configSchema.parse(configFor(namespace, rules, at)), { placement } as any);
  const stateDir = mkdtempSync(join(plane.directory, "state-"));
  const engine = await startLocal({ settings, cluster: plane.cluster, stateDir });
  onTestFinished(() => engine.stop());
  return engine;
}

async function eventsIn(namespace: string): Promise<string[]> {
  const { items }: any = await plane.cluster.list(CoreEvent, { namespace });
  return items.map(({ reason, message }: any) => `${reason}: ${message}`);
}

async function ourWrites(namespace: string): Promise<number> {
  const calls = await plane.auditLog({ namespace, writes: true });
  return calls.filter(({ requestURI }) => /deployments.*fieldManager=shardloop/.test(requestURI)).length;
}

it.each(Object.keys(real) as Real[])("the imitation of %s writes what the program does", async (applier) => {
  const manifest = web({ ...ownSelector, tolerations: [], affinity: null });
  async function traceOf(write: (namespace: string) => Promise<unknown>) {
    const namespace = await plane.createNamespace();
    await write(namespace);
    const { metadata, spec } = JSON.parse(JSON.stringify(await live(namespace)).replaceAll(namespace, "ns"));
    const annotations = Object.entries<string>(metadata.annotations ?? {}).map(([key, text]) => [
      key,
      text.startsWith("{") ? JSON.parse(text) : text,
    ]);
    const managers = metadata.managedFields.map(({ time: _, ...entry }: any) => entry);
    return { labels: metadata.labels, annotations, managers, spec };
  }
  expect(await traceOf((namespace) => deploy(plane, applier, namespace, manifest))).toEqual(
    await traceOf((namespace) => real[applier](namespace, manifest)),
  );
});

describe("a workload is left alone and reported, and deploys go on, with", () => {
  const replaced = { annotations: { "argocd.argoproj.io/sync-options": "Prune=false,Replace=true" } };

  it.each<{ by: Real; pod?: object; metadata?: object; first?: Real; says: string }>([
    { by: "Helm 4", pod: ownSelector, says: "Helm sets nodeSelector, so its next apply would fail" },
    { by: "Helm 4", pod: empty, says: "Helm sets tolerations, nodeSelector" },
    { by: "Helm 3", pod: ownToleration, says: "Helm sets tolerations, so its next apply would undo" },
    { by: "Argo CD", pod: empty, says: "Argo CD sets tolerations" },
    { by: "Argo CD", pod: { nodeSelector: {} }, says: "would put the Application out of sync" },
    { by: "Argo CD", pod: ownToleration, first: "kubectl apply", says: "Argo CD sets tolerations" },
    { by: "Argo CD", metadata: replaced, says: "remove the sync option Replace=true" },
    { by: "Argo CD with Replace=true", says: "remove the sync option Replace=true" },
    { by: "Argo CD with ServerSideApply=true", pod: ownSelector, says: "Argo CD sets nodeSelector" },
  ])("$by, saying $says", async ({ by, pod, metadata, first, says }) => {
    const namespace = await plane.createNamespace();
    if (first) await real[first](namespace, web(pod));
    await real[by](namespace, web(pod, 1, metadata));
    const before = await placementIn(namespace);
    await run(namespace);
    await expect.poll(() => eventsIn(namespace)).toEqual([expect.stringContaining(says)]);
    await real[by](namespace, web(pod, 2, metadata));
    expect([await placementIn(namespace), await ourWrites(namespace)]).toEqual([before, 0]);
  });
});

describe("a workload is placed with one write, which outlasts a deploy, with", () => {
  it.each<{ by: Real; pod: object; result: object }>([
    { by: "Helm 4", pod: { affinity: {} }, result: placedWhole },
    { by: "Helm 4", pod: { affinity: null }, result: placedWhole },
    { by: "Helm 3", pod: ownSelector, result: placedBesideOwn },
    { by: "kubectl apply", pod: { nodeSelector: {} }, result: placedWhole },
    { by: "Argo CD", pod: ownSelector, result: placedBesideOwn },
    { by: "Argo CD", pod: { affinity: {} }, result: placedWhole },
    { by: "Argo CD", pod: { affinity: { nodeAffinity: {} } }, result: placedWhole },
    { by: "Argo CD with ServerSideApply=true", pod: {}, result: placedWhole },
  ])("$by, $pod", async ({ by, pod, result }) => {
    const namespace = await plane.createNamespace();
    await real[by](namespace, web(pod));
    await run(namespace);
    await expect.poll(() => placementIn(namespace)).toEqual(result);
    if (by.startsWith("Argo CD")) expect(await (await argoCd()).compare(namespace)).toBe("Synced");
    await real[by](namespace, web(pod, 2));
    expect([await placementIn(namespace), await ourWrites(namespace)]).toEqual([result, 1]);
  });
});

it("Helm 4 upgrades a release of Helm 3 without undoing its placement", async () => {
  const namespace = await plane.createNamespace();
  await real["Helm 3"](namespace, web(ownSelector));
  await run(namespace);
  await expect.poll(() => placementIn(namespace)).toEqual(placedBesideOwn);
  await real["Helm 4"](namespace, web(ownSelector, 2));
  expect([await placementIn(namespace), await ourWrites(namespace)]).toEqual([placedBesideOwn, 1]);
});

it("`plan` and `doctor` name what version 0.1.0 placed in Helm 4's way, and their remedy works", async () => {
  const namespace = await plane.createNamespace();
  await real["Helm 4"](namespace, web(ownSelector));
  await placeAsReleased(plane, await live(namespace), [rule]);
  await expect(real["Helm 4"](namespace, web(ownSelector))).rejects.toThrow('conflict with "shardloop"');

  const cwd = directoryWith(plane, { "shardloop.yaml": configFor(namespace, [rule]) });
  const cli = (command: string, input?: string) =>
    runCli(command.split(" "), { cwd, kubeconfig: plane.kubeconfig, input });
  const unwrapped = async (command: string) => (await cli(command)).stdout.replace(/\s+/g, " ");
  for (const command of ["plan", "doctor"])
    expect(await unwrapped(command)).toMatch(/web.*Helm sets nodeSelector.*shardloop place/);

  await run(namespace);
  const { spec } = await live(namespace);
  await real["Helm 4"](
    namespace,
    JSON.parse((await cli(`place -n ${namespace}`, JSON.stringify(web(ownSelector)))).stdout),
  );
  expect((await live(namespace)).spec).toEqual(spec);
  for (const command of ["plan", "doctor"]) expect(await unwrapped(command)).not.toContain("Helm sets");

  // The chart has the fields back for good: it can change them.
  await expect.poll(() => ourWrites(namespace)).toBe(2);
  await real["Helm 4"](namespace, web({ ...placedBesideOwn, nodeSelector: { disk: "ssd" } }));
});

describe("at admission", () => {
  beforeAll(async () => {
    const controllers = await plane.startControllerManager([
      "deployment-controller",
      "replicaset-controller",
    ]);
    return () => controllers.stop();
  });

  /** What the Pod with this image has, less the API server's own tolerations. */
  async function podPlacement(namespace: string, version: number) {
    const { items }: any = await plane.cluster.list(Pod, { namespace });
    const pod = items.find(({ spec }: any) => spec.containers[0].image === `app:${version}`);
    const { tolerations, nodeSelector, affinity } = pod?.spec ?? {};
    return {
      tolerations: tolerations?.filter(({ key }: any) => !key.startsWith("node.")),
      nodeSelector,
      affinity,
    };
  }

  const own = { ...ownToleration, ...ownSelector };
  const besideOwn = { ...placedBesideOwn, tolerations: [...own.tolerations, ...placed.tolerations] };

  it.each<{ by: Real; pod: object; result: object }>([
    { by: "Helm 4", pod: own, result: besideOwn },
    { by: "Argo CD", pod: empty, result: placedWhole },
    { by: "Argo CD with ServerSideApply=true", pod: own, result: besideOwn },
    { by: "Argo CD with Replace=true", pod: own, result: besideOwn },
  ])(
    "places the pods of a manifest that sets the same fields, unseen by $by",
    async ({ by, pod, result }) => {
      const namespace = await plane.createNamespace();
      await real[by](namespace, web(pod));
      const before = await placementIn(namespace);
      const { engine } = await run(namespace, [rule], "admission");
      await serveWebhook(plane, engine, await live(namespace));
      await real[by](namespace, web(pod, 2));
      await expect.poll(() => podPlacement(namespace, 2)).toEqual(result);
      if (by.startsWith("Argo CD")) expect(await (await argoCd()).compare(namespace)).toBe("Synced");
      expect([await placementIn(namespace), await ourWrites(namespace)]).toEqual([before, 0]);
    },
  );

  it.each<Real>(["Helm 4", "Argo CD"])("keeps a halt through a deploy by %s", async (by) => {
    const namespace = await plane.createNamespace();
    await real[by](namespace, web());
    const { engine } = await run(namespace, [rule], "admission");
    await serveWebhook(plane, engine, await live(namespace));
    await real[by](namespace, web({}, 2));
    await expect.poll(() => podPlacement(namespace, 2)).toEqual(placedWhole);

    // No scheduler runs here.
    const [pod] = (await plane.cluster.list(Pod, { namespace, labelSelector: "shardloop.dev/placed-for" }))
      .items;
    const condition = { type: "PodScheduled", status: "False", reason: "Unschedulable" };
    const conditions = [{ ...condition, lastTransitionTime: new Date(0).toISOString() }];
    await plane.cluster.patch(Pod, pod!.metadata, { status: { conditions } }, { subresource: "status" });
    const isHalted = async () => "shardloop.dev/placement-halt" in (await live(namespace)).metadata.labels;
    await expect.poll(isHalted).toBe(true);
    if (by === "Argo CD") expect(await (await argoCd()).compare(namespace)).toBe("Synced");
    await real[by](namespace, web({}, 3));
    expect([await isHalted(), await ourWrites(namespace)]).toEqual([true, 1]);
  });

  it("gives Helm 4 the fields back when it takes a template patch back", async () => {
    const namespace = await plane.createNamespace();
    await real["Helm 4"](namespace, web());
    const atTemplate = await run(namespace);
    await expect.poll(() => placementIn(namespace)).toEqual(placedWhole);
    await atTemplate.stop();
    const { engine } = await run(namespace, [rule], "admission");
    await serveWebhook(plane, engine, await live(namespace));
    await expect.poll(() => placementIn(namespace), { timeout: 45_000 }).toEqual({});
    await real["Helm 4"](namespace, web(own, 2));
    await expect.poll(() => podPlacement(namespace, 2)).toEqual(besideOwn);
  });
});
