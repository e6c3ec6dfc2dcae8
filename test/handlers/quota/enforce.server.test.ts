import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, it, vi } from "vitest";
import { ApiError, Pod } from "../../../src/api/index.ts";
import { systemClock } from "../../../src/base/clock.ts";
import { render } from "../../../src/cli/terminal/output.ts";
import { explanationLines } from "../../../src/cli/terminal/views/explain.ts";
import { configSchema } from "../../../src/config/schema.ts";
import { toSettings } from "../../../src/config/settings.ts";
import { Reviewer, type Settings } from "../../../src/engine/index.ts";
import clusterQuota from "../../../src/handlers/quota/cluster/index.ts";
import { ClusterResourceQuota } from "../../../src/handlers/quota/cluster/kind.ts";
import resourceQuota from "../../../src/handlers/quota/resource/index.ts";
import { checkObjects } from "../../../src/ops/doctor/objects.ts";
import { explain } from "../../../src/ops/explain/explain.ts";
import { readStatus } from "../../../src/ops/status/status.ts";
import { type LocalEngine, startLocal } from "../../../src/runtime/local/host.ts";
import type { ControlPlane } from "../../../src/testing/index.ts";
import { serveLocalHooks } from "../../../src/testing/local-hooks.ts";
import { MemoryStore } from "../../../src/testing/memory-store.ts";
import { aPolicy, settingsOf } from "../../engine/admission/support.ts";
import { sharedPlane } from "../../support/servers.ts";
import { createAll, deleteAll, usedIn } from "./cases.ts";
import { aClaim, aContainer, aCrd, anObject, aPod, aQuota, aService, GPU, selecting } from "./fixtures.ts";

const DENIED = /^admission webhook "[a-z-]+\.cluster-quota\.shardloop\.dev" denied the request: /;

let plane: ControlPlane;
let local: LocalEngine;
let stop: () => Promise<void>;

beforeAll(async () => {
  plane = await sharedPlane();
  await plane.apply(new URL("../../../examples/crds/clusterresourcequotas.yaml", import.meta.url));
  await plane.apply([
    aCrd("Widget", "example.com"),
    { ...anObject("scheduling.k8s.io/v1", "PriorityClass", "high"), value: 1 },
  ]);
  const count = ["secrets", "widgets.example.com", "leases.coordination.k8s.io"];
  const config = configSchema.parse({
    admission: { failurePolicy: "Fail" },
    resync: { period: "12h" },
    handlers: { "cluster-quota": { enforce: true, count }, "resource-quota": { count } },
  });
  const settings = toSettings(config, {
    "cluster-quota": clusterQuota,
    "resource-quota": resourceQuota,
  } as any);
  const log = { debug() {}, info() {}, warn() {}, error() {} };
  const stateDir = mkdtempSync(join(plane.directory, "state-"));
  local = await startLocal({ settings, cluster: plane.cluster, stateDir, log });
  const hooks = await serveLocalHooks(local.engine, { name: "quota", admin: plane.cluster });
  stop = async () => {
    await hooks.close();
    await local.stop();
  };
  await local.ready;
});

afterAll(() => stop());

const until = (done: () => Promise<unknown>) => vi.waitUntil(done, { timeout: 30_000, interval: 20 });

const operator = (): any => ({
  ...local.engine,
  queues: { depth: async () => ({ backlog: 0, deadLetters: 0 }) },
});

type Step = (namespace: string) => Promise<string>;

/** Gives "ok", or the refusal less the API server's words for any webhook's. */
function send(method: string, object: any, tail: string, body: object): Step {
  return async (namespace) => {
    const { group, version, plural } = await plane.typeOf(object);
    const path = `${group ? `/apis/${group}` : "/api"}/${version}/namespaces/${namespace}/${plural}${tail}`;
    return plane.request(method, path, body).then(
      () => "ok",
      (error) => (error instanceof ApiError ? `${error.status} ${wordsOf(error)}` : Promise.reject(error)),
    );
  };
}

