// The functions' sizes, import times and AWS calls. Run: npm run build && npx tsx bench/aws/bundles.ts
import { execFileSync } from "node:child_process";
import { stat, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { build, type Plugin } from "esbuild";
import { envelopeOf } from "../../events/envelope.ts";
import { bundleFunction } from "../../infra/bundle.ts";
import { trims } from "../../infra/bundle-trims.ts";
import { loadInstallation } from "../../infra/installation.ts";
import { rbacManifests } from "../../infra/manifests/rbac.ts";
import { packageStack } from "../../infra/package.ts";
import { FUNCTIONS, stackNames } from "../../src/backends/aws/names.ts";
import { systemClock } from "../../src/engine/clock.ts";
import { newRequest } from "../../src/engine/engine.ts";
import { Canary } from "../../src/handlers/hpa-cleanup/kinds.ts";
import { startEksStandIn } from "../../src/testing/aws/eks.ts";
import type { FunctionSpec } from "../../src/testing/aws/lambda.ts";
import { startMoto } from "../../src/testing/aws/moto.ts";
import { queueEvent } from "../../src/testing/aws/poller.ts";
import { deployLocally } from "../../src/testing/aws/stack.ts";
import { startControlPlane } from "../../src/testing/control-plane.ts";

const RUNS = 15;
const rule = { name: "all", selector: "pool=a", tolerations: [{ key: "pool", operator: "Exists" }] };
const one = { "hpa-cleanup": { gracePeriod: "0s" } };
const five = {
  ...one,
  "resource-quota": {},
  "cluster-quota": {},
  "flink-status": {},
  placement: { rules: [rule] },
};
const CONFIGS = {
  "hpa-cleanup": { handlers: one },
  "five handlers": { handlers: five },
  "five handlers, kubeconfig": { handlers: five, aws: { kubeconfigSecret: "kubeconfig" } },
};
const CLIENTS = `
export { DynamoDBClient, DeleteItemCommand, GetItemCommand, PutItemCommand, QueryCommand } from "@aws-sdk/client-dynamodb";
export { EventBridgeClient, DescribeEventBusCommand, PutEventsCommand } from "@aws-sdk/client-eventbridge";
export { SQSClient, ChangeMessageVisibilityBatchCommand, SendMessageBatchCommand, SendMessageCommand } from "@aws-sdk/client-sqs";
export { EKSClient, DescribeClusterCommand } from "@aws-sdk/client-eks";`;

const moto = await startMoto();
let files = 0;

async function save(content: string | Uint8Array, ending: string): Promise<string> {
  const path = join(moto.directory, `${++files}.${ending}`);
  await writeFile(path, content);
  return path;
}

async function clientsOnly(plugins: readonly Plugin[]): Promise<string> {
  const outfile = await save("", "mjs");
  await build({
    stdin: { contents: CLIENTS, resolveDir: import.meta.dirname },
    outfile,
    bundle: true,
    minify: true,
    keepNames: true,
    format: "esm",
    platform: "node",
    target: "node24",
    mainFields: ["module", "main"],
    banner: { js: 'import{createRequire as __cr}from"node:module";const require=__cr(import.meta.url);' },
    plugins: [...plugins],
  });
  return outfile;
}

async function measureBundles({ node, env }: FunctionSpec): Promise<void> {
  const bundles = new Map([
    ["AWS clients only", await clientsOnly([])],
    ["AWS clients only, trimmed alike", await clientsOnly(trims)],
  ]);
  for (const [name, config] of Object.entries(CONFIGS)) {
    const installation = await loadInstallation(await save(JSON.stringify(config), "yaml"));
    for (const kind of name === "five handlers" ? FUNCTIONS : (["reconcile"] as const)) {
      bundles.set(
        `${kind}, ${name}`,
        await save((await bundleFunction(installation, kind))["index.mjs"]!, "mjs"),
      );
    }
  }
  const rows = [...bundles].map(([bundle, path]) => ({ bundle, path, times: [] as number[] }));
  const script =
    "const t = performance.now(); await import(process.argv[1]); console.log(performance.now() - t)";
  // In turns, so that a change in the machine's load falls on all alike.
  for (let run = 0; run < RUNS; run++) {
    for (const { path, times } of rows) {
      times.push(Number(execFileSync(node, ["--input-type=module", "--eval", script, path], { env })));
    }
  }
  const table = rows.map(async ({ bundle, path, times }) => ({
    bundle,
    KiB: Math.round((await stat(path)).size / 1024),
    "median ms": Math.round(times.sort((a, b) => a - b)[RUNS >> 1]!),
    "least ms": Math.round(times[0]!),
  }));
  console.table(await Promise.all(table));
}

const eks = await startEksStandIn(moto);
const config = await save(JSON.stringify(CONFIGS["hpa-cleanup"]), "yaml");
const installation = await loadInstallation(config);
const { templatePath } = await packageStack({ config, outDir: join(moto.directory, "package") });
const stack = await deployLocally({ moto, templatePath });
const plane = await startControlPlane({ apiServerFlags: eks.apiServerFlags });
eks.serve(plane, stack);
const worker = stack.function(stackNames("default", "dev").shard("default").function);

/** Hands the worker one request for each Canary, and counts the calls that it makes. */
async function countCalls(what: string, canaries: readonly string[]): Promise<object> {
  const messages = canaries.map((name) => {
    const address = {
      handler: "hpa-cleanup",
      shard: "default",
      object: { group: Canary.group, kind: Canary.kind, namespace: "default", name },
    };
    const Body = JSON.stringify(
      envelopeOf(newRequest({ ...installation, clock: systemClock }, address, "changed")),
    );
    return { Body, MessageId: name, ReceiptHandle: name, Attributes: { ApproximateReceiveCount: "1" } };
  });
  const first = moto.proxy.calls.length;
  const { error, maxMemoryMb = 0 } = await worker.invoke(queueEvent(messages));
  if (error) throw new Error(error);
  const counts: Record<string, number> = {};
  for (const { operation } of moto.proxy.calls.slice(first)) counts[operation] = (counts[operation] ?? 0) + 1;
  return { what, calls: JSON.stringify(counts), MiB: Math.round(maxMemoryMb) };
}

await plane.apply(new URL("../../examples/crds/canaries.yaml", import.meta.url));
await plane.apply(rbacManifests(installation));
const canaries = Array.from({ length: 10 }, (_, index) => `app${index}`);
const type = { apiVersion: "flagger.app/v1beta1", kind: "Canary" };
const target = (name: string) => ({ apiVersion: "apps/v1", kind: "Deployment", name });
const [owner] = await plane.apply(
  canaries.map((name) => ({
    ...type,
    metadata: { name },
    spec: { targetRef: target(name), service: { port: 80 }, analysis: {} },
  })),
  { namespace: "default" },
);
const rows = [
  await countCalls("cold start, first look at an object", ["app0"]),
  await countCalls("first look at an object", ["app1"]),
  await countCalls("nothing to do", ["app1"]),
];
await countCalls("", canaries);
rows.push(await countCalls("nothing to do, ten objects", canaries));
rows.push(await countCalls("nothing to do, ten requests for one object", Array(10).fill("app1")));
const ownerReferences = [{ ...type, name: "app0", uid: owner!.metadata.uid, controller: true }];
const orphan = {
  apiVersion: "autoscaling/v2",
  kind: "HorizontalPodAutoscaler",
  metadata: { name: "app0-primary", ownerReferences },
  spec: { scaleTargetRef: target("app0-primary"), maxReplicas: 2 },
};
await plane.request(
  "POST",
  "/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers?fieldManager=flagger",
  orphan,
);
rows.push(await countCalls("a deletion", ["app0"]));
console.table(rows);

await Promise.all([stack.stop(), plane.stop(), eks.close()]);
await measureBundles(worker.spec);
await moto.stop();
