// A released stack grows into a fleet of three. Its own cluster is EKS by an access entry, `us` is a context in a
// secret, and `dark` is found by its tag through a role in another account, and drops every call.
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CreateSecretCommand, SecretsManagerClient } from "@aws-sdk/client-secrets-manager";
import { afterAll, beforeAll, describe, expect, it, onTestFailed, onTestFinished, vi } from "vitest";
import { parse } from "yaml";
import { loadInstallation } from "../../../../infra/installation.ts";
import { rbacManifests } from "../../../../infra/manifests/rbac.ts";
import { systemClock as clock } from "../../../../src/base/clock.ts";
import { listMembers, silentLogger as log, readHealth, readLease } from "../../../../src/engine/index.ts";
import { clientConfig } from "../../../../src/runtime/aws/calls.ts";
import { FORWARDING } from "../../../../src/runtime/aws/host/forward.ts";
import { runReplica } from "../../../../src/runtime/aws/host/replica.ts";
import { type AwsStack, openAws } from "../../../../src/runtime/aws/open.ts";
import { isValidEksToken, urlIn } from "../../../../src/sandbox/aws/eks.ts";
import type { Moto } from "../../../../src/sandbox/aws/moto.ts";
import { queueEvent } from "../../../../src/sandbox/aws/poller.ts";
import type { LocalStack } from "../../../../src/sandbox/aws/stack.ts";
import { type ControlPlane, startControlPlane } from "../../../../src/testing/control-plane.ts";
import { releases } from "../../../release/checkout.ts";
import { expectKept } from "../../../release/facts.ts";
import { Installation } from "../../../release/installation.ts";
import { loadTableAndQueues } from "../../../release/recorded.ts";
import { functionOf, packageIn } from "../../../release/stack.ts";
import { templateFacts } from "../../../release/template.ts";
import { FaultProxy, faults } from "../../../support/fault-proxy.ts";
import { deployHarshly } from "../../../support/lambda/index.ts";
import { LEAN_FLAGS, sharedEks, sharedMoto, sharedPlane } from "../../../support/servers.ts";
import { createEksCluster, recordSessions, roleIn, serveEksAt } from "./support.ts";

const release = releases[0]!;
const DARK = { name: "dark", region: "ap-south-1", roleArn: roleIn("111122223333") };

let moto: Moto;
let plane: ControlPlane;
let us: ControlPlane;
let dark: FaultProxy;
let at: Installation;
let templatePath: string;
let stack: LocalStack;
let aws: AwsStack;
let sessions: ReturnType<typeof recordSessions>;

const configFile = () => join(at.cwd, "shardloop.yaml");
const showLogs = () =>
  onTestFailed(() => console.error(stack.functions.flatMap(({ lines }) => lines.slice(-12)).join("\n")));

async function member(name: string) {
  const { settings } = await loadInstallation(configFile());
  const members = await listMembers({
    settings,
    store: aws.store,
    clock,
    log,
    connect: () => Promise.reject(),
  });
  return members.find((one) => one.name === name)!;
}

function aMap(name: string, handler: string, data: object = {}) {
  return {
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { name, namespace: at.name, labels: { handler } },
    data,
  };
}

async function markIn(where: ControlPlane, name: string) {
  return (await where.request<any>("GET", `/api/v1/namespaces/${at.name}/configmaps/${name}`)).data.mark;
}