const wordsOf = (error: ApiError) => error.message.replace(/^\S+ \S+: /, "").replace(DENIED, "");
const create = (object: any, query = "") => send("POST", object, query, object);
const patch = (object: any, spec: object, subresource = "") =>
  send("PATCH", object, `/${object.metadata.name}${subresource}`, { spec });

const totalOf = async (name: string) =>
  ((await plane.cluster.get(ClusterResourceQuota, { name })) as any).status?.total.used;
const reservationsOf = async (id: string) =>
  ((await local.engine.store.get({ partition: "reservations/cluster-quota", id })) as any).value.reservations;

/** Member namespaces, once these quotas over them have been counted. */
async function aTeam(size: number, quotas: Record<string, object>): Promise<string[]> {
  const team = Object.keys(quotas)[0]!;
  const members = await Promise.all(
    Array.from({ length: size }, () => plane.createNamespace(team, { team })),
  );
  for (const [name, quota] of Object.entries(quotas)) {
    const spec = { selector: { labels: { matchLabels: { team } } }, quota };
    await plane.apply(anObject("quota.openshift.io/v1", "ClusterResourceQuota", name, { spec }));
  }
  for (const name of Object.keys(quotas)) await until(() => totalOf(name));
  return members;
}

const sized = (name: string, requests?: object, limits?: object, spec: object = {}) =>
  aPod(name, { containers: [aContainer("app", requests, limits)], ...spec });
const resize = (name: string, cpu: string) =>
  patch(aPod(name), { containers: [aContainer("app", { cpu })] }, "/resize");
const ports = (count: number) => Array.from({ length: count }, (_, n) => ({ name: `p${n}`, port: 80 + n }));
const plain = (apiVersion: string, kind: string, name: string) => create(anObject(apiVersion, kind, name));
const bound = aClaim("bound", "1Gi", { storageClassName: "fast" });
const devices = (name: string, count: number) =>
  anObject("resource.k8s.io/v1", "ResourceClaim", name, {
    spec: { devices: { requests: [{ name: "r", exactly: { deviceClassName: "gpu", count } }] } },
  });

