import fc from "fast-check";
import { describe, expect, it } from "vitest";
import { ApiError, applyMergePatch, PAUSE_ANNOTATION } from "../../../src/api/index.ts";
import { changeFor, digestOf } from "../../../src/handlers/placement/change.ts";
import placement from "../../../src/handlers/placement/index.ts";
import { decideHalt, HALT_KEY } from "../../../src/handlers/placement/pods/halt.ts";
import { mutatePod } from "../../../src/handlers/placement/pods/hook.ts";
import { MARK_ANNOTATION, PLACED_LABEL } from "../../../src/handlers/placement/pods/mark.ts";
import { placedSpec } from "../../../src/handlers/placement/pods/place.ts";
import { optionsSchema } from "../../../src/handlers/placement/rules.ts";
import { placements, podSpec } from "./arbitraries.ts";
import { aWorkload, is, parseRules, placed, requires, term, thanos, tolerate } from "./builders.ts";

const MINUTE = 60_000;
const spot = { name: "spot", selector: "part-of=thanos", tolerations: [tolerate("spot")] };
const edited = { ...thanos, ...requires(term(is("pool", "other"))) };

const API_VERSIONS: Record<string, string> = {
  Job: "batch/v1",
  CronJob: "batch/v1",
  Canary: "flagger.app/v1beta1",
};
const controlledBy = (kind: string, name: string, uid = `uid-${name}`) => ({
  ownerReferences: [{ apiVersion: API_VERSIONS[kind] ?? "apps/v1", kind, name, uid, controller: true }],
});
const stored = (kind: string, name: string, metadata = {}, pod = {}) =>
  aWorkload(kind, name, { metadata: { namespace: "ns", uid: `uid-${name}`, ...metadata }, pod });
const merged = (object: object, patch: object | undefined): any => applyMergePatch(object, patch ?? {});
const aPod = (metadata: object, spec = {}): any => ({ metadata: { namespace: "ns", ...metadata }, spec });

/** A cluster of these objects, and the calls that it got. */
function contextOf(objects: any[], { rules = [thanos], at = "admission", ...rest }: any = {}) {
  const calls: string[] = [];
  const ofKind = ({ kind }: any, verb: string) => {
    calls.push(`${verb} ${kind}`);
    return objects.filter((object) => object.kind === kind);
  };
  const cluster = {
    get: async (kind: any, { name }: any) =>
      ofKind(kind, "get").find(({ metadata }) => metadata.name === name),
    list: async (kind: any) => ofKind(kind, "list"),
    sharedList: async (kind: any, { keep }: any) => ofKind(kind, "list").flatMap((one) => keep(one) ?? []),
    async *pages() {},
    async *metadataPages(kind: any) {
      yield ofKind(kind, "list");
    },
    ...rest.cluster,
  };
  const options = optionsSchema.parse({ at, rules });
  const given = { options, now: 0, clusterName: "c", slots: { others: [] }, mayAdmitIn: () => true };
  return { ...given, ...rest, cluster, calls } as any;
}

async function reconciled(workload: any, others: any[] = [], context: object = {}) {
  const result: any = await placement.reconcile(workload, contextOf([workload, ...others], context));
  const after = (result.actions ?? []).reduce((live: any, { patch }: any) => merged(live, patch), workload);
  return { ...result, after, said: result.notes.map(({ reason }: any) => reason).join("\n") };
}

const web = stored("Deployment", "web");
const patchedWeb = (await reconciled(web, [], { at: "template" })).after;
const halt = { uid: "uid-web", rules: ["thanos"], digest: digestOf(parseRules(thanos)), pods: ["p"] };
const withHalt = (workload: any, value: object = halt, label: string | null = "true") =>
  merged(workload, {
    metadata: { labels: { [HALT_KEY]: label }, annotations: { [HALT_KEY]: JSON.stringify(value) } },
  });