beforeAll(async () => {
  moto = await sharedMoto();
  [plane, us] = await Promise.all([sharedPlane(), startControlPlane({ apiServerFlags: LEAN_FLAGS })]);
  at = new Installation(plane, release, "aws", moto.env);
  const kubeconfig = readFileSync(us.kubeconfig, "utf8");
  const released = JSON.parse(readFileSync(configFile(), "utf8"));
  copyFileSync(join(import.meta.dirname, "../fixtures/listener.ts"), join(at.cwd, "listener.ts"));
  const grown = {
    ...released,
    aws: { kubeconfigSecret: "fleet" },
    clusters: [
      { name: at.name, eks: { name: at.name, region: moto.options.region } },
      { name: "us", kubeconfig: "us.yaml", context: parse(kubeconfig)["current-context"] },
    ],
    discovery: { eks: { tags: { shardloop: "yes" }, regions: [DARK.region], roleArns: [DARK.roleArn] } },
    handlers: { ...released.handlers, "./listener.ts": {} },
  };
  writeFileSync(configFile(), JSON.stringify(grown));
  templatePath = await packageIn(at.cwd);
  stack = await deployHarshly({ moto, templatePath });

  dark = await FaultProxy.start(us);
  dark.inject(() => true, faults.drop);
  sessions = recordSessions(moto);
  serveEksAt(moto, dark.server, us.ca);
  await createEksCluster(moto, DARK, { shardloop: "yes" });
  (await sharedEks()).serve(plane, stack);
  const secrets = new SecretsManagerClient(clientConfig(moto.options));
  await secrets
    .send(new CreateSecretCommand({ Name: "fleet", SecretString: kubeconfig }))
    .finally(() => secrets.destroy());
  await loadTableAndQueues(at, moto);
  const installation = await loadInstallation(configFile());
  await plane.apply(rbacManifests(installation));
  await us.apply({ apiVersion: "v1", kind: "Namespace", metadata: { name: at.name } });
  aws = await openAws(installation.settings, { stage: "dev", ...moto.options });
});

afterAll(async () => {
  aws?.close();
  try {
    await stack?.stop();
  } finally {
    await Promise.all([us?.stop(), dark?.stop()]);
  }
});

