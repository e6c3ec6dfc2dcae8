import { join } from "node:path";
import { beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { enginePermissions, permissionsOf } from "../../../src/api/declarations.ts";
import { applyMergePatch, Namespace, Pod, parseQuantity } from "../../../src/api/index.ts";
import handler from "../../../src/handlers/quota/cluster/index.ts";
import { ClusterResourceQuota } from "../../../src/handlers/quota/cluster/kind.ts";
import { connectKubeconfig } from "../../../src/kube/auth/kubeconfig.ts";
import { checkGrants } from "../../../src/ops/doctor/permissions.ts";
import { handlerGrants } from "../../../src/ops/grants.ts";
import { overriding } from "../../../src/testing/harness/run-scope.ts";
import { settingsFor } from "../../../src/testing/harness/scenario.ts";
import { type ControlPlane, runScenario, type Scenario } from "../../../src/testing/index.ts";
import { closeAfterTest } from "../../kube/support.ts";
import { FaultProxy, faults } from "../../support/fault-proxy.ts";
import { sharedPlane } from "../../support/servers.ts";
import { readCases, runHandlers } from "./cases.ts";

const OWN = join(import.meta.dirname, "cluster-cases");
const ownCases: any[] = readCases(OWN);
const cases: any[] = readCases(process.env.CLUSTER_QUOTA_CASES ?? OWN);
const ownCase = (name: string) => ownCases.find((one) => one.name === name);

let plane: ControlPlane;
beforeAll(async () => {
  plane = await sharedPlane();
  for (const crd of ["clusterresourcequotas", "scaledobjects"])
    await plane.apply(new URL(`../../../examples/crds/${crd}.yaml`, import.meta.url));
});

/** A front that reports another release. 34 is the server's own answer. */
async function frontOf(minor: number) {
  const proxy = await FaultProxy.start(plane);
  onTestFinished(() => proxy.stop());
  const report = (next: number) => {
    proxy.reset();
    const version = { major: "1", minor: `${next}+`, gitVersion: `v1.${next}.2-eks-4f2d1c0` };
    if (next !== 34) proxy.inject(({ path }) => path === "/version", faults.reply(200, version));
  };
  report(minor);
  const cluster = closeAfterTest(await connectKubeconfig({ kubeconfig: proxy.kubeconfigFor(), env: {} }));
  return { proxy, report, plane: overriding(plane, { cluster }) };
}

/** Creates a case's objects in namespaces of this run, and a quota that selects no others. */
async function setUp(t: Scenario, { namespaces, objects, spec }: any) {
  for (const { name, labels } of namespaces) await t.createNamespace(name, { ...labels, run: t.namespace });
  for (const { metadata, ...object } of objects) {
    const namespace = metadata.namespace && `${t.namespace}-${metadata.namespace}`;
    await t.apply({ ...object, metadata: { ...metadata, namespace } });
  }
  return addQuota(
    t,
    t.namespace,
    applyMergePatch(spec, { selector: { labels: { matchLabels: { run: t.namespace } } } }),
  );
}

const addQuota = (t: Scenario, name: string, spec: unknown) =>
  t.apply({ apiVersion: "quota.openshift.io/v1", kind: ClusterResourceQuota.kind, metadata: { name }, spec });
const quotaOf = async (t: Scenario, name = t.namespace) => (await t.get(ClusterResourceQuota, name))!;
const settle = (t: Scenario) => t.advance("5s", { allowFailures: true });

function inRun(t: Scenario, status: any) {
  const entry = (one: any) => ({ ...one, namespace: `${t.namespace}-${one.namespace}` });
  return status && { ...status, namespaces: status.namespaces.map(entry) };
}

/** What OpenShift's controller compares before it writes: amounts by value, with an empty map as good as none. */
function meaningOf(status: any) {
  if (!status) return null;
  const amounts = (list: object = {}) =>
    Object.fromEntries(Object.entries(list).map(([name, amount]) => [name, parseQuantity(amount)?.nanos]));
  const both = ({ hard, used }: any) => ({ hard: amounts(hard), used: amounts(used) });
  const total = both(status.total);
  // It leaves a removed name in the total as 0, but never puts one back.
  for (const name in total.used)
    if (!(name in total.hard) && total.used[name] === 0n) delete total.used[name];
  return { total, namespaces: status.namespaces.map((one: any) => [one.namespace, both(one.status)]) };
}

async function expectAgreement(t: Scenario, expected: any) {
  const theirs = inRun(t, expected);
  const quota = await quotaOf(t);
  expect(meaningOf(quota.status)).toEqual(meaningOf(theirs));
  if (!theirs) return;
  await plane.cluster.update(ClusterResourceQuota, { ...quota, status: theirs } as any, {
    subresource: "status",
  });
  const before = t.writes;
  await t.resync({ allowFailures: true });
  expect(t.writes, "no write over OpenShift's form").toEqual(before);
}

/** Where OpenShift waits for its resync, we give at once what a new quota of this spec gets. */
async function expectFreshCount(t: Scenario) {
  const { spec, status } = await quotaOf(t);
  await addQuota(t, `${t.namespace}-fresh`, spec);
  await settle(t);
  const hard = spec.quota.hard ?? {};
  const used = Object.fromEntries(Object.keys(hard).map((name) => [name, "0"]));
  const fresh = (await quotaOf(t, `${t.namespace}-fresh`)).status;
  expect(status).toEqual(fresh ?? { namespaces: [], total: { hard, used } });
}

async function change(t: Scenario, { patchSpec, namespace, labels, deletePod, finishPod }: any) {
  const pod = ([within, name]: string[]) => ({ namespace: `${t.namespace}-${within}`, name: name! });
  if (patchSpec) await t.patch(ClusterResourceQuota, t.namespace, { spec: patchSpec });
  if (labels) await t.patch(Namespace, `${t.namespace}-${namespace}`, { metadata: { labels } });
  if (deletePod) await t.delete(Pod, pod(deletePod));
  if (finishPod)
    await t.patch(Pod, pod(finishPod), { status: { phase: "Succeeded" } }, { subresource: "status" });
  await settle(t);
}

/** The first release that counts as the case does. */
function sinceOf({ since, featureGates = "", spec }: any): number {
  if (featureGates.includes("DRAExtendedResource=true")) return 36;
  return since ?? (JSON.stringify(spec).includes("deviceclass.resource.kubernetes.io/") ? 35 : 34);
}

describe("recorded cases", () => {
  const runs = cases.flatMap((one) =>
    [...new Set([Math.max(sinceOf(one) - 1, 34), sinceOf(one), 36])].map((minor) => ({
      ...one,
      release: `1.${minor}`,
      minor,
      outcome: minor < sinceOf(one) ? "differs" : "agrees",
    })),
  );

  it.each(runs)("$name $outcome on $release", async ({ minor, outcome, ...one }) =>
    runScenario((await frontOf(minor)).plane, { handler }, async (t) => {
      await setUp(t, one);
      await settle(t);
      if (outcome === "differs") {
        expect(meaningOf((await quotaOf(t)).status)).not.toEqual(meaningOf(inRun(t, one.expected)));
        return;
      }
      await expectAgreement(t, one.expected);
      for (const step of one.steps ?? []) {
        await change(t, step.change);
        if (step === one.steps.at(-1) && one.difference?.startsWith("OpenShift lags"))
          await expectFreshCount(t);
        else await expectAgreement(t, step.expected);
      }
    }),
  );
});

const [BY_NAME, BY_CLASS] = ["requests.example.org/fpga", "requests.deviceclass.resource.kubernetes.io/fpga"];
const totalOf = async (t: Scenario) => (await quotaOf(t)).status?.total.used;

it("follows an upgrade without a restart, and asks for the version once a minute at most", async () => {
  const front = await frontOf(34);
  await runScenario(front.plane, { handler }, async (t) => {
    await setUp(t, ownCase("claim-on-a-named-class"));
    await settle(t);
    await t.resync();
    expect(await totalOf(t)).toEqual({ [BY_NAME]: "1" });
    expect(await t.events()).toMatchObject([{ message: expect.stringContaining("before version 1.35") }]);
    expect(front.proxy.calls.filter(({ path }) => path === "/version")).toHaveLength(1);

    front.report(36);
    await t.advance("1m");
    await t.resync();
    expect(await totalOf(t)).toEqual({ [BY_NAME]: "5", [BY_CLASS]: "4" });

    const claims = await plane.typeOf({ apiVersion: "resource.k8s.io/v1", kind: "ResourceClaim" });
    await t.delete(claims, { namespace: `${t.namespace}-west`, name: "boards" });
    await settle(t);
    expect(await totalOf(t)).toEqual({ [BY_NAME]: "1", [BY_CLASS]: "0" });
  });
});

it("with no right to list device classes, counts all that does not need them, and doctor only warns", async () => {
  const settings = settingsFor({ handler });
  const rules = [...enginePermissions, ...permissionsOf(handler, settings.handlers[0]!.options)]
    .filter(({ generated, target }) => generated && target.plural !== "deviceclasses")
    .map(({ target, verbs }) => ({
      apiGroups: [target.group],
      resources: [[target.plural, target.subresource ?? []].flat().join("/")],
      verbs,
    }));
  const rbac = { apiVersion: "rbac.authorization.k8s.io/v1", metadata: { name: "earlier" } };
  const binding = {
    roleRef: { kind: "ClusterRole", name: "earlier" },
    subjects: [{ kind: "User", name: "earlier" }],
  };
  await plane.apply([
    { ...rbac, kind: "ClusterRole", rules },
    { ...rbac, kind: "ClusterRoleBinding", ...binding },
  ]);
  const kubeconfig = (await frontOf(36)).proxy.kubeconfigFor("earlier");
  const cluster = closeAfterTest(await connectKubeconfig({ kubeconfig, env: {} }));
  await expect
    .poll(() => checkGrants("permissions", handlerGrants(settings.handlers[0]!, settings), { cluster }))
    .toMatchObject({ status: "warning", detail: "Not allowed to list deviceclasses.resource.k8s.io" });

  await runScenario(plane, { handler }, async (t) => {
    await setUp(
      t,
      applyMergePatch(ownCase("claim-on-a-named-class"), { spec: { quota: { hard: { pods: "9" } } } }),
    );
    const running = runHandlers(plane, { "cluster-quota": {} }, { kubeconfig });
    await expect
      .poll(async () => (await quotaOf(t)).status?.namespaces?.map(({ status }) => status.used))
      .toEqual([{ pods: "0", [BY_NAME]: "0", [BY_CLASS]: "0" }, { pods: "1" }]);
    await expect
      .poll(() => t.events())
      .toMatchObject([
        { reason: "NotCounted", message: expect.stringContaining("no permission to list deviceclasses") },
      ]);
    await running.stop();
  });
});