describe("a new Pod", () => {
  const objects = [
    web,
    stored("ReplicaSet", "web-1", { labels: {}, ...controlledBy("Deployment", "web") }),
    stored("Deployment", "web-primary", { labels: {}, ...controlledBy("Canary", "canary") }),
    stored("ReplicaSet", "web-primary-1", controlledBy("Deployment", "web-primary")),
    stored("Deployment", "other", { labels: {} }),
    stored("Deployment", "other-primary", controlledBy("Canary", "other-canary")),
    stored("Deployment", "paused", { annotations: { [PAUSE_ANNOTATION]: "true" } }),
    stored("StatefulSet", "db"),
    stored("StatefulSet", "web-primary", controlledBy("Prometheus", "p")),
    stored("CronJob", "nightly"),
    stored("Job", "nightly-1", controlledBy("CronJob", "nightly")),
    stored("Job", "bare"),
    stored("DaemonSet", "agent"),
  ];

  it.each<any>([
    { of: ["ReplicaSet", "web-1"], by: "web", reads: 2 },
    { of: ["StatefulSet", "db"], by: "db", reads: 1 },
    { of: ["Job", "nightly-1"], by: "nightly", reads: 2 },
    { of: ["ReplicaSet", "web-primary-1"], by: "web", reads: 3 },
    { of: ["Deployment", "other-primary"], reads: 2 },
    { of: ["Deployment", "other"], reads: 1 },
    { of: ["Deployment", "paused"], reads: 1 },
    { of: ["StatefulSet", "web-primary"], reads: 1 },
    { of: ["StatefulSet", "db", "an-earlier-uid"], reads: 1 },
    { of: ["ReplicaSet", "gone"], reads: 1 },
    { of: ["Job", "bare"], reads: 1 },
    { of: ["DaemonSet", "agent"], reads: 0 },
    { of: ["StatefulSet", "db"], spec: { nodeName: "n" }, reads: 0 },
    { of: ["StatefulSet", "db"], rule: { namespaces: ["elsewhere"] }, reads: 0 },
    { of: ["StatefulSet", "db"], rule: { kinds: ["Deployment"] }, reads: 0 },
  ])(
    "of $of goes by $by, after $reads reads",
    async ({ of: [kind, name, uid], by, reads, spec = {}, rule }) => {
      const context = contextOf(objects, { rules: [{ ...thanos, ...rule }] });
      const pod = aPod(controlledBy(kind, name, uid), spec);
      const result = merged(pod, (await mutatePod(pod, context)).patch);
      expect([result.spec, result.metadata.labels?.[PLACED_LABEL]]).toEqual(
        by ? [placed, `uid-${by}`] : [spec, undefined],
      );
      expect(context.calls.filter((call: string) => call.startsWith("get"))).toHaveLength(reads);
    },
  );

  async function admitted(workloads: any[], spec: object, rules: object[] = [thanos]) {
    const context = contextOf(workloads, { rules });
    const pod = aPod(controlledBy("Deployment", "web"), spec);
    const { patch, warnings } = await mutatePod(pod, context);
    const once = merged(pod, patch);
    expect(merged(once, (await mutatePod(once, context)).patch), "a second call").toEqual(once);
    return { spec: once.spec, warnings };
  }

  const notReady = (tolerationSeconds: number) => ({
    ...tolerate("node.kubernetes.io/not-ready"),
    effect: "NoExecute",
    tolerationSeconds,
  });
  const patient = { ...spot, tolerations: [notReady(3600)] };
  const other = (workload: any) => merged(workload, { metadata: { name: "other" } });

  it.each<any>([
    { when: "its rule is halted", workloads: [withHalt(web)], spec: {}, warns: "rule thanos halted" },
    {
      when: "another's pods halt one of its rules",
      workloads: [web, other(withHalt(web))],
      rules: [thanos],
      spec: {},
      warns: "ns/other",
    },
    {
      when: "only one of its rules is halted",
      workloads: [withHalt(web, { ...halt, digest: digestOf(parseRules(thanos, spot)) })],
      rules: [thanos, spot],
      spec: { tolerations: spot.tolerations },
      warns: "rule thanos halted",
    },
    {
      when: "the halted rule was edited",
      workloads: [withHalt(web, { ...halt, digest: "old" })],
      spec: placed,
    },
    {
      when: "a halt was copied from another",
      workloads: [withHalt(web, { ...halt, uid: "x" })],
      spec: placed,
    },
    {
      when: "an undo brought a halt's annotation back",
      workloads: [withHalt(web, halt, null)],
      spec: placed,
    },
    {
      when: "it contradicts the rule",
      own: { nodeSelector: { pool: "x" } },
      spec: { nodeSelector: { pool: "x" } },
      warns: "no node can have",
    },
    { when: "its template has our patch", workloads: [patchedWeb], own: placed, spec: placed },
    {
      when: "its template has our patch for the rule as it was",
      workloads: [patchedWeb],
      own: placed,
      rules: [edited],
      spec: { ...placed, affinity: requires(term(is("pool", "other"))) },
    },
    {
      when: "the server's default toleration would win",
      own: { tolerations: [notReady(300)] },
      rules: [patient],
      spec: { tolerations: [notReady(3600)] },
    },
    {
      when: "that toleration is its template's",
      workloads: [stored("Deployment", "web", {}, { tolerations: [notReady(300)] })],
      own: { tolerations: [notReady(300)] },
      rules: [patient],
      spec: { tolerations: [notReady(300), notReady(3600)] },
    },
  ])("is admitted rightly when $when", async ({ workloads = [web], own = {}, rules, spec, warns }) => {
    expect(await admitted(workloads, own, rules)).toEqual({
      spec,
      warnings: warns ? [expect.stringContaining(warns)] : [],
    });
  });

  it("gets what its template would get, and nothing more the second time", () => {
    fc.assert(
      fc.property(podSpec, placements, (own: any, wanted: any[]) => {
        const rules = wanted.map((one, index) => ({ name: `r${index}`, ...one }));
        const workload = stored("Deployment", "web", {}, own);
        const bare = workload.spec.template.spec;
        const change: any = changeFor(workload, rules, undefined);
        const { spec = bare, problem } = placedSpec(bare, workload, rules);
        expect(problem ?? spec).toEqual(change.spec ?? change);
        expect(placedSpec(spec, workload, rules).spec).toBeUndefined();
      }),
      { seed: 1, numRuns: 100 },
    );
  });

  it("shares a list of the halts with others, and keeps to the last one if a list fails", async () => {
    const context = contextOf([withHalt(web)]);
    const patchAt = async (now: number, cluster = context.cluster) =>
      (await mutatePod(aPod(controlledBy("Deployment", "web")), { ...context, now, cluster })).patch;
    const failing = {
      ...context.cluster,
      metadataPages() {
        throw new Error("away");
      },
    };
    await expect(patchAt(0, failing)).rejects.toThrow("away");
    expect(await Promise.all([patchAt(0), patchAt(0), patchAt(9000), patchAt(MINUTE, failing)])).toEqual(
      Array(4).fill(undefined),
    );
    expect(context.calls.filter((call: string) => call === "list Deployment")).toHaveLength(1);
  });
});