// One deployment's story, so each test builds on those before it.
describe("a released stack that grows into a fleet", () => {
  it("keeps its logical IDs, names and outputs", () => {
    expectKept("template", templateFacts(templatePath), [release]);
  });

  it("keeps its records, and works on the requests that were queued before", async () => {
    showLogs();
    stack.startPolling();
    const { result } = await functionOf(stack, "Resync").invoke({});

    expect(result).toMatchObject({ clusters: 2 });
    await expect.poll(() => at.marked()).toEqual(expect.arrayContaining(["due", "queued"]));
    // These wait for what the release stored: a pause, a slot and a handler's own state.
    for (const name of ["paused", "waiter", "not-due"]) expect(await at.marked()).not.toContain(name);
  });

  it("forwards two clusters from one invocation while a third is down, and keeps their objects apart", async () => {
    showLogs();
    const forward = functionOf(stack, "Forward");
    void forward.invoke({});
    const forwarded = () =>
      forward.records.filter(({ msg }) => msg === FORWARDING).map(({ cluster }) => cluster);
    await expect.poll(() => forwarded().sort()).toEqual(["us", at.name]);

    await plane.apply(aMap("twin", "chores", { chore: "keep" }));
    await us.apply(aMap("twin", "chores", { chore: "mark" }));

    await expect.poll(() => markIn(us, "twin")).toBe("done");
    expect(await markIn(plane, "twin")).toBeUndefined();
    await expect
      .poll(() => functionOf(stack, "ReconcileMain").records)
      .toContainEqual(expect.objectContaining({ msg: "gauges", cluster: at.name, object: at.ref("twin") }));
    const details = moto.proxy.calls
      .flatMap(({ input }) => (input.Entries as any[]) ?? [])
      .flatMap(({ Detail }) => Detail ?? []);
    expect(details.map((detail) => JSON.parse(detail))).toContainEqual(
      expect.objectContaining({ cluster: "us", tenant: "us" }),
    );
  });

  it("signs in to the discovered cluster with its role's session, for its region", async () => {
    await expect.poll(() => dark.calls.length).toBeGreaterThan(0);
    const token = dark.calls[0]!.headers.authorization!.replace("Bearer ", "");
    const { host, searchParams } = urlIn(token);
    const session = sessions.find(({ accessKeyId }) =>
      searchParams.get("X-Amz-Credential")!.startsWith(accessKeyId),
    )!;

    expect(host).toBe("sts.ap-south-1.amazonaws.com");
    expect(isValidEksToken(token, "dark", session.secretAccessKey, Date.now())).toBe(true);
  });

  it("counts the cluster that is down in one metric, which has no dimension for it", async () => {
    showLogs();
    const resync = functionOf(stack, "Resync");
    // By hand it reads the inventory afresh, which the schedule would do a minute after discovery.
    const byHand = await resync.invoke({ action: "resync", cluster: "dark" });
    const { result } = await resync.invoke({});

    expect(byHand.result).toEqual({ requested: 0, finished: false, unfinished: ["dark"] });
    expect(result).toMatchObject({ clusters: 3, unhealthy: ["dark"] });
    await expect
      .poll(() => resync.records.findLast((record) => "UnhealthyClusters" in record))
      .toMatchObject({
        UnhealthyClusters: 1,
        ForwarderSilent: 0,
        ResyncRuns: 1,
        _aws: { CloudWatchMetrics: [{ Dimensions: [["Stack"]] }] },
      });
  });

  it("delivers an outside event to each cluster, and owes it to the one that is down", async () => {
    showLogs();
    await Promise.all([plane, us].map((where) => where.apply(aMap("ear", "listener"))));
    const event = { source: "test", "detail-type": "Changed", detail: {} };
    const message = {
      Body: JSON.stringify(event),
      MessageId: "1",
      ReceiptHandle: "1",
      Attributes: { ApproximateReceiveCount: "1" },
    };
    const resync = functionOf(stack, "Resync");

    expect((await resync.invoke(queueEvent([message]))).result).toEqual({ batchItemFailures: [] });
    const delivered = () => resync.records.filter(({ msg }) => msg === "delivered outside events");
    await expect
      .poll(() =>
        Object.fromEntries(
          delivered().map(({ cluster, requested, owed }) => [cluster, owed ? "owed" : requested]),
        ),
      )
      .toEqual({ [at.name]: 1, us: 1, dark: "owed" });
    expect(await readHealth(await member("dark"))).toMatchObject({
      state: "down",
      missedEvents: ["listener"],
    });
  });

  it("has its functions check each cluster for doctor, and passes the smoke test of one that is up", async () => {
    showLogs();
    const smoke = await at.ask("doctor --smoke --cluster us");
    const doctor = await at.ask("doctor");

    const failed = (checks: any[]) =>
      checks.filter(({ status }) => status === "failed").map(({ name }) => name);
    expect(
      Object.fromEntries(doctor.json.clusters.map(({ name, checks }: any) => [name, failed(checks)])),
    ).toEqual({
      // Neither has the quotas' CRD, and the release left an object that no shard matches.
      [at.name]: ["one function: chores shards", "one function: cluster-quota kinds", "main function"],
      us: ["one function: cluster-quota kinds", "main function"],
      dark: ["one function: connection", "main function", "resync function", "forward function", "engine"],
    });
    expect(failed(doctor.json.checks)).toEqual([]);
    expect(JSON.stringify(doctor.json.checks)).not.toContain("deployed config");
    expect([doctor.code, smoke.code]).toEqual([1, 0]);
  });

  it("is forwarded by `shardloop forward` once the function has gone", async () => {
    await functionOf(stack, "Forward").kill();
    const { store } = await member("us");
    const key = { partition: "control", id: "forwarder" };
    await store.delete(key, (await store.get(key))!.revision);
    for (const [name, value] of Object.entries(moto.env)) vi.stubEnv(name, value);
    const stop = new AbortController();
    const running = runReplica({ config: configFile(), log }, stop.signal);
    onTestFinished(async () => {
      stop.abort();
      await running.finally(() => vi.unstubAllEnvs());
    });

    await us.apply(aMap("by-pod", "chores", { chore: "mark" }));

    await expect.poll(() => markIn(us, "by-pod")).toBe("done");
    expect((await readLease(store))!.endsAt).toBeUndefined();
  });
});
