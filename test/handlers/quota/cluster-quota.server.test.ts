import { beforeAll, expect, it, onTestFinished } from "vitest";
import { Namespace } from "../../../src/api/index.ts";
import handler from "../../../src/handlers/quota/cluster/index.ts";
import { ClusterResourceQuota } from "../../../src/handlers/quota/cluster/kind.ts";
import { checkCluster } from "../../../src/ops/doctor/doctor.ts";
import { makePlan } from "../../../src/ops/plan/plan.ts";
import { type ControlPlane, runScenario, type Scenario } from "../../../src/testing/index.ts";
import { settingsOf } from "../../engine/admission/support.ts";
import { sharedPlane } from "../../support/servers.ts";
import { createAll, deleteAll, runHandlers } from "./cases.ts";
import { aClusterQuota, aCrd, aPod, roomy } from "./fixtures.ts";

const MEMBERS = Number(process.env.QUOTA_NAMESPACES ?? 45);

let plane: ControlPlane;

beforeAll(async () => {
  plane = await sharedPlane();
  await plane.apply(
    new URL(process.env.QUOTA_CRD ?? "../../../examples/crds/clusterresourcequotas.yaml", import.meta.url),
  );
});

const scenario =
  (play: (t: Scenario) => Promise<void>, more: object = {}) =>
  () =>
    runScenario(plane, { handler, ...more }, play);
const ofTeam = (team: string) => ({ labels: { matchLabels: { team } } });
const statusOf = async (name: string) =>
  ((await plane.cluster.get(ClusterResourceQuota, { name })) as any).status;

/** The pods used in total, and by each entry in order. */
async function pods(t: Scenario): Promise<string> {
  const { total, namespaces } = await statusOf(t.namespace);
  const entries = namespaces.map(
    ({ namespace, status }: any) => `${namespace.slice(t.namespace.length + 1)}=${status.used.pods}`,
  );
  return [total.used.pods, ...entries].join(" ");
}

/** A quota with the members `a` and `b`, which have one pod and two. */
async function aTeam(t: Scenario, hard: object = roomy("pods")): Promise<[string, string]> {
  const a = await t.createNamespace("a", { team: t.namespace });
  const b = await t.createNamespace("b", { team: t.namespace });
  await createAll(plane, a, [aPod("one")]);
  await createAll(plane, b, [aPod("one"), aPod("two")]);
  await t.apply(aClusterQuota(t.namespace, ofTeam(t.namespace), hard));
  await t.settle();
  return [a, b];
}

it(
  "misses no change in several namespaces at once, whatever fails on the way",
  scenario(
    async (t) => {
      const [a, b] = await aTeam(t);
      await createAll(plane, a, [aPod("two"), aPod("three")]);
      await deleteAll(plane, b, [aPod("one")]);
      // After a restart, nothing is lowered until the last write is two seconds old.
      await t.advance("10s");
      const hard = roomy("pods");
      expect(await statusOf(t.namespace)).toEqual({
        total: { hard, used: { pods: "4" } },
        namespaces: [
          { namespace: a, status: { hard, used: { pods: "3" } } },
          { namespace: b, status: { hard, used: { pods: "1" } } },
        ],
      });
    },
    { faults: true },
  ),
);

it(
  "follows relabelling, annotations, selector edits and the removal of a namespace",
  scenario(async (t) => {
    const [a, b] = await aTeam(t);
    const idle = await t.createNamespace("idle", { team: t.namespace });
    await t.patch(Namespace, a, {
      metadata: { labels: { team: "another" }, annotations: { payer: t.namespace } },
    });
    await t.settle();
    expect(await pods(t)).toBe("2 b=2 idle=0");

    await t.delete(Namespace, idle);
    await t.settle();
    expect(await pods(t), "a terminating namespace is still a member").toBe("2 b=2 idle=0");
    const terminating = await plane.cluster.get(Namespace, { name: idle });
    await plane.cluster.update(Namespace, { ...terminating, spec: { finalizers: [] } } as any, {
      subresource: "finalize",
    });
    await t.settle();
    expect(await pods(t)).toBe("2 b=2");

    await t.patch(ClusterResourceQuota, t.namespace, {
      spec: { selector: { labels: null, annotations: { payer: t.namespace } } },
    });
    await t.settle();
    expect(await pods(t)).toBe("1 a=1");
    await t.patch(Namespace, b, { metadata: { annotations: { payer: t.namespace } } });
    await t.settle();
    expect(await pods(t)).toBe("3 a=1 b=2");
  }),
);

