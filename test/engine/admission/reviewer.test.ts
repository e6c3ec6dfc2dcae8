import { describe, expect, it } from "vitest";
import {
  allow,
  ConfigMap,
  defineHandler,
  defineKind,
  Namespace,
  Node,
  Pod,
  Secret,
  TerminalError,
} from "../../../src/api/index.ts";
import { whenAborted } from "../../../src/base/abort.ts";
import { render } from "../../../src/cli/terminal/output.ts";
import { explanationLines } from "../../../src/cli/terminal/views/explain.ts";
import { statusLines } from "../../../src/cli/terminal/views/status.ts";
import { containHandler } from "../../../src/config/contained-handler.ts";
import { newOrigin } from "../../../src/config/stray-errors.ts";
import { withThrowSites } from "../../../src/config/throw-site.ts";
import { changePauses, MAX_REVIEW_BYTES, readReviews } from "../../../src/engine/index.ts";
import { explain } from "../../../src/ops/explain/explain.ts";
import { readHookAccounts } from "../../../src/ops/reviews.ts";
import { readStatus } from "../../../src/ops/status/status.ts";
import { Metrics } from "../../../src/telemetry/metrics.ts";
import { aPolicy, aReview, aReviewer, settingsOf } from "./support.ts";

const ALLOWED = { uid: "u1", allowed: true };
const FAIL = { admission: { failurePolicy: "Fail" } };
const never = () => new Promise<never>(() => {});
const named = (name: string, rest: object = {}) => ({ metadata: { namespace: "shop", name, ...rest } });
const inEveryVersion = (plural: string) => defineKind({ group: "", version: "*", kind: plural, plural });
const of = (resource: string) => ({ resource: { version: "v1", resource } });

it.each([
  ["no JSON", "{"],
  ["no review", "[]"],
  ["an older version", aReview().replace("k8s.io/v1", "k8s.io/v1beta1")],
  ["no uid", aReview({ uid: "" })],
  ["no object", aReview({ object: null })],
  ["a name that is no text", aReview({ object: { metadata: { name: 1 } } })],
  ["deep nesting", `${"[".repeat(50_000)}12345678901234567890${"]".repeat(50_000)}`],
])("answers 400 to a body with %s", async (_, body) => {
  const { reviewer, path, reports } = aReviewer(aPolicy());
  expect((await reviewer.answer({ path, body })).status).toBe(400);
  expect(reports).toEqual([]);
});

it("turns away an unknown path and a body past the limit", async () => {
  const { reviewer, path } = aReviewer(aPolicy());
  expect((await reviewer.answer({ path: "/mutate/p", body: aReview() })).status).toBe(404);
  expect((await reviewer.answer({ path, body: aReview().padEnd(MAX_REVIEW_BYTES + 1) })).status).toBe(413);
});

const terminating = {
  operation: "UPDATE",
  oldObject: named("web", { deletionTimestamp: "2027-01-01T00:00:00Z" }),
};
const kubelet = { ...of("nodes"), namespace: "", userInfo: { groups: ["system:nodes"] } };
const csiNodes = { group: "storage.k8s.io", version: "v1", resource: "csinodes" };
const roles = { group: "rbac.authorization.k8s.io", version: "v1", resource: "roles" };
const on = ({ resource, ...type }: typeof roles) => ({
  for: defineKind({ ...type, kind: "Any", plural: resource }),
});
const apiServer = { userInfo: { username: "system:apiserver" } };

