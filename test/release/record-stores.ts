// Run by record.ts. Has the release write a state directory and a table, and saves them as it left them.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { ScanCommand } from "@aws-sdk/client-dynamodb";
import { ListQueuesCommand, ReceiveMessageCommand } from "@aws-sdk/client-sqs";
import { startEksStandIn } from "../../src/sandbox/aws/eks.ts";
import { startMoto } from "../../src/sandbox/aws/moto.ts";
import { deployLocally } from "../../src/sandbox/aws/stack.ts";
import { startControlPlane } from "../../src/testing/index.ts";
import { dataFile, packageJson } from "./checkout.ts";
import { Installation, until } from "./installation.ts";
import { functionOf, packageIn } from "./stack.ts";

const { version } = packageJson;
const moto = await startMoto();
const eks = await startEksStandIn(moto.directory);
const plane = await startControlPlane({ apiServerFlags: eks.apiServerFlags });

function save(name: string, data: object): void {
  writeFileSync(dataFile(version, name), JSON.stringify(data));
}

/** Applies and returns the namespace, and the RBAC that the release generates. */
async function grant(at: Installation): Promise<object[]> {
  const { json } = await at.ask(`manifests --service-account ${at.name}/engine`);
  const access = [
    { apiVersion: "v1", kind: "Namespace", metadata: { name: at.name } },
    { apiVersion: "v1", kind: "ServiceAccount", metadata: { name: "engine", namespace: at.name } },
    ...json.items,
  ];
  await plane.apply(access);
  return access;
}

/** With the engine running, leaves it owing every kind of work. */
async function fill(at: Installation): Promise<void> {
  const settle = async (name: string, data: object, labels?: object) => {
    await at.setChore(name, data, labels);
    await until(`${name} is reconciled`, async () =>
      (await at.ask(`explain ${at.ref(name)}`)).json.accounts.some(({ last }: any) => last),
    );
  };
  await at.ask("pause paused --reason maintenance");
  await at.ask("release retired --yes");
  const ownerReferences = [{ apiVersion: "v1", kind: "ConfigMap", name: "gone", uid: crypto.randomUUID() }];
  const metadata = { name: "deleted", namespace: at.name, ownerReferences };
  await plane.apply({ apiVersion: "v1", kind: "ConfigMap", metadata, data: { recipe: "crème brûlée" } });
  await at.setChore("unsharded", { chore: "mark" }, { shard: "none" });
  await settle("due", { chore: "mark-later", minutes: "5" });
  await settle("not-due", { chore: "mark-later", minutes: "600" });
  await settle("holder", { chore: "hold-slot" });
  await settle("paused", { chore: "mark" }, { handler: "paused" });
  await settle("retired", { chore: "mark" }, { handler: "retired" });
  await settle("deleter", { chore: "delete", target: "deleted" });
  await settle("kept", { chore: "keep" }, { shard: "one" });
  await settle("broken", { chore: "fail" });
  await until("resync has run", async () => (await at.ask("status")).json.resyncedAt);
  await settle("waiter", { chore: "mark-in-turn" });
}

/** With the engine stopped, queues a request and saves what the cluster holds. */
async function finish(at: Installation, access: object[]): Promise<void> {
  await at.setChore("queued", { chore: "mark" });
  await at.ask(`reconcile ${at.ref("queued")}`);
  const configMaps = (await at.configMaps()).map(({ metadata: { name, uid, labels }, data }) => ({
    name,
    uid,
    labels,
    data,
  }));
  save(`${at.runtime}-cluster.json`, { at: Date.now(), uid: await at.clusterUid(), configMaps, access });
}

async function recordLocal(): Promise<void> {
  const at = new Installation(plane, version, "local");
  const access = await grant(at);
  const engine = await at.startEngine();
  try {
    await fill(at);
    // Leaves a claim, and a request that was being worked on.
    await at.setChore("interrupted", { chore: "hang" });
    await until("it hangs", () => engine.printed.stderr.includes("hanging"));
  } finally {
    engine.child.kill("SIGKILL");
    await engine.exited;
  }
  await at.setChore("interrupted", { chore: "mark" });
  await finish(at, access);
  writeFileSync(
    dataFile(version, "store.mdb.gz"),
    gzipSync(readFileSync(join(at.cwd, ".shardloop/store.mdb"))),
  );
}

async function recordAws(): Promise<void> {
  const at = new Installation(plane, version, "aws", moto.env);
  const access = await grant(at);
  const stack = await deployLocally({ moto, templatePath: await packageIn(at.cwd) });
  try {
    eks.serve(plane, stack);
    stack.startPolling();
    void functionOf(stack, "Forward").invoke({});
    await functionOf(stack, "Resync").invoke({});
    await fill(at);
  } finally {
    await stack.stop();
  }
  await finish(at, access);

  const TableName = stack.template.all<any>("AWS::DynamoDB::Table")[0]!.TableName;
  const { Items = [] } = await moto.dynamo.send(new ScanCommand({ TableName }));
  const items = Items.map(({ gzip, ...item }) => ({
    ...item,
    gzip: gzip && { B: Buffer.from(gzip.B!).toString("base64") },
  }));
  // A delayed message cannot be received yet, so the timers are taken from the calls that sent them.
  const messages = moto.proxy.calls
    .filter(({ operation }) => operation.startsWith("SendMessage"))
    .flatMap(({ input }: any) => (input.Entries ?? [input]).map((entry: any) => ({ ...input, ...entry })))
    .filter(({ DelaySeconds }) => DelaySeconds >= 20)
    .map(({ QueueUrl, MessageBody, DelaySeconds }) => ({
      queue: QueueUrl.split("/").at(-1),
      delaySeconds: DelaySeconds,
      body: MessageBody,
    }));
  for (const QueueUrl of (await moto.sqs.send(new ListQueuesCommand({}))).QueueUrls ?? []) {
    const { Messages = [] } = await moto.sqs.send(
      new ReceiveMessageCommand({ QueueUrl, MaxNumberOfMessages: 10 }),
    );
    messages.push(
      ...Messages.map(({ Body }) => ({ queue: QueueUrl.split("/").at(-1), delaySeconds: 0, body: Body })),
    );
  }
  save("aws-store.json", { table: TableName, items, messages });
}

try {
  await Promise.all([recordLocal(), recordAws()]);
} finally {
  await Promise.all([plane.stop(), eks.close(), moto.stop()]);
}