const cases: { what: string; quotas: Record<string, any>; steps: Step[]; refused: number }[] = [
  {
    what: "sums, formats and the limit itself",
    quotas: { sums: { hard: { pods: 2, cpu: "1.5", "limits.memory": "1Gi", [`requests.${GPU}`]: 1 } } },
    steps: [
      create(sized("a", { cpu: "1" }, { memory: "768Mi" })),
      create(sized("b", { cpu: "600m" }, { memory: "300M", [GPU]: 2 })),
      create(sized("dry", { cpu: "0.5" }, { memory: "256Mi" }), "?dryRun=All"),
      create(sized("c", { cpu: "0.5" }, { memory: "256Mi" })),
      create(sized("dry", { cpu: "0" }, { memory: "0" }), "?dryRun=All"),
    ],
    refused: 2,
  },
  {
    what: "must specify",
    quotas: {
      specify: { hard: { "requests.memory": "1Gi", "limits.cpu": 4, "limits.ephemeral-storage": "1Gi" } },
    },
    steps: [
      create(
        aPod("a", {
          containers: [aContainer("z"), aContainer("m", { memory: "1Mi" })],
          initContainers: [aContainer("i")],
        }),
      ),
      create(sized("b", undefined, undefined, { resources: { requests: { cpu: "1" } } })),
      create(sized("c", undefined, { cpu: "1", memory: "1Mi" })),
    ],
    refused: 1,
  },
  {
    what: "resizes",
    quotas: { resizes: { hard: { "requests.cpu": 2, pods: 1 } } },
    steps: [
      create(sized("a", { cpu: "1" })),
      resize("a", "1500m"),
      resize("a", "3"),
      resize("a", "2"),
      resize("a", "1"),
    ],
    refused: 1,
  },
  {
    what: "scopes, and a pod that enters one",
    quotas: {
      jobs: { hard: { pods: 1 }, scopes: ["Terminating"] },
      idle: { hard: { pods: 0 }, scopes: ["BestEffort"] },
      high: { hard: { "limits.cpu": 1 }, ...selecting("PriorityClass", "In", "high") },
    },
    steps: [
      create(aPod("a")),
      create(aPod("b")),
      create(sized("c")),
      create(aPod("d", { priorityClassName: "high" })),
      patch(aPod("a"), { activeDeadlineSeconds: 60 }),
      patch(aPod("b"), { activeDeadlineSeconds: 60 }),
      patch(aPod("a"), { activeDeadlineSeconds: 30 }),
    ],
    refused: 3,
  },
  {
    what: "several quotas, of which all or none are charged",
    quotas: { "a-pods": { hard: { pods: 2 } }, "b-cpu": { hard: { cpu: 1 } } },
    steps: ["600m", "600m", "600m", "400m", "0"].map((cpu, n) => create(sized(`p${n}`, { cpu }))),
    refused: 3,
  },
  {
    what: "services",
    quotas: { ports: { hard: { services: 2, "services.nodeports": 3, "services.loadbalancers": 0 } } },
    steps: [
      create(aService("a", { type: "NodePort", ports: ports(2) })),
      create(aService("b", { ports: ports(2) })),
      patch(aService("b", {}), { type: "LoadBalancer" }),
      patch(aService("b", {}), { type: "NodePort", ports: ports(1) }),
      create(aService("c", { ports: ports(1) })),
    ],
    refused: 2,
  },
  {
    what: "volume claims",
    quotas: {
      disks: {
        hard: { "requests.storage": "3Gi", "fast.storageclass.storage.k8s.io/persistentvolumeclaims": 1 },
      },
    },
    steps: [
      async (namespace) => {
        await plane.apply(
          anObject("storage.k8s.io/v1", "StorageClass", "fast", {
            provisioner: "example.com/p",
            allowVolumeExpansion: true,
          }),
        );
        await createAll(plane, namespace, [{ ...bound, status: { phase: "Bound" } }]);
        return "ok";
      },
      create(aClaim("b", "1Gi", { storageClassName: "fast" })),
      patch(bound, { resources: { requests: { storage: "4Gi" } } }),
      patch(bound, { resources: { requests: { storage: "3Gi" } } }),
    ],
    refused: 2,
  },
  {
    what: "counts and devices",
    quotas: {
      counts: {
        hard: {
          configmaps: 1,
          "count/secrets": 0,
          "count/widgets.example.com": 1,
          "gpu.deviceclass.resource.k8s.io/devices": 2,
        },
      },
    },
    steps: [
      ...["a", "b"].flatMap((name) => [
        plain("v1", "ConfigMap", name),
        plain("example.com/v1", "Widget", name),
        create(devices(name, 2)),
      ]),
      plain("v1", "Secret", "a"),
    ],
    refused: 4,
  },
  {
    what: "a name that is never counted",
    quotas: { odd: { hard: { "example.com/odd": 0, "count/events": 0, pods: 1 } } },
    steps: [create(aPod("a")), create(aPod("b"))],
    refused: 1,
  },
];

it.concurrent.each(cases)(
  "answers as upstream's admission does for $what",
  async ({ quotas, steps, refused }) => {
    const [[ours], theirs] = await Promise.all([aTeam(1, quotas), plane.createNamespace("upstream")]);
    const twins = Object.entries(quotas).map(([name, spec]) => aQuota(name, spec.hard, spec));
    await createAll(plane, theirs, twins);
    await until(async () =>
      Object.values(await usedIn(plane, theirs)).every((used) => typeof used === "object"),
    );
    // Upstream reads quotas from a cache, which has the others once it has this one.
    await createAll(plane, theirs, [aQuota("last", { replicationcontrollers: 0 })]);
    const template = { metadata: { labels: { a: "b" } }, spec: aPod("").spec };
    const probe = create(
      anObject("v1", "ReplicationController", "probe", { spec: { template } }),
      "?dryRun=All",
    );
    await until(async () => (await probe(theirs)).includes("exceeded"));

    const answers = { ours: [] as string[], theirs: [] as string[] };
    for (const step of steps) {
      answers.ours.push(await step(ours!));
      answers.theirs.push(await step(theirs));
    }
    expect(answers.ours).toEqual(answers.theirs);
    expect(answers.ours.filter((answer) => answer !== "ok").map((answer) => answer.slice(0, 4))).toEqual(
      Array(refused).fill("403 "),
    );
  },
);