it.each([
  { when: "it is a create", seen: true },
  { when: "it is in kube-system", request: { namespace: "kube-system" } },
  { when: "it is in shardloop's namespace", request: { namespace: "shardloop" } },
  { when: "it is in that of run", config: { run: { namespace: "shop" } } },
  { when: "it is in an exempt one", config: { admission: { exemptNamespaces: ["shop"] } } },
  { when: "namespaces excludes it", config: { namespaces: { exclude: ["shop"] } } },
  { when: "namespaces includes others", config: { namespaces: { include: ["bank"] } } },
  {
    when: "it is kube-system itself",
    policy: { for: Namespace },
    request: { ...of("namespaces"), namespace: "", object: named("kube-system") },
  },
  { when: "it is a delete", request: { operation: "DELETE", oldObject: named("web") } },
  {
    when: "deletes are asked for",
    policy: { operations: ["DELETE"] },
    request: { operation: "DELETE", object: null, oldObject: named("web") },
    seen: true,
  },
  { when: "it is of another kind", request: of("services") },
  { when: "it is of a subresource", request: { subResource: "status" } },
  { when: "it updates a terminating object", request: terminating },
  { when: "those are asked for", policy: { includeTerminating: true }, request: terminating, seen: true },
  { when: "its labels do not match", policy: { objectSelector: "a=b" } },
  {
    when: "its old labels match",
    policy: { objectSelector: "a=b" },
    request: { operation: "UPDATE", oldObject: named("web", { labels: { a: "b" } }) },
    seen: true,
  },
  { when: "a kubelet registers its Node", policy: { for: Node }, request: kubelet },
  { when: "someone else does", policy: { for: Node }, request: { ...kubelet, userInfo: {} }, seen: true },
  { when: "a kubelet makes its CSINode", policy: on(csiNodes), request: { ...kubelet, resource: csiNodes } },
  { when: "the API server writes a role", policy: on(roles), request: { ...apiServer, resource: roles } },
  { when: "a user writes one", policy: on(roles), request: { resource: roles }, seen: true },
  { when: "its name is used for a Pod", request: apiServer, seen: true },
])("goes by the rules and exemptions when $when", async ({ policy, config, request, seen = false }) => {
  const refusal = { uid: "u1", allowed: false, status: { code: 403, reason: "Forbidden", message: "no" } };
  expect(await aReviewer(aPolicy(policy), config).ask(request)).toEqual(seen ? refusal : ALLOWED);
});

describe("a policy that fails", () => {
  it.each([
    { how: "throws", validate: () => Promise.reject(new Error("hunter2")), cause: "hunter2" },
    { how: "hangs", validate: never, cause: "did not answer within its timeout of 5s" },
    { how: "returns false", validate: () => false, cause: "it is not an object" },
    { how: "forgets to return", validate: () => {}, cause: "Write `return {}` to allow" },
    { how: "returns null", mutate: async () => null, cause: "Write `return {}` to allow" },
    ...[
      { patch: { metadata: { labels: { n: 5 } } }, cause: 'patch.metadata.labels["n"] must be a string' },
      { patch: { metadata: { annotations: ["a"] } }, cause: "annotations must be an object of strings" },
      { patch: { metadata: { finalizers: "a" } }, cause: "finalizers must be a list of strings" },
      { patch: { metadata: { name: 1 } }, cause: "metadata.name must be a string" },
      {
        patch: { spec: { template: { metadata: { labels: { on: true } } } } },
        cause: 'labels["on"] must be',
      },
    ].map(({ patch, cause }) => ({
      how: `patches in ${JSON.stringify(patch)}`,
      mutate: () => ({ patch }),
      cause,
    })),
    { how: "mistypes deny", validate: () => ({ denied: "no" }), cause: 'the key "denied"' },
    { how: "denies with true", validate: () => ({ deny: true }), cause: "deny must be a message" },
    { how: "patches in validate", validate: () => ({ patch: {} }), cause: 'the key "patch"' },
    { how: "patches in NaN", mutate: () => ({ patch: { a: Number.NaN } }), cause: "patch.a is NaN" },
    {
      how: "reads what it does not declare",
      validate: (_: any, { cluster }: any) => cluster.list(Secret),
      cause: 'allow(Secret, "list")',
    },
  ])("is answered by failurePolicy when it $how", async ({ how, cause, ...hooks }) => {
    const [ignoring, failing] = [aReviewer(aPolicy(hooks)), aReviewer(aPolicy(hooks), FAIL)];
    const timeoutMs = how === "hangs" ? 2 : undefined;
    const message = `p ${how === "hangs" ? "did not answer in time" : "failed"}. \`shardloop status\` has the cause`;

    expect(await ignoring.ask({}, timeoutMs)).toEqual({ ...ALLOWED, warnings: [`not reviewed: ${message}`] });
    expect(await failing.ask({}, timeoutMs)).toMatchObject({
      allowed: false,
      status: { code: 500, message },
    });
    expect(failing.reports).toMatchObject([{ outcome: "failed", message: expect.stringContaining(cause) }]);
  });

  const loaded = (definition: any) =>
    containHandler(withThrowSites(definition, [import.meta.filename]), newOrigin("p", []));

  it("says where it threw, in a handler's hook too", async () => {
    const validate = () => {
      throw new Error("broken");
    };
    const handler = defineHandler({
      name: "h",
      for: ConfigMap,
      reconcile: () => ({}),
      admission: () => [{ for: Pod, validate }],
    });
    for (const definition of [aPolicy({ validate }), handler]) {
      const { ask, reports } = aReviewer(loaded(definition));
      await ask();
      expect(reports[0]?.message).toMatch(/reviewer\.test\.ts:\d+:\d+: broken$/);
    }
  });

  it("starts no more calls in a namespace where a hundred still hang", async () => {
    const hung: Promise<never>[] = [];
    const { ask, reports } = aReviewer(loaded(aPolicy({ validate: () => hung[hung.push(never()) - 1] })));
    await Promise.all(Array.from({ length: 100 }, () => ask({}, 2)));
    await ask({}, 2);
    await ask({ namespace: "bank", object: { metadata: { namespace: "bank" } } }, 2);
    expect(hung).toHaveLength(101);
    expect(reports[100]?.message).toContain("still running");
  });
});