it(
  "sees a namespace that left while it was down, and repairs every entry at resync",
  scenario(async (t) => {
    const [a, b] = await aTeam(t);
    await t.patch(Namespace, a, { metadata: { labels: { team: null } } });
    await t.restart();
    await t.settle();
    expect(await pods(t)).toBe("2 b=2");
    const status = {
      total: { used: { pods: -1 } },
      namespaces: [a, b].map((namespace) => ({ namespace, status: { used: { pods: 0 } } })),
    };
    await t.patch(ClusterResourceQuota, t.namespace, { status }, { subresource: "status" });
    await t.resync();
    expect(await pods(t)).toBe("2 b=2");
  }),
);

it(
  "keeps one namespace's timer while others change",
  scenario(async (t) => {
    const [a, b] = await aTeam(t);
    await createAll(plane, a, [
      aPod("stuck", { nodeName: "lost" }, { metadata: { deletionGracePeriodSeconds: 60 } }),
    ]);
    await t.settle();
    await deleteAll(plane, b, [aPod("two")]);
    await t.settle();
    await t.advance("1m");
    expect(await pods(t)).toBe("3 a=2 b=1");
    await t.advance("100s");
    expect(await pods(t)).toBe("2 a=1 b=1");
  }),
);

it(
  "warns once of going over a limit, and measures it until it is over",
  scenario(async (t) => {
    const [a, b] = await aTeam(t, { pods: 2, "requests.cpu": "1" });
    await createAll(plane, a, [aPod("two")]);
    await t.settle();
    expect(await t.events()).toMatchObject([
      { type: "Warning", reason: "QuotaExceeded", message: "Over the limit: pods 3 of 2" },
    ]);
    expect(t.reconciles.at(-1)?.gauges).toEqual({
      member_namespaces: 2,
      names_over_limit: 1,
      names_not_counted: 0,
    });
    await deleteAll(plane, b, [aPod("one"), aPod("two")]);
    await t.settle();
    expect(t.reconciles.at(-1)?.gauges).toMatchObject({ names_over_limit: 0 });
  }),
);

it(
  "leaves the status alone when the selector means nothing",
  scenario(async (t) => {
    await aTeam(t);
    const labels = { matchExpressions: [{ key: "tier", operator: "In" }] };
    await t.patch(ClusterResourceQuota, t.namespace, { spec: { selector: { labels } } });
    await t.settle({ allowFailures: true });
    expect(t.reconciles.at(-1)).toMatchObject({
      outcome: "terminal",
      error: expect.stringContaining("needs at least one value"),
    });
    expect(await pods(t)).toBe("3 a=1 b=2");
  }),
);

it(
  "releases a deleted pod at once, and keeps what OpenShift's admission has just charged until it has had its time",
  scenario(async (t) => {
    const [, b] = await aTeam(t, { pods: 50 });
    const status = await statusOf(t.namespace);
    status.total.used.pods = "5";
    status.namespaces[1].status.used.pods = "4";
    const admission = { subresource: "status", fieldManager: "kube-apiserver" } as const;
    await plane.cluster.patch(ClusterResourceQuota, { name: t.namespace }, { status }, admission);
    await deleteAll(plane, b, [aPod("two")]);
    await t.settle();
    expect(await pods(t)).toBe("4 a=1 b=3");
    await t.advance("5s");
    expect(await pods(t)).toBe("2 a=1 b=1");
  }),
);

it(
  "only reports in observe mode, on all members although one changed",
  scenario(
    async (t) => {
      const [a] = await aTeam(t, { pods: 3 });
      await createAll(plane, a, [aPod("two")]);
      await t.settle();
      expect(t.reconciles.at(-1)).toMatchObject({
        outcome: "observed",
        gauges: { member_namespaces: 2, names_over_limit: 1 },
      });
      expect(t.writes).toEqual([]);
    },
    { config: { mode: "observe" } },
  ),
);

