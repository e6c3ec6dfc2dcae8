import { mkdtemp, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import {
  DisableRuleCommand,
  EnableRuleCommand,
  ListTargetsByRuleCommand,
  PutTargetsCommand,
  RemoveTargetsCommand,
} from "@aws-sdk/client-eventbridge";
import { afterAll, beforeAll, describe, expect, it, onTestFailed, onTestFinished } from "vitest";
import { envelopeOf } from "../../../events/envelope.ts";
import { loadInstallation } from "../../../infra/installation.ts";
import { rbacManifests } from "../../../infra/manifests/rbac.ts";
import { packageStack } from "../../../infra/package.ts";
import { ConfigMap, Hpa } from "../../../src/api/kinds.ts";
import { systemClock } from "../../../src/base/clock.ts";
import { readCheckpoint } from "../../../src/engine/records/checkpoint.ts";
import { readLease, writeLease } from "../../../src/engine/records/lease.ts";
import type { Settings } from "../../../src/engine/settings.ts";
import { Canary } from "../../../src/handlers/hpa-cleanup/kinds.ts";
import { checkAws } from "../../../src/runtime/aws/doctor/doctor.ts";
import { FORWARDING } from "../../../src/runtime/aws/host/forward.ts";
import { ACTIONS, stackNames } from "../../../src/runtime/aws/names.ts";
import { type AwsStack, openAws } from "../../../src/runtime/aws/open.ts";
import type { Invocation, LocalFunction } from "../../../src/sandbox/aws/lambda.ts";
import { MOTO_REGION, type Moto } from "../../../src/sandbox/aws/moto.ts";
import { queueEvent } from "../../../src/sandbox/aws/poller.ts";
import { awsFailure } from "../../../src/sandbox/aws/proxy.ts";
import type { LocalStack } from "../../../src/sandbox/aws/stack.ts";
import type { ControlPlane } from "../../../src/testing/control-plane.ts";
import { runCli } from "../../support/cli.ts";
import { deployHarshly } from "../../support/lambda/index.ts";
import { needsOf } from "../../support/lambda/needs.ts";
import { sharedEks, sharedMoto, sharedPlane } from "../../support/servers.ts";
import { aRequest, on, receiveAll } from "./support.ts";

const namespace = "shop";
const names = stackNames("prod", "dev");
const PROBE = join(import.meta.dirname, "fixtures", "probe.ts");
const CONFIG = {
  cluster: { name: "prod" },
  shards: [
    { name: "one", selector: "shard=one", concurrency: 2 },
    { name: "rest", concurrency: 2 },
  ],
  handlers: { "hpa-cleanup": { gracePeriod: "0s" }, "cluster-quota": {}, [PROBE]: {} },
};

let moto: Moto;
let plane: ControlPlane;
let stack: LocalStack;
let aws: AwsStack;
let config: string;
let settings: Settings;
let forward: LocalFunction;
let resync: LocalFunction;
let holder: Promise<Invocation>;

const worker = (shard: string) => stack.function(names.shard(shard).function);
const probeRef = (name: string) => ({ group: "", kind: "ConfigMap", namespace, name });
const probed = (name: string) => readCheckpoint(aws.store, "probe", probeRef(name));
const probeRequest = (name: string, shard: string) => aRequest(name, { handler: "probe", shard });
const hpaOf = (canary: string) => plane.cluster.get(Hpa, { namespace, name: `${canary}-primary` });
const dropAutoscaler = (name: string) =>
  plane.cluster.patch(Canary, { namespace, name }, { spec: { autoscalerRef: null } });

function createProbe(name: string, labels: Record<string, string>) {
  return plane.cluster.create(ConfigMap, {
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { namespace, name, labels },
  });
}

async function createCanary(name: string, shard: string) {
  const targetRef = { apiVersion: "apps/v1", kind: "Deployment", name };
  const autoscalerRef = { apiVersion: "autoscaling/v2", kind: Hpa.kind, name };
  const type = { apiVersion: "flagger.app/v1beta1", kind: "Canary" };
  const spec = { targetRef, autoscalerRef, service: { port: 80 }, analysis: {} };
  const canary = await plane.cluster.create(Canary, {
    ...type,
    metadata: { namespace, name, labels: { shard } },
    spec,
  });
  const ownerReferences = [{ ...type, name, uid: canary.metadata.uid, controller: true }];
  const hpa = {
    ...autoscalerRef,
    name: undefined,
    metadata: { namespace, name: `${name}-primary`, ownerReferences },
    spec: { scaleTargetRef: { ...targetRef, name: `${name}-primary` }, maxReplicas: 4 },
  };
  await plane.cluster.create(Hpa, hpa, { fieldManager: "flagger" });
  const ref = { group: "flagger.app", kind: "Canary", namespace, name };
  await expect
    .poll(() => readCheckpoint(aws.store, "hpa-cleanup", ref))
    .toMatchObject({ shard, attempts: 0 });
}

/** Starts an invocation that is to become the forwarder. */
async function startForwarding(timeoutMs?: number) {
  const takeOvers = () => forward.records.filter(({ msg }) => msg === FORWARDING).length;
  const before = takeOvers();
  holder = forward.invoke({}, timeoutMs);
  await expect.poll(takeOvers).toBe(before + 1);
}

function metricsOf(local: LocalFunction, from = 0) {
  return Object.assign({}, ...local.records.slice(from).filter((record) => "_aws" in record));
}

function showLogsOnFailure() {
  onTestFailed(() => console.error(stack.functions.flatMap(({ lines }) => lines.slice(-8)).join("\n")));
}

beforeAll(async () => {
  moto = await sharedMoto();
  const directory = await mkdtemp(join(moto.directory, "end-to-end-"));
  config = join(directory, "shardloop.yaml");
  await writeFile(config, JSON.stringify(CONFIG));
  const packaged = packageStack({ config, outDir: join(directory, "package") });
  [plane, stack] = await Promise.all([
    sharedPlane(),
    packaged.then(({ templatePath }) => deployHarshly({ moto, templatePath })),
  ]);
  (await sharedEks()).serve(plane, stack);
  const installation = await loadInstallation(config);
  settings = installation.settings;
  for (const crd of ["canaries", "clusterresourcequotas"]) {
    await plane.apply(new URL(`../../../examples/crds/${crd}.yaml`, import.meta.url));
  }
  await plane.apply([
    { apiVersion: "v1", kind: "Namespace", metadata: { name: namespace } },
    ...rbacManifests(installation),
  ]);
  aws = await openAws(settings, { stage: "dev", ...moto.options });
  [forward, resync] = [stack.function(names.forward), stack.function(names.resync)];
  stack.startPolling();
});

afterAll(async () => {
  aws?.close();
  await stack?.stop();
});

// One deployment's story, so each test builds on those before it.
describe("the packaged stack", () => {
  it("carries a Canary edit through the forwarder and the right shard, and deletes the HPA", async () => {
    showLogsOnFailure();
    await startForwarding(160_000);
    await createCanary("web", "one");
    expect(await hpaOf("web")).toBeDefined();

    await dropAutoscaler("web");

    await expect.poll(() => hpaOf("web")).toBeUndefined();
    const deletes = (await plane.auditLog({ namespace })).filter(({ verb }) => verb === "delete");
    expect(deletes.map(({ user }) => user.username)).toEqual(["ReconcileOneRole"]);
    expect(worker("rest").invocations).toEqual([]);
    await expect
      .poll(() => worker("one").records)
      .toEqual(
        expect.arrayContaining([
          expect.objectContaining({
            level: "info",
            requestId: expect.any(String),
            msg: "deleted HorizontalPodAutoscaler/shop/web-primary",
          }),
          expect.objectContaining({ Stack: names.stack, Deletions: 1 }),
        ]),
      );
  });

  it("relieves a forwarder whose time is nearly up, and leaves a healthy one alone", async () => {
    showLogsOnFailure();
    await createCanary("cart", "rest");
    const first = holder;

    await Promise.all([startForwarding(), dropAutoscaler("cart")]);

    expect((await first).result).toEqual({ outcome: "replaced" });
    await expect.poll(() => hpaOf("cart")).toBeUndefined();
    expect((await forward.invoke({})).result).toEqual({ outcome: "not-needed" });
  });

  it("requeues more than 16 times in a row", async () => {
    await createProbe("loop", { probe: "requeue", shard: "one" });

    await expect.poll(async () => (await probed("loop"))?.state, { interval: 300 }).toBe(20);

    const gauges = { handler: "probe", object: "ConfigMap/shop/loop", gauges: { looks: 20 }, msg: "gauges" };
    await expect.poll(() => worker("one").records).toContainEqual(expect.objectContaining(gauges));
    const recursion = stack.template
      .all<any>("AWS::Lambda::Function")
      .filter(({ RecursiveLoop }) => RecursiveLoop === "Allow");
    expect(recursion.map(({ FunctionName }) => FunctionName)).toEqual(
      ["one", "rest"].map((shard) => names.shard(shard).function),
    );
  });

  it("gives a metric while a cluster quota is over its limit, and one for the forwarder's capacity", async () => {
    showLogsOnFailure();
    const limitTo = (pods: string) =>
      plane.apply([
        {
          apiVersion: "quota.openshift.io/v1",
          kind: "ClusterResourceQuota",
          metadata: { name: "team" },
          spec: {
            selector: { labels: { matchLabels: { "kubernetes.io/metadata.name": namespace } } },
            quota: { hard: { pods } },
          },
        },
      ]);
    const latest = () =>
      worker("rest").records.findLast((record) => "ClusterQuotasOverLimit" in record) as any;
    const containers = [{ name: "app", image: "example.invalid/app:1" }];
    await plane.apply([
      { apiVersion: "v1", kind: "Pod", metadata: { namespace, name: "web" }, spec: { containers } },
    ]);

    await limitTo("1");
    await expect.poll(latest).toMatchObject({ ClusterQuotasOverLimit: 0 });

    await limitTo("0");

    await expect.poll(() => latest().ClusterQuotasOverLimit).toBeGreaterThan(0);
    expect(latest()._aws.CloudWatchMetrics).toMatchObject([
      {
        Dimensions: [["Stack"]],
        Metrics: expect.arrayContaining([{ Name: "ClusterQuotasOverLimit", Unit: "Count" }]),
      },
    ]);

    expect(metricsOf(worker("one"))).not.toHaveProperty("ClusterQuotasOverLimit");
    await expect.poll(() => metricsOf(forward).ForwarderCapacityUsed).toBeGreaterThan(10);
  });

  it("loses nothing to an outage of EventBridge and then of DynamoDB", async () => {
    showLogsOnFailure();
    await createCanary("search", "one");
    on(moto, "PutEvents", (_, next, count) => (count <= 4 ? awsFailure(500, "InternalException") : next()));
    const failures = () =>
      worker("one").invocations.filter(({ result }: any) => result?.batchItemFailures.length > 0);
    onTestFinished(
      moto.proxy.intercept(({ caller, service }, next) =>
        caller === "ReconcileOneRole" && service === "dynamodb" && failures().length === 0
          ? awsFailure(500, "InternalServerError")
          : next(),
      ),
    );

    await dropAutoscaler("search");

    await expect.poll(() => hpaOf("search")).toBeUndefined();
    expect(failures()).toHaveLength(1);
  });

  it("counts a message that keeps failing, which Lambda takes for a success", async () => {
    expect(metricsOf(worker("one"))).not.toHaveProperty("FailingMessages");
    on(moto, "SendMessageBatch", () => awsFailure(403, "AccessDenied"));
    const messages = ["2", "3", "9"].map((ApproximateReceiveCount) => ({
      Body: "junk",
      MessageId: ApproximateReceiveCount,
      ReceiptHandle: "r",
      Attributes: { ApproximateReceiveCount },
    }));

    await worker("one").invoke(queueEvent(messages));

    await expect.poll(() => metricsOf(worker("one")).FailingMessages).toBe(2);
  });

  it("passes doctor from inside each function, and shows a disabled rule and another config", async () => {
    const { code, stdout } = await runCli(["doctor", "--aws", "--config", config, "-o", "json"], {
      env: moto.env,
    });

    const checks = Object.fromEntries(
      JSON.parse(stdout).checks.map(({ name, status }: any) => [name, status]),
    );
    expect(checks, stdout).toMatchObject({
      "one rule": "ok",
      "rest rule": "ok",
      "one event source": "ok",
      forwarder: "ok",
      concurrency: "ok",
      "one function: hpa-cleanup permissions": "ok",
      "rest function": "ok",
      "resync function": "ok",
      "forward function": "ok",
    });
    expect(code).toBe(0);

    const rule = { EventBusName: names.bus, Name: names.shard("one").rule };
    await moto.events.send(new DisableRuleCommand(rule));
    onTestFinished(async () => void (await moto.events.send(new EnableRuleCommand(rule))));
    onTestFinished(
      moto.proxy.intercept(({ caller, service }, next) =>
        caller === "ResyncRole" && service === "eks" ? awsFailure(403, "AccessDeniedException") : next(),
      ),
    );
    const found = await checkAws(
      { ...settings, deletesPerHour: 1 },
      { stage: "dev", ...moto.options, region: MOTO_REGION },
    );
    expect(found.filter(({ status }) => status === "failed")).toMatchObject([
      { name: "one rule", remedy: expect.stringContaining("aws events enable-rule") },
      { name: "resync function: connection", detail: expect.stringContaining("Allow eks:DescribeCluster") },
    ]);
    expect(found).toContainEqual(
      expect.objectContaining({ name: "one function: deployed config", status: "warning" }),
    );
  });

  it("answers a smoke test with the operators' documented permissions, and names a disabled rule", async () => {
    const rule = { EventBusName: names.bus, Name: names.shard("one").rule };
    await moto.events.send(new DisableRuleCommand(rule));
    onTestFinished(async () => void (await moto.events.send(new EnableRuleCommand(rule))));
    // Unlike AWS, moto delivers by a disabled rule for as long as that has a target.
    const ofRule = { EventBusName: names.bus, Rule: rule.Name };
    const { Targets = [] } = await moto.events.send(new ListTargetsByRuleCommand(ofRule));
    await moto.events.send(new RemoveTargetsCommand({ ...ofRule, Ids: Targets.map(({ Id }) => Id!) }));
    onTestFinished(async () => void (await moto.events.send(new PutTargetsCommand({ ...ofRule, Targets }))));
    const from = moto.proxy.calls.length;

    const { code, stdout, stderr } = await runCli(["doctor", "--aws", "--smoke", "--config", config], {
      env: moto.env,
    });

    expect(stdout).toMatch(/FAILED +shard one: delivery .*RULE_BROKEN/);
    expect(stdout).toMatch(/ok +shard rest: cluster +\d+ ms\n\nFailed: shard one: delivery\.\n$/);
    expect(stdout).not.toMatch(/arn:|123456789012|127\.0\.0\.1|prod/);
    expect({ code, stderr }).toEqual({ code: 1, stderr: "" });
    const guide = await readFile(new URL("../../../docs/deploy.md", import.meta.url), "utf8");
    const documented = guide.split("### Operators' permissions")[1]!.split("\n#")[0];
    const calls = moto.proxy.calls.slice(from);
    for (const { caller, service, operation } of calls) {
      if (caller !== moto.options.credentials.accessKeyId || service === "sqs") continue;
      expect(documented).toContain(
        operation.includes("event-source-mappings") ? "`ListEventSourceMappings`" : `\`${operation}\``,
      );
    }
  });

  it("resyncs one shard and handler by hand, and refuses a mistyped request", async () => {
    const byHand = { action: "resync", shard: "one", handler: "hpa-cleanup" };

    expect((await resync.invoke(byHand)).result).toEqual({ requested: 2, finished: true });
    const sent = moto.proxy.calls.findLast(
      ({ caller, service }) => caller === "ResyncRole" && service === "sqs",
    );
    expect(sent?.input.Entries.map(({ MessageBody }: any) => JSON.parse(MessageBody).more.length)).toEqual([
      1,
    ]);
    expect((await resync.invoke({ ...byHand, shard: "two" })).error).toContain("Choose from: one, rest");
    expect((await resync.invoke({ shard: "one" })).error).toContain('Add "action": "resync"');
  });

  it("replaces a crashed forwarder, and catches up on what it missed", async () => {
    showLogsOnFailure();
    await createCanary("mail", "rest");
    await forward.kill();
    await dropAutoscaler("mail");
    // In place of waiting 20 s for the lease to lapse.
    await writeLease(
      { ...aws, clock: systemClock },
      { ...(await readLease(aws.store))!, expiresAt: 0 },
      () => true,
    );

    await startForwarding();

    await expect.poll(() => hpaOf("mail")).toBeUndefined();
    await forward.kill();
  });

  it("finds an object that no event announced, and reports health for the alarms", async () => {
    showLogsOnFailure();
    await createProbe("broken", { probe: "fail" });

    await resync.invoke({});
    await expect.poll(async () => (await probed("broken"))?.error?.message).toContain("Told to fail");
    const from = resync.records.length;
    await resync.invoke({});

    const health = {
      Stack: names.stack,
      FailingObjects: 1,
      OverBudgetObjects: 0,
      StalledWatches: 0,
      BrokenRules: 0,
      ResyncRuns: 1,
    };
    await expect.poll(() => metricsOf(resync, from)).toMatchObject(health);
    const alarmed = stack.template
      .all<any>("AWS::CloudWatch::Alarm")
      .filter(({ Namespace }) => Namespace === "shardloop");
    const reported = { ...metricsOf(worker("one")), ...metricsOf(forward), ...metricsOf(resync, from) };
    expect(alarmed.map(({ MetricName }) => reported[MetricName])).toEqual(Array(8).fill(expect.any(Number)));
  });

  it("gets a request for a shard that no longer exists to the object's own shard", async () => {
    await createProbe("stray", { probe: "yes", shard: "one" });

    await aws.bus.publish([probeRequest("stray", "removed")]);

    await expect.poll(() => probed("stray")).toMatchObject({ shard: "one", state: 1 });
  });

  it("sends only the unreadable message of a crashing batch to the dead letters", async () => {
    await stack.stopPolling();
    await createProbe("bomb", { probe: "crash", shard: "one" });
    await createProbe("healthy", { probe: "yes", shard: "one" });
    const bodies = [
      "junk",
      ...["bomb", "healthy"].map((name) => JSON.stringify(envelopeOf(probeRequest(name, "one")))),
    ];
    const delivery = (count: string) =>
      queueEvent(
        bodies.map((Body) => ({
          Body,
          MessageId: Body,
          ReceiptHandle: "r",
          Attributes: { ApproximateReceiveCount: count },
        })),
      );

    expect((await worker("one").invoke(delivery("1"))).error).toBe("The runtime exited (7)");
    expect((await worker("one").invoke(delivery("2"))).result).toEqual({ batchItemFailures: [] });

    expect((await receiveAll(moto, names.shard("one").deadLetters)).map(({ Body }) => Body)).toEqual([
      "junk",
    ]);
    // Either it is done, or the dead worker's claim keeps it owed.
    const healthy = await probed("healthy");
    expect(healthy?.state ?? healthy?.claim).toBeDefined();
  });

  it("used all that a worker's policy allows, and nothing that the RBAC does not", async () => {
    const calls = moto.proxy.calls.filter(({ caller }) => caller !== moto.options.credentials.accessKeyId);

    const used = new Set(calls.flatMap(needsOf).map(({ action }) => action));
    const unused = Object.values(ACTIONS.reconcile)
      .flat()
      .filter((action) => !used.has(action));
    // Lambda's own poller needs the first. The second is for objects that are deleted.
    expect(unused.sort()).toEqual(["dynamodb:DeleteItem", "sqs:GetQueueAttributes"]);
    const refused = (await plane.auditLog()).filter(({ responseStatus }) =>
      [401, 403].includes(responseStatus?.code ?? 0),
    );
    expect(refused.filter(({ user }) => !user.username?.startsWith("system:"))).toEqual([]);
  });
});
