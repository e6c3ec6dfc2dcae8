import { execFile } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, expect, it, onTestFinished } from "vitest";
import { envelopeOf } from "../../events/envelope.ts";
import { bundleFunction } from "../../infra/bundle.ts";
import { ENV } from "../../src/runtime/aws/names.ts";
import { queueEvent } from "../../src/sandbox/aws/poller.ts";
import { install, newDirectory, removeDirectories } from "../infra/support.ts";
import { aRequest, aStack, useMoto } from "../runtime/aws/support.ts";
import { startCollector } from "./collector.ts";

const moto = useMoto();
afterAll(removeDirectories);

/** Nothing runs after the answer, as in a function that is frozen. */
const INVOKE = `
const { handler } = await import("./index.mjs");
await handler(JSON.parse(process.argv[2]), { awsRequestId: "r", getRemainingTimeInMillis: () => 60_000 });
process.kill(process.pid, "SIGKILL");`;

it("sends a function's spans before it answers, and bundles the SDK only with aws.tracing", async () => {
  const [collector, { names, own }, plain, traced] = await Promise.all([
    startCollector(),
    aStack(moto()),
    install().then((installation) => bundleFunction(installation, "reconcile")),
    install({ aws: { tracing: true } }).then((installation) => bundleFunction(installation, "reconcile")),
  ]);
  onTestFinished(collector.close);
  const cwd = newDirectory();
  for (const [name, code] of Object.entries({ ...traced, "invoke.mjs": INVOKE }))
    writeFileSync(join(cwd, name), code);
  const object = { group: "flagger.app", kind: "Canary", namespace: "shop", name: "web" };
  const Body = JSON.stringify(envelopeOf(aRequest("web", { handler: "hpa-cleanup", object })));
  const event = queueEvent([
    { Body, MessageId: "m", ReceiptHandle: "r", Attributes: { ApproximateReceiveCount: "1" } },
  ]);
  const env = {
    ...moto().env,
    [ENV.stack]: names.stack,
    [ENV.bus]: names.bus,
    [ENV.table]: names.table,
    // There is none, so the reconcile fails.
    [ENV.eksCluster]: "prod",
    [ENV.shard]: "a",
    [ENV.queueUrl]: moto().queueUrl(own.queue),
    [ENV.deadLettersUrl]: moto().queueUrl(own.deadLetters),
    OTEL_EXPORTER_OTLP_ENDPOINT: collector.url,
  };

  const ended = await promisify(execFile)(process.execPath, ["invoke.mjs", JSON.stringify(event)], {
    cwd,
    env,
  }).catch((error) => error);

  expect(ended).toMatchObject({ signal: "SIGKILL", stderr: "" });
  expect(collector.requests).toMatchObject([
    {
      headers: { "content-type": "application/x-protobuf" },
      body: expect.stringContaining("reconcile hpa-cleanup"),
    },
  ]);
  const hasSdk = (bundle: object) =>
    /opentelemetry|OTEL_EXPORTER/.test(Buffer.concat(Object.values(bundle)).toString());
  expect([plain, traced].map(hasSdk)).toEqual([false, true]);
});