function placedPod(uid: string, where: number | string, rules: object[] = [thanos]) {
  const mark = { kind: "Deployment", name: "web", rules: ["thanos"], digest: digestOf(parseRules(...rules)) };
  const metadata = { uid, annotations: { [MARK_ANNOTATION]: JSON.stringify(mark) } };
  if (typeof where === "string") return { kind: "Pod", ...aPod(metadata, { nodeName: where }) };
  const lastTransitionTime = new Date(where * MINUTE).toISOString();
  const conditions = [{ type: "PodScheduled", status: "False", reason: "Unschedulable", lastTransitionTime }];
  return { kind: "Pod", ...aPod(metadata), status: { conditions } };
}

const stuck = placedPod("p", 0);
const halted = withHalt(web);

it.each<any>([
  { when: "a pod has waited less than the timeout", pods: [placedPod("p", 1)], dueAt: 11 * MINUTE },
  { when: "a pod has waited as long", pods: [stuck], result: halt },
  { when: "that pod is being deleted", pods: [merged(stuck, { metadata: { deletionTimestamp: "t" } })] },
  {
    when: "that pod is gated",
    pods: [{ ...stuck, status: { conditions: [{ type: "PodScheduled", reason: "SchedulingGated" }] } }],
  },
  { when: "that pod is from before an edit", workload: halted, rules: [edited], pods: [stuck] },
  { when: "the stuck pod got a node", workload: halted, pods: [placedPod("p", "n")] },
  {
    when: "only one of the stuck pods did",
    workload: halted,
    pods: [placedPod("p", "n"), placedPod("q", 9)],
    result: halt,
  },
  { when: "the stuck pod was deleted", workload: halted, pods: [placedPod("older", "n")], result: halt },
  {
    when: "another is stuck in its place",
    workload: halted,
    pods: [placedPod("q", 9)],
    result: { ...halt, pods: ["q"] },
  },
  { when: "a deploy wiped the halt", stored: halt, pods: [], result: halt },
])("decides the halt when $when", ({ workload = web, rules = [thanos], pods, stored, result, dueAt }) => {
  const inputs = {
    workload,
    rules: parseRules(...rules),
    pods,
    stored,
    now: 10 * MINUTE,
    timeout: 10 * MINUTE,
  };
  const decision = decideHalt(inputs);
  expect([decision.halt, decision.dueAt]).toEqual([result, dueAt]);
});