it.each(["observe mode", "a pause"])(
  "allows everything unchanged in %s, and records what would have been",
  async (how) => {
    const dryRuns: boolean[] = [];
    const mutate = ({ metadata }: any, { dryRun }: any) => {
      dryRuns.push(dryRun);
      if (metadata.name === "broken") throw new Error("broken");
      return metadata.name === "bad" ? { deny: "no" } : { patch: { spec: { a: "value" } }, warnings: ["w"] };
    };
    const mode = how === "a pause" ? "apply" : "observe";
    const { engine, reviewer, ask, reports } = aReviewer(aPolicy({ mutate }), { ...FAIL, mode });
    if (how === "a pause") await changePauses(engine, () => ({ p: { at: 1 } }));
    await reviewer.sync(60_000);

    for (const name of ["web", "bad", "broken"]) expect(await ask({ object: named(name) })).toEqual(ALLOWED);
    expect(dryRuns).toEqual([true, true, true]);
    expect(reports.map(({ outcome, message }) => `${outcome}: ${message}`)).toEqual([
      "would-patch: sets /spec",
      "would-refuse: no",
      "failed: broken",
    ]);
  },
);

it("answers while every call to the store hangs", async () => {
  const { reviewer, ask } = aReviewer(aPolicy(), {}, { store: { get: never, put: never } });
  expect(await ask()).toMatchObject({ allowed: false });
  await reviewer.sync(1);
  expect(await ask()).toMatchObject({ allowed: false });
});

it("keeps a flood within bounds, with a retried refusal in one place", async () => {
  const validate = ({ metadata }: any) =>
    metadata.name === "broken" ? 1 : { deny: `no\0${"x".repeat(9000)}` };
  const { engine, reviewer, path, ask } = aReviewer(aPolicy({ validate }));
  await ask({ object: named("broken") });
  for (const n of [1, 2, 3]) await ask({ object: named(`web-${n}`, { generateName: "web-" }) });
  await reviewer.stop();
  expect((await readReviews(engine.store, path, Date.now())).recent).toContainEqual(
    expect.objectContaining({ generateName: "web-", count: 3 }),
  );
  for (let n = 0; n < 60; n++) await ask({ object: named(String(n).padEnd(9000, "x")) });
  await reviewer.stop();

  const { outcomes, recent } = await readReviews(engine.store, path, Date.now());
  expect(outcomes).toMatchObject({ refused: 63, failed: 1 });
  expect(recent).toHaveLength(26);
  expect(JSON.stringify(recent).length).toBeLessThan(30_000);
  expect(JSON.stringify(recent)).not.toContain("\\u0000");
  expect(await readReviews(engine.store, path, Date.now() + 25 * 3_600_000)).toMatchObject({
    outcomes: { refused: 0 },
    recent: [],
  });
});

it.each([
  { of: Secret, validate: ({ data }: any) => ({ deny: `weak: ${data.key}` }) },
  { of: Secret, validate: ({ data }: any) => Promise.reject(new Error(data.key)) },
  { of: Secret, validate: ({ data }: any) => Promise.reject(new TerminalError(data.key)) },
  {
    of: Secret,
    validate: ({ data }: any, { cluster }: any) => cluster.get(Secret, { name: `${data.key}/` }),
  },
  { of: inEveryVersion("secrets"), validate: ({ data }: any) => ({ deny: data.key }) },
  { of: ConfigMap, validate: ({ data }: any) => JSON.parse(data.key) },
  { of: ConfigMap, mutate: ({ data }: any) => ({ patch: { data: { copy: data.key } } }) },
])("keeps a value of a $of.kind out of the records and the log (%#)", async ({ of: kind, ...hooks }) => {
  const logged: unknown[] = [];
  const record = (fields: unknown) => logged.push(fields);
  const parts = { log: { info: record, error: record } };
  const { engine, reviewer, path, ask, reports } = aReviewer(
    aPolicy({ for: kind, ...hooks }),
    { mode: "observe" },
    parts,
  );
  await ask({ ...of(kind.plural), object: { ...named("db"), data: { key: "hunter2" } } });
  await reviewer.stop();

  const { recent } = await readReviews(engine.store, path, Date.now());
  expect([recent.length, logged.length]).toEqual([1, 1]);
  expect(JSON.stringify([recent, logged, reports])).not.toContain("hunter2");
});