it("admits exactly what fits across namespaces, and gives a deleted pod's room to another", async () => {
  const members = await aTeam(4, { race: { hard: { pods: 10 } } });
  const answers = await Promise.all(
    Array.from({ length: 40 }, (_, n) => create(aPod(`p${n}`))(members[n % 4]!)),
  );
  expect(answers.filter((answer) => answer === "ok")).toHaveLength(10);
  await expect.poll(() => reservationsOf("race")).toEqual([]);
  await expect.poll(() => totalOf("race")).toEqual({ pods: "10" });

  const first = answers.indexOf("ok");
  await deleteAll(plane, members[first % 4]!, [aPod(`p${first}`)]);
  const joined = await plane.createNamespace("joined", { team: "race" });
  // Each is gone again before a list could show it.
  for (const name of ["brief", "briefer"]) {
    await expect.poll(() => create(aPod(name))(joined)).toBe("ok");
    await deleteAll(plane, joined, [aPod(name)]);
  }
  await expect.poll(() => reservationsOf("race")).toEqual([]);
});

it("keeps the room of a create that failed after admission, and charges its retries once", async () => {
  const [namespace] = await aTeam(1, { retried: { hard: { pods: 3 } } });
  expect(await create(aPod("a"))(namespace!)).toBe("ok");
  for (let tries = 0; tries < 3; tries++) expect(await create(aPod("a"))(namespace!)).toMatch("409");
  expect(await create(aPod("b"))(namespace!)).toBe("ok");
  await expect.poll(() => totalOf("retried")).toEqual({ pods: "2" });
  expect(await create(aPod("c"))(namespace!)).toMatch("used: pods=3, limited: pods=3");
  expect((await plane.cluster.list(Pod, { namespace })).items).toHaveLength(2);
  expect((await askWith({}, namespace!)).warnings).toEqual([
    expect.stringContaining('retried: "used" includes pods=1 reserved'),
  ]);
  const explained = async () => {
    const name = { text: "clusterresourcequota/retried", namespace: undefined, defaultNamespace: "default" };
    return explanationLines(await explain(operator(), plane.cluster, name))
      .map((line) => render(line))
      .join("\n");
  };
  await expect.poll(explained).toContain("open_reservations=3");
  expect(await explained()).toContain(`room is reserved in ${namespace}`);
});

it("names in doctor and status the limits that no hook sees, and in doctor a quota that no shard matches", async () => {
  const hard = { pods: 1, secrets: 1, "count/deployments.apps": 1, "count/leases.coordination.k8s.io": 1 };
  await aTeam(1, { unseen: { hard } });
  const problems = ["not enforced: count/deployments.apps", "not enforced: count/leases.coordination.k8s.io"];
  const warnings = async () =>
    (await readStatus(operator())).warnings?.examples.filter(({ object }) => object.name === "unseen");
  await expect
    .poll(warnings)
    .toMatchObject([
      { message: expect.stringContaining(`${problems[0]}. Add deployments.apps to the handler's "count"`) },
      { message: expect.stringContaining(`${problems[1]}. No hook may see these`) },
    ]);

  const diagnosed = async (settings: Settings) =>
    (await checkObjects("", settings.handlers[0]!, { settings, cluster: plane.cluster })).flatMap(
      ({ detail }) => detail.split("/unseen: ")[1] ?? [],
    );
  const { settings } = local.engine;
  const { shards } = settingsOf([aPolicy()], { shards: [{ name: "other", selector: "shard=other" }] });
  expect(await diagnosed(settings)).toEqual(problems);
  expect(await diagnosed({ ...settings, shards })).toEqual([
    expect.stringMatching(/^no shard matches it.*status unknown/),
    ...problems,
  ]);
});

