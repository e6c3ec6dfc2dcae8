import { beforeAll, expect, it } from "vitest";
import { admissionHooks, ConfigMap, defineHandler, type Kind, mapped, z } from "../../src/api/index.ts";
import { connectKubeconfig } from "../../src/kube/auth/kubeconfig.ts";
import { checkCrds, checkCrdsAsCaller } from "../../src/ops/doctor/crds.ts";
import { checkCluster } from "../../src/ops/doctor/doctor.ts";
import { type ControlPlane, crdOf, runScenario } from "../../src/testing/index.ts";
import { MemoryStore } from "../../src/testing/memory-store.ts";
import { aKind } from "../config/crd-kinds.ts";
import { settingsOf } from "../engine/admission/support.ts";
import { sharedPlane } from "../support/servers.ts";

const fields = { size: z.int(), note: z.string().optional(), extra: z.looseObject({}).optional() };
let plane: ControlPlane;

beforeAll(async () => {
  plane = await sharedPlane();
  const spec = { size: 1, extra: { colour: "red" } };
  await plane.apply([
    crdOf(aKind(fields)),
    { apiVersion: "example.com/v1", kind: "Thing", metadata: { name: "web", namespace: "default" }, spec },
    `{ apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: { name: crds },
       rules: [{ apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get] }] }`,
    `{ apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, metadata: { name: crds },
       roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: crds }, subjects: [{ kind: User, name: reader }] }`,
  ]);
});

async function check(kind: Kind, user = "admin") {
  const cluster = await connectKubeconfig({ kubeconfig: plane.kubeconfigFor(user) });
  const checks = await checkCrds({ handlers: [{ definition: { for: kind } }] } as any, cluster);
  await cluster.close();
  return checks.map(
    ({ status, detail, remedy }) => `${status}: ${detail}${remedy?.includes("manifests") ? " (apply)" : ""}`,
  );
}

it("names manifests for a missing kind that only a handler's hook is for, and the harness installs it", async () => {
  const Thing = aKind(fields, {}, "hooked.example.com");
  const handler = defineHandler({
    name: "budget",
    for: ConfigMap,
    watches: [mapped(Thing, () => [])],
    admission: () => [admissionHooks({ for: Thing, validate: () => ({}) })],
    reconcile: () => ({}),
  });
  const kinds = async () =>
    (await checkCluster({ settings: settingsOf([handler]), cluster: plane.cluster })).find(
      ({ name }) => name === "budget kinds",
    );
  expect(await kinds()).toMatchObject({
    status: "failed",
    remedy: 'Apply the output of "shardloop manifests".',
  });
  await expect(plane.cluster.list(Thing)).rejects.toThrow('"shardloop manifests" prints');
  await runScenario(plane, { handler }, async () => {});
  expect((await plane.cluster.list(Thing)).items).toEqual([]);
});

const DIFFERS = "warning: The installed one differs from ours:";

it.each([
  { when: "it is the same", kind: aKind(fields), says: ["ok: The installed one is the same as ours"] },
  {
    when: "it is absent",
    kind: aKind(fields, {}, "other.example.com"),
    says: ["warning: It is not installed (apply)"],
  },
  {
    when: "ours adds to it",
    kind: aKind({ ...fields, size: z.int().min(0), tier: z.string().optional() }, { shortNames: ["thg"] }),
    says: [
      `${DIFFERS} it differs in shortNames; spec.size differs in minimum; spec.tier is not installed (apply)`,
    ],
  },
  {
    when: "it differs in much, and has a built-in kind's short name",
    kind: aKind(
      {
        ...fields,
        size: fields.size.optional(),
        note: z.string(),
        a: fields.note,
        b: fields.note,
        c: fields.note,
      },
      { shortNames: ["pv"] },
    ),
    says: [
      'warning: To kubectl, its short name "pv" means the built-in PersistentVolume',
      `${DIFFERS} it differs in shortNames; spec.note is required only in ours; spec.size is required only in the installed one; ` +
        "spec.a is not installed; spec.b is not installed; spec.c is not installed (apply)",
    ],
  },
  {
    when: "ours drops a field that no object has",
    kind: aKind({ size: fields.size, extra: fields.extra }),
    says: [`${DIFFERS} spec.note is not in ours (apply)`],
  },
  {
    when: "ours drops stored fields",
    kind: aKind({ note: fields.note, extra: z.object({}).optional() }),
    says: [
      expect.stringMatching(/spec.size is not in ours$/),
      "warning: Applying ours would prune spec.extra.colour, spec.size from Thing/default/web",
    ],
  },
  {
    when: "ours is written by hand, with another version",
    kind: aKind(
      {},
      { manifest: JSON.parse(JSON.stringify(crdOf(aKind({}))).replace('"name":"v1"', '"name":"v2"')) },
    ),
    says: [
      `${DIFFERS} the version v1 is not in ours; the version v2 is not installed`,
      "warning: Applying ours would prune spec.extra, spec.size from Thing/default/web",
    ],
  },
  {
    when: "ours cannot be generated",
    kind: aKind({ at: z.date() }),
    says: [expect.stringMatching(/^failed: .*spec.at: a CRD has no date/s)],
  },
])("compares the installed CRD when $when", async ({ kind, says }) => {
  expect(await check(kind)).toEqual(says);
});

it("only notes that it may not read CRDs", async () => {
  expect(await check(aKind({}), "nobody")).toEqual([
    expect.stringMatching(/^ok: Not compared.*may not read CRDs/),
  ]);
});

it("does not take objects that it may not list for none", async () => {
  await expect
    .poll(async () => (await check(aKind({}), "reader"))[1])
    .toMatch(/^warning: Applying ours may prune/);
});

it("compares for a stack as the caller, but only if there is a CRD and the cluster is the stack's", async () => {
  const store = new MemoryStore();
  const asAdmin = () => connectKubeconfig({ kubeconfig: plane.kubeconfig });
  const withNone = () => Promise.reject(new Error("no kubeconfig"));
  const found = async (kind: Kind, connect: any) =>
    (await checkCrdsAsCaller({ handlers: [{ definition: { for: kind } }] } as any, store, connect)).map(
      ({ status, detail }) => `${status}: ${detail}`,
    );

  expect(await found(aKind(fields), asAdmin)).toEqual(["ok: The installed one is the same as ours"]);
  expect(await found(aKind(fields), withNone)).toEqual(["warning: Not compared: no kubeconfig"]);
  expect(await found(ConfigMap, withNone)).toEqual([]);
  await store.put(
    { partition: "control", id: "cluster" },
    { value: { format: 1, uid: "other" }, revision: "r" },
  );
  expect(await found(aKind(fields), asAdmin)).toEqual([
    expect.stringContaining("belongs to another cluster"),
  ]);
});