it.each([
  { validate: () => {}, cause: "Write `return {}` to allow" },
  { validate: (_: any, { cluster }: any) => cluster.list(Pod), cause: 'allow(Pod, "list")' },
])("still says $cause of a hook on Secrets", async ({ validate, cause }) => {
  const { ask, reports } = aReviewer(aPolicy({ for: Secret, validate }));
  await ask(of("secrets"));
  expect(reports[0]?.message).toContain(cause);
});

it("tells a hook that it is observing, whether or not the request is a dry run", async () => {
  const validate = (_: any, { observing }: any) => ({ deny: `${observing}` });
  for (const mode of ["observe", "apply"]) {
    const { ask, reports } = aReviewer(aPolicy({ validate }), { mode });
    for (const dryRun of [false, true]) await ask({ dryRun });
    expect(reports.map(({ message }) => message)).toEqual(Array(2).fill(`${mode === "observe"}`));
  }
});

it("does not fail a review because another, whose list it shares, runs out of time", async () => {
  let lists = 0;
  async function list(_: unknown, { signal }: any) {
    if (++lists === 1) await whenAborted(signal);
    signal.throwIfAborted();
    return { items: [], resourceVersion: "1" };
  }
  const keep = () => true;
  const validate = async (_: any, { cluster }: any) => {
    await cluster.sharedList(Pod, { keep, maxAge: 60_000 });
    return {};
  };
  const { ask } = aReviewer(aPolicy({ validate }), FAIL, { cluster: { list } });
  const answers = await Promise.all([ask({}, 20), ask(), ask()]);
  expect([answers.map(({ allowed }) => allowed), lists]).toEqual([[false, true, true], 2]);
});

it("explains a refusal by a hook that knows its resource only by the plural", async () => {
  const { engine, reviewer, ask } = aReviewer(aPolicy({ for: inEveryVersion("configmaps") }));
  await ask({ ...of("configmaps"), object: { ...named("web"), kind: "ConfigMap" } });
  await reviewer.stop();
  const about = (kind: string) =>
    readHookAccounts(engine, { group: "", kind, namespace: "shop", name: "web" });
  expect(await about("ConfigMap")).toMatchObject([{ recent: [{ message: "no" }] }]);
  expect(await about("Pod")).toBeUndefined();
});

it("shows a refusal in status, explain and the metrics", async () => {
  const policy = aPolicy({ permissions: [allow(ConfigMap, "get")] });
  const metrics = new Metrics(settingsOf([policy]));
  const { engine, reviewer, ask } = aReviewer(policy, {}, { observer: metrics });
  await ask({ object: named("web-abcde", { generateName: "web-" }) });
  await ask({ object: named("other") });
  await reviewer.stop();
  const explained = async (namespace: string) => {
    const explanation = await explain(engine, new Error("down"), {
      text: "pod/web-fghij",
      namespace,
      defaultNamespace: "default",
    });
    return explanationLines(explanation)
      .map((line) => render(line))
      .join("\n");
  };

  const status = statusLines(await readStatus(engine))
    .map((line) => render(line))
    .join("\n");
  expect(status).toMatch(/p +validate +apply +Ignore +0 +0 +2 +0 +<=\d/);
  expect(status).toMatch(/refused CREATE Pod\/shop\/other +\(p, by alice, .*\)\n +no/);
  expect(await explained("shop")).toMatch(
    /p, at admission \(validate\)\n +refused CREATE Pod\/shop\/web-abcde .*\n +no$/,
  );
  expect(await explained("kube-system")).toContain("No hook sees this namespace.");
  const text = await metrics.registry.metrics();
  expect(text).toContain(
    'shardloop_admission_reviews_total{controller="p",hook="p",type="validate",outcome="refused"} 2',
  );
  expect(text).toContain(
    'shardloop_admission_review_seconds_count{controller="p",hook="p",type="validate"} 2',
  );
});