describe("a reconcile at admission", () => {
  const answering = (spec: object) => ({ cluster: { dryRunCreate: async () => ({ spec }) } });
  const refusing = {
    cluster: { dryRunCreate: () => Promise.reject(new ApiError(403, 'pods "web-x7k2p" is forbidden')) },
  };
  const patchedAgent = merged(patchedWeb, { kind: "DaemonSet" });

  it.each<any>([
    { when: "a dry-run Pod is placed", context: answering(placed), takenBack: true },
    { when: "no rule selects it", context: { rules: [] }, takenBack: true },
    { when: "it is unplaced", context: answering({}), says: /restarts its pods once.*comes back unplaced/ },
    {
      when: "it is half placed",
      context: answering({ tolerations: placed.tolerations }),
      says: /comes back unplaced/,
    },
    { when: "it is refused", context: refusing, says: /refused: pods "web-" is forbidden/ },
    { when: "the rule is halted", workload: withHalt(patchedWeb), says: /So far the rule is halted/ },
    { when: "it is a DaemonSet", workload: patchedAgent, says: /already bound to their nodes/ },
    { when: "its namespace is exempt", context: { mayAdmitIn: () => false }, says: /ns is exempt/ },
  ])(
    "takes an earlier patch back when $when: $takenBack",
    async ({ workload = patchedWeb, context, takenBack, says = /(?:)/ }) => {
      const { after, said, slot } = await reconciled(workload, [], context);
      expect(after.spec).toEqual((takenBack ? web : patchedWeb).spec);
      expect(said).toMatch(says);
      if (takenBack) expect(slot).toBeDefined();
    },
  );

  it("counts the pods that are not yet placed, with those of a Flagger primary, only for a plan", async () => {
    const podOf = (owner: string, spec = {}, status = {}) => ({
      kind: "Pod",
      ...aPod(controlledBy("ReplicaSet", owner), spec),
      status,
    });
    const others = [
      stored("Deployment", "web-primary", controlledBy("Canary", "canary")),
      ...["web", "web-primary", "other"].map((name) =>
        stored("ReplicaSet", `${name}-1`, controlledBy("Deployment", name)),
      ),
      ...[podOf("web-1"), podOf("web-1", placed), podOf("web-primary-1"), podOf("other-1")],
      podOf("web-1", {}, { phase: "Failed" }),
    ];
    expect(await reconciled(web, others, { dryRun: true })).toMatchObject({
      after: web,
      gauges: { pods_not_placed: 2 },
      said: expect.stringMatching(/2 of 3 pods not yet placed by rule thanos.*\nno current node would fit/),
    });
    expect((await reconciled(web, others)).said).toBe("");
  });

  it("puts back a halt that a deploy wiped, and removes it with the rule, at: template or a release", async () => {
    const first = await reconciled(web, [stuck], { now: 10 * MINUTE });
    expect(first.after).toEqual(halted);
    expect((await reconciled(web, [], { state: first.state })).after).toEqual(halted);
    const released: any = await placement.release?.(halted, contextOf([]));
    const ends = [
      await reconciled(halted, [], { state: first.state, rules: [] }),
      await reconciled(halted, [], { state: first.state, at: "template" }),
      { after: merged(halted, released.actions[0].patch) },
    ];
    expect(JSON.stringify(ends.map(({ after, state }) => [after, state]))).not.toContain("halt");
  });
});
