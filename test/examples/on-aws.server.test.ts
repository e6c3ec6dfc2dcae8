// The examples that call AWS, run from one packaged stack on the emulator.
import { readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { DisableRuleCommand, PutEventsCommand } from "@aws-sdk/client-eventbridge";
import { S3 } from "@aws-sdk/client-s3";
import { SecretsManager } from "@aws-sdk/client-secrets-manager";
import { afterAll, beforeAll, expect, it, vi } from "vitest";
import { loadInstallation } from "../../infra/installation.ts";
import { rbacManifests } from "../../infra/manifests/rbac.ts";
import { packageStack } from "../../infra/package.ts";
import { ownKinds } from "../../src/api/declarations.ts";
import { Deployment, Secret } from "../../src/api/index.ts";
import { crdsOf } from "../../src/config/crd/generate.ts";
import type { Settings } from "../../src/engine/index.ts";
import { checkAws } from "../../src/runtime/aws/doctor/doctor.ts";
import { FORWARDING } from "../../src/runtime/aws/host/forward.ts";
import { stackNames } from "../../src/runtime/aws/names.ts";
import type { Moto } from "../../src/sandbox/aws/moto.ts";
import { queueEvent } from "../../src/sandbox/aws/poller.ts";
import { awsFailure } from "../../src/sandbox/aws/proxy.ts";
import type { LocalStack } from "../../src/sandbox/aws/stack.ts";
import type { ControlPlane } from "../../src/testing/index.ts";
import { on, receiveAll } from "../runtime/aws/support.ts";
import { runCli } from "../support/cli.ts";
import { deployHarshly } from "../support/lambda/index.ts";
import { sharedMoto, sharedPlane } from "../support/servers.ts";
import { aDeployment, aSyncedSecret, labelUpdated, leaksIn, secretVersion } from "./secrets.ts";
import { exampleFile } from "./support.ts";

const names = stackNames("prod", "dev");
const CONFIG = {
  cluster: { name: "prod" },
  aws: { kubeconfigSecret: "kubeconfig", kmsKeyArn: "arn:aws:kms:us-east-1:123456789012:key/1234" },
  shards: [{ name: "all", concurrency: 2 }],
  handlers: { [exampleFile("bucket", "handler.ts")]: {}, [exampleFile("secret-sync", "handler.ts")]: {} },
};

let moto: Moto;
let plane: ControlPlane;
let stack: LocalStack;
let secrets: SecretsManager;
let settings: Settings;
let kinds: any[];
let namespace: string;
let source: string;

beforeAll(async () => {
  [moto, plane] = await Promise.all([sharedMoto(), sharedPlane()]);
  const config = join(moto.directory, "shardloop.yaml");
  await writeFile(config, JSON.stringify(CONFIG));
  const packaged = packageStack({ config, outDir: join(moto.directory, "examples") });
  const installation = await loadInstallation(config);
  settings = installation.settings;
  kinds = settings.handlers.flatMap(({ definition }) => ownKinds(definition));
  namespace = await plane.createNamespace();
  source = `kubernetes/${namespace}/password`;
  await plane.apply([
    ...crdsOf(kinds).map(({ manifest }) => manifest),
    { apiVersion: "v1", kind: "ServiceAccount", metadata: { name: "stack" } },
    ...rbacManifests(installation, { reconcile: [{ namespace: "default", name: "stack" }] }),
  ]);
  secrets = new SecretsManager(moto.options);
  const SecretString = await readFile(await plane.kubeconfigForServiceAccount("default", "stack"), "utf8");
  await secrets.createSecret({ Name: "kubeconfig", SecretString });

  stack = await deployHarshly({ moto, templatePath: (await packaged).templatePath });
  stack.startPolling();
  void stack.function(names.forward).invoke({});
  await vi.waitUntil(() => stack.function(names.forward).lines.join().includes(FORWARDING), 60_000);
});
afterAll(() => stack?.stop());

const get = (kind: any, name: string): Promise<any> => plane.cluster.get(kind, { namespace, name });
const synced = async () => atob((await get(Secret, "db"))?.data.value ?? "");
const cli = (...args: string[]) =>
  runCli([...args, "--aws"], { cwd: moto.directory, kubeconfig: plane.kubeconfig, env: moto.env });

it("makes an S3 bucket, and deletes it with its Bucket", async () => {
  const s3 = new S3({ ...moto.options, endpoint: moto.direct });
  const buckets = async () => (await s3.listBuckets()).Buckets?.map(({ Name }) => Name);
  const manifest = { apiVersion: "example.com/v1", kind: "Bucket", metadata: { name: "photos", namespace } };
  const [bucket] = await plane.apply(manifest);
  await expect.poll(buckets).toEqual([`prod-${bucket!.metadata.uid}`]);

  await plane.cluster.delete(kinds[0], manifest.metadata);
  await expect.poll(() => get(kinds[0], "photos")).toBeUndefined();
  expect(await buckets()).toEqual([]);
});

it("follows a rotation by its event on the default bus, and tells nobody the value", async () => {
  await secrets.createSecret({ Name: source, ...secretVersion(1) });
  await plane.apply([aSyncedSecret("db", "password"), aDeployment("web", { secret: { secretName: "db" } })], {
    namespace,
  });
  await expect
    .poll(async () => (await get(kinds[1], "db")).status?.conditions)
    .toMatchObject([{ status: "True" }]);
  // Its own write of the Secret wakes it once more, which must not be what finds the rotation.
  await Promise.all([stack.stopPolling(), stack.function(names.forward).kill()]);
  await receiveAll(moto, names.shard("all").queue);

  await secrets.putSecretValue({ SecretId: source, ...secretVersion(2) });
  const plan = await cli("plan", "-o", "json");
  expect(plan.stdout).toContain("data.value");
  // The emulator does not announce a new version, so the test does.
  const Entries = [source, "elsewhere/password"].map(labelUpdated).map((event) => ({
    Source: event.source,
    DetailType: event["detail-type"],
    Detail: JSON.stringify({ ...event.detail, unread: secretVersion(3).SecretString }),
  }));
  await moto.events.send(new PutEventsCommand({ Entries }));
  stack.startPolling();
  await expect.poll(synced).toBe(secretVersion(2).SecretString);
  await expect.poll(async () => (await get(Deployment, "web")).metadata.generation).toBe(2);
  expect(stack.function(names.resync).records.filter(({ msg }) => msg)).toMatchObject([
    { msg: "delivered outside events", handler: "secret-sync", events: 1, requested: 1 },
  ]);

  await stack.stopPolling();
  const explained = await cli("explain", "syncedsecret/db", "-n", namespace, "-o", "json");
  expect(explained.stdout).toContain("outside-event");
  const calls = moto.proxy.calls.filter(({ caller }) => caller.endsWith("Role"));
  const compressed = calls.flatMap(({ input }: any) => input.Item?.gzip?.B ?? []);
  const unpacked = compressed.map((bytes) => String(gunzipSync(Buffer.from(bytes, "base64"))));
  expect(leaksIn([plan, explained, stack.functions.map(({ lines }) => lines), calls, unpacked])).toEqual([]);
});

it("asks again for the events that it could not deliver, and drops what nobody wants", async () => {
  on(moto, "PutEvents", () => awsFailure(400, "AccessDeniedException"));
  const bodies = [
    JSON.stringify(labelUpdated(source)),
    JSON.stringify(labelUpdated("elsewhere")),
    "not JSON",
  ];
  const messages = bodies.map((Body, index) => ({
    MessageId: `m${index}`,
    ReceiptHandle: "r",
    Body,
    Attributes: { ApproximateReceiveCount: "1" },
  }));
  expect((await stack.function(names.resync).invoke(queueEvent(messages))).result).toEqual({
    batchItemFailures: [{ itemIdentifier: "m0" }],
  });
});

it("has doctor tell when the rule of an outside event is disabled", async () => {
  const checks = async () =>
    (await checkAws(settings, { stage: "dev", ...moto.options })).filter(({ name }) =>
      name.includes("outside"),
    );
  expect(await checks()).toMatchObject([{ status: "ok" }, { status: "ok" }]);
  await moto.events.send(new DisableRuleCommand({ Name: names.outsideEventRule("secret-sync", 1) }));
  expect(await checks()).toMatchObject([
    { status: "failed", remedy: expect.stringContaining("enable-rule") },
    {},
  ]);
});
