import fc from "fast-check";
import { beforeAll, expect, it } from "vitest";
import {
  allow,
  applyMergePatch,
  ConfigMap,
  defineAdmission,
  defineKind,
  Node,
  Pod,
} from "../../../src/api/index.ts";
import { stringifyJson } from "../../../src/base/json.ts";
import { makePlan } from "../../../src/ops/plan/plan.ts";
import { type ControlPlane, runScenario } from "../../../src/testing/index.ts";
import { sharedPlane } from "../../support/servers.ts";
import { exactJson, mergePatches, needed, parseExactly, targets } from "./patches.ts";
import { aPolicy, settingsOf } from "./support.ts";

let plane: ControlPlane;
beforeAll(async () => {
  plane = await sharedPlane();
});

const aMap = (name: string, data: object = {}, metadata: object = {}) => ({
  apiVersion: "v1",
  kind: "ConfigMap",
  metadata: { name, ...metadata },
  data,
});

it("patches as the API server's own merge would, whatever the keys and numbers", async () => {
  const names = { group: "admission.test", version: "v1", kind: "Blob", plural: "blobs" };
  const Blob = defineKind<any>(names);
  const schema = { openAPIV3Schema: { type: "object", "x-kubernetes-preserve-unknown-fields": true } };
  await plane.apply({
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: "blobs.admission.test" },
    spec: {
      group: names.group,
      scope: "Namespaced",
      names: { kind: names.kind, plural: names.plural },
      versions: [{ name: "v1", served: true, storage: true, schema }],
    },
  });
  const cases = fc.sample(fc.tuple(targets, mergePatches), { seed: 16, numRuns: 40 });
  const handler = defineAdmission({
    name: "merge",
    for: Blob,
    mutate: ({ metadata }) => ({ patch: { spec: cases[Number(metadata.name)]![1] } }),
  });
  await runScenario(plane, { handler }, async ({ namespace }) => {
    for (const [index, [spec, changes]] of cases.entries()) {
      const blob = {
        apiVersion: "admission.test/v1",
        kind: "Blob",
        metadata: { namespace, name: `${index}` },
        spec,
      };
      const created: any = await plane.cluster.create(Blob, blob, { dryRun: true });
      expect(exactJson(parseExactly(stringifyJson(created)).spec)).toBe(
        exactJson(applyMergePatch(spec, needed(spec, changes))),
      );
    }
  });
});

it("tells a policy of the request, and shows it only what it asks for", () => {
  const seen: unknown[] = [];
  const handler = defineAdmission({
    name: "narrow",
    for: [ConfigMap, Node],
    operations: ["CREATE", "UPDATE", "DELETE"],
    objectSelector: "!skip",
    matchConditions: [{ name: "named", expression: "request.name != 'unmatched'" }],
    permissions: [allow(Pod, "list")],
    async validate(object, { operation, oldObject, user, dryRun, cluster }) {
      const { name, namespace } = object.metadata;
      seen.push([operation, name, oldObject?.metadata.name, user.username, dryRun]);
      const pods = await cluster.list(Pod, { namespace });
      return name === "bad" ? { deny: `with ${pods.length} pods` } : {};
    },
  });
  return runScenario(plane, { handler, config: { admission: { failurePolicy: "Fail" } } }, async (t) => {
    const refusal = 'admission webhook "narrow.shardloop.dev" denied the request: with 0 pods';
    await expect(t.apply(aMap("bad"))).rejects.toMatchObject({
      status: 403,
      message: expect.stringContaining(refusal),
    });
    await t.apply([aMap("skipped", {}, { labels: { skip: "" } }), aMap("unmatched")]);
    await plane.cluster.create(ConfigMap, aMap("exempt", {}, { namespace: "kube-system" }), { dryRun: true });
    await plane.cluster.create(
      Node,
      { apiVersion: "v1", kind: "Node", metadata: { name: "n" } },
      { dryRun: true },
    );
    await t.apply(aMap("held", {}, { finalizers: ["example.com/hold"] }));
    await t.patch(ConfigMap, "held", { data: { a: "b" } });
    await t.delete(ConfigMap, "held");
    await t.patch(ConfigMap, "held", { metadata: { finalizers: null } });

    expect(seen).toEqual([
      ["CREATE", "bad", undefined, "admin", false],
      ["CREATE", "n", undefined, "admin", true],
      ["CREATE", "held", undefined, "admin", false],
      ["UPDATE", "held", "held", "admin", false],
      ["DELETE", "held", "held", "admin", false],
    ]);

    await t.restart({ config: { mode: "observe" } });
    await t.apply(aMap("bad"));
    expect(t.reviews.at(-1)).toMatchObject({ outcome: "would-refuse", message: "with 0 pods" });
  });
});

it("answers for a hung policy itself, and fails the scenario with the cause", async () => {
  const handler = aPolicy({ for: ConfigMap, timeout: "4s", validate: () => new Promise(() => {}) });
  const config = { admission: { failurePolicy: "Fail" } };
  await expect(
    runScenario(plane, { handler, config }, async (t) => void (await t.apply(aMap("a")))),
  ).rejects.toMatchObject({
    message: expect.stringMatching(/p failed to review ConfigMap.*did not answer within its timeout of 4s/),
    cause: { message: expect.stringContaining("denied the request: p did not answer in time") },
  });
});

it("plans the policies over what exists, validating what the mutation left", async () => {
  const [shop, bank] = await Promise.all([
    plane.createNamespace("shop", { planned: "yes" }),
    plane.createNamespace("bank"),
  ]);
  await plane.apply([aMap("bare"), aMap("right", { owner: "me" }), aMap("wrong", { owner: "" })], {
    namespace: shop,
  });
  await plane.apply(aMap("wrong", { owner: "" }), { namespace: bank });
  const owner = aPolicy({
    name: "owner",
    for: ConfigMap,
    namespaceSelector: "planned=yes",
    mutate: ({ data }: any) => ({ patch: { data: { owner: data?.owner ?? "nobody" } } }),
    validate: ({ data }: any) => (data?.owner ? {} : { deny: "name an owner" }),
  });
  const exec = aPolicy({ name: "exec", operations: ["CONNECT"], subresources: ["exec"] });
  const planner = { settings: settingsOf([owner, exec]), cluster: plane.cluster };
  const { notes, summary } = await makePlan(planner, {});

  expect(notes.map(({ handler, type, object, reason }) => [handler, type, object?.name, reason])).toEqual([
    ["owner", "info", undefined, "mutate reviewed 3 objects, each as a new CREATE"],
    ["owner", "mutation", "bare", "sets /data"],
    ["owner", "info", undefined, "validate reviewed 3 objects, each as a new CREATE"],
    ["owner", "refusal", "wrong", "name an owner"],
    [
      "exec",
      "info",
      undefined,
      "validate was not run: no stored object stands for the requests that it sees",
    ],
  ]);
  expect(summary).toMatchObject({ objects: 3, refusals: 1, mutations: 1, failures: 0 });
  expect((await makePlan(planner, { handler: "exec" })).summary.objects).toBe(0);
});