it(`reads one of ${MEMBERS} members when a pod is deleted there`, async () => {
  const members = await Promise.all(
    Array.from({ length: MEMBERS }, () => plane.createNamespace("big", { team: "big" })),
  );
  await Promise.all(members.map((namespace) => createAll(plane, namespace, [aPod("one")])));
  // So many kinds make the first count too large for one step.
  const wide = roomy("pods", "cpu", "services", "configmaps", "resourcequotas", "persistentvolumeclaims");
  await plane.apply(aClusterQuota("big", ofTeam("big"), wide));
  runHandlers(plane, { "cluster-quota": {} }, { kubeconfig: plane.kubeconfigFor("shardloop") });
  const total = async () => (await statusOf("big"))?.total.used;
  await expect.poll(total).toMatchObject({ pods: `${MEMBERS}` });
  expect((await statusOf("big")).namespaces.map((entry: any) => entry.namespace)).toEqual(members.toSorted());
  await plane.apply(aClusterQuota("big", ofTeam("big"), roomy("pods", "cpu")));
  await expect.poll(total).not.toHaveProperty("services");

  const calls = async () =>
    (await plane.auditLog({ user: "shardloop" }))
      .filter(({ verb }) => verb !== "watch")
      .map(({ verb, requestURI }) => `${verb} ${requestURI.split("?")[0]}`);
  let before = -1;
  const isQuiet = async () => {
    const earlier = before;
    before = (await calls()).length;
    return before === earlier;
  };
  await expect.poll(isQuiet, { interval: 1000 }).toBe(true);

  await deleteAll(plane, members[0]!, [aPod("one")]);
  const quota = "/apis/quota.openshift.io/v1/clusterresourcequotas/big";
  const reads = [`get ${quota}`, `get /api/v1/namespaces/${members[0]}`];
  const once = [...reads, `patch ${quota}/status`];
  // The API server marks a pod and then removes it. Where the two changes come apart, the second finds nothing to write.
  await expect
    .poll(async () => (await calls()).slice(before), { interval: 500 })
    .toBeOneOf([once, [...once, ...reads]]);
  expect(await total()).toMatchObject({ pods: `${MEMBERS - 1}` });
});

const enforcing = { options: { enforce: true }, admission: true };

it(
  "with enforce, frees a failed create's room only after the API server's deadline",
  scenario(async (t) => {
    const [a, b] = await aTeam(t, { pods: 4 });
    await expect(createAll(plane, a, [aPod("one")])).rejects.toThrow("already exists");
    await t.advance("34s");
    await expect(createAll(plane, b, [aPod("three")])).rejects.toThrow("used: pods=4, limited: pods=4");
    await t.advance("16s");
    await createAll(plane, b, [aPod("three")]);
    await t.settle();
    expect(await pods(t)).toBe("4 a=1 b=3");
  }, enforcing),
);

it(
  "with enforce, refuses nothing on OpenShift, and says that it stays off",
  scenario(async (t) => {
    const [crd] = await plane.apply(aCrd("AppliedClusterResourceQuota", "quota.openshift.io"));
    onTestFinished(() => plane.typeOf(crd!).then((type) => plane.cluster.delete(type, crd!.metadata)));
    const settings = settingsOf([handler], { handlers: { [handler.name]: enforcing.options } });
    const target = { settings, cluster: plane.cluster };
    const remedy = expect.stringContaining("remove the option");
    expect(await checkCluster(target)).toContainEqual(
      expect.objectContaining({ name: "cluster-quota preflight", status: "failed", remedy }),
    );
    expect((await makePlan(target, {})).notes[0]).toEqual({
      handler: handler.name,
      type: "failure",
      reason: remedy,
    });

    const member = await t.createNamespace("a", { team: t.namespace });
    await t.apply(aClusterQuota(t.namespace, ofTeam(t.namespace), { pods: 0 }));
    await t.settle({ allowFailures: true });
    expect(t.reconciles.at(-1)).toMatchObject({
      outcome: "terminal",
      error: expect.stringContaining("This is OpenShift"),
    });
    await createAll(plane, member, [aPod("one")]);
  }, enforcing),
);