it("follows an edit of the quota, lets a paused one be, and only reports Leases", async () => {
  const [namespace] = await aTeam(1, {
    edited: { hard: { pods: 0, "count/leases.coordination.k8s.io": 0 } },
  });
  const edit = (changes: object) => plane.cluster.patch(ClusterResourceQuota, { name: "edited" }, changes);
  expect(await plain("coordination.k8s.io/v1", "Lease", "a")(namespace!)).toBe("ok");
  await edit({ spec: { quota: { hard: { pods: 5 } } } });
  expect(await create(aPod("a"))(namespace!)).toBe("ok");
  await edit({ spec: { quota: { hard: { cpu: "150m" } } } });
  await expect
    .poll(() => create(aPod("b"))(namespace!))
    .toMatch("requested: cpu=100m, used: cpu=100m, limited: cpu=150m");
  await edit({ metadata: { annotations: { "shardloop.dev/paused": "true" } } });
  expect(await create(aPod("b"))(namespace!)).toBe("ok");
});

/** Asks another replica, which differs in these parts, about a new pod. */
async function askWith(parts: object, namespace: string, pod = aPod("asked"), mode = "apply") {
  const reports: any[] = [];
  const { settings } = local.engine;
  const hooks = settings.admission!.hooks.map((hook) => ({ ...hook, mode }));
  const reviewer = new Reviewer({
    ...local.engine,
    settings: { ...settings, admission: { ...settings.admission, hooks } },
    observer: { reviewed: (report: unknown) => reports.push(report) },
    ...parts,
  } as any);
  const request = {
    uid: "call",
    resource: { version: "v1", resource: "pods" },
    operation: "CREATE",
    namespace,
    userInfo: {},
    object: { ...pod, metadata: { ...pod.metadata, namespace, uid: "new" } },
  };
  const body = JSON.stringify({ apiVersion: "admission.k8s.io/v1", kind: "AdmissionReview", request });
  const reply = await reviewer.answer({ path: "/validate/pods.cluster-quota", body });
  return { ...JSON.parse(reply.body).response, report: JSON.stringify(reports) };
}

it("needs the store only to reserve, and refuses rather than guess what is used", async () => {
  const [[member], outsider] = await Promise.all([
    aTeam(1, { guarded: { hard: { pods: 1, cpu: 1 } } }),
    plane.createNamespace(),
  ]);
  const down = () => Promise.reject(new Error("the store is away"));
  const away = { store: { get: down, put: down } };
  const empty = { store: new MemoryStore(systemClock) };
  expect(await askWith(away, outsider)).toMatchObject({ allowed: true });
  expect(await askWith(away, member!)).toMatchObject({ allowed: false, status: { code: 500 } });
  expect((await askWith(away, member!, sized("a"))).status.message).toMatch("must specify cpu for: app");
  expect((await askWith(empty, member!)).status.message).toBe(
    'pods "asked" is forbidden: status unknown for quota: guarded, resources: cpu,pods',
  );
  expect((await askWith(empty, member!)).warnings).toEqual([
    expect.stringContaining("no shard matches its labels"),
  ]);
  expect((await askWith({}, member!, sized("a", { cpu: "-1" }))).status.message).toMatch(
    "quota usage is negative for resource(s): cpu",
  );

  await createAll(plane, member!, [aPod("a")]);
  expect(await askWith(empty, member!, aPod("b"), "observe")).toMatchObject({
    allowed: true,
    report: expect.stringContaining("requested: pods=1, used: pods=1, limited: pods=1"),
  });
  expect((await empty.store.list("reservations/cluster-quota")).items).toEqual([]);
});
