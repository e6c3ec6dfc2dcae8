// That the conditions of test/support/lambda are as hard as it says.
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, it, onTestFinished } from "vitest";
import { stackTemplate } from "../../infra/template/index.ts";
import { LocalFunction } from "../../src/sandbox/aws/lambda.ts";
import { node24 } from "../../src/sandbox/aws/programs.ts";
import { EmulatedTemplate } from "../../src/sandbox/aws/template.ts";
import { findProgram } from "../../src/testing/programs/find.ts";
import { install, newDirectory, removeDirectories } from "../infra/support.ts";
import { refusalsOf } from "../support/lambda/iam.ts";
import { harshRuntime } from "../support/lambda/index.ts";
import { sharedMoto, sharedPlane } from "../support/servers.ts";

afterAll(removeDirectories);

const HANDLER = `
import { openSync, closeSync } from "node:fs";
import http from "node:http";
import https from "node:https";
const get = (url) => new Promise((resolve) => {
  (url.startsWith("https") ? https : http)
    .get(url, { ca: process.env.CA }, (reply) => reply.resume().on("end", () => resolve("answered")))
    .on("error", ({ code }) => resolve(code));
});
export async function handler(urls) {
  const open = [];
  try { for (;;) open.push(openSync("/dev/null")); } catch {}
  for (const descriptor of open) closeSync(descriptor);
  const replies = await Promise.all(urls.map(get));
  return { replies, lastDescriptor: open.at(-1), isAwsClient: typeof awslambda.streamifyResponse === "function" };
}`;

it("runs a function under AWS's client and limit, freezes it, and kills its sockets", async () => {
  const [moto, plane, node, runtime] = await Promise.all([
    sharedMoto(),
    sharedPlane(),
    findProgram(node24),
    harshRuntime(),
  ]);
  const directory = newDirectory();
  writeFileSync(join(directory, "index.mjs"), HANDLER);
  const spec = { name: "f", node, directory, handler: "index.handler", timeoutMs: 60_000, memoryMb: 256 };
  const local = new LocalFunction({ ...spec, env: { CA: plane.ca }, runtime });
  onTestFinished(() => local.kill());
  const urls = [`${moto.options.endpoint}/moto-api/data.json`, `${plane.server}/healthz`];

  expect((await local.invoke(urls)).result, local.lines.join("\n")).toEqual({
    replies: ["answered", "answered"],
    lastDescriptor: 1023,
    isAwsClient: true,
  });

  const [instance] = local.instances;
  await expect
    .poll(() => execFileSync("ps", ["-o", "state=", "-p", `${instance!.pid}`]).toString())
    .toMatch(/^T/);
  expect((await local.invoke(urls)).result).toMatchObject({ replies: ["ECONNRESET", "ECONNRESET"] });

  // As when the tests' own process dies.
  instance!.stdin!.destroy();
  await expect.poll(() => local.instances.size).toBe(0);
});

it("finds what IAM would refuse of a role, a key, a foreign role and a queue's policy", async () => {
  const moto = await sharedMoto();
  const kmsKeyArn = "arn:aws:kms:us-east-1:123456789012:key/1234";
  const { Resources }: any = stackTemplate(await install({ aws: { kmsKeyArn } }, { region: "us-east-1" }));
  const RoleArn = "arn:aws:iam::111122223333:role/other";
  const first = moto.proxy.calls.length;
  const authorization = "AWS4-HMAC-SHA256 Credential=ResyncRole/20260101/us-east-1/sts/aws4_request";
  const body = new URLSearchParams({
    Action: "AssumeRole",
    Version: "2011-06-15",
    RoleArn,
    RoleSessionName: "s",
  });
  const assumed = await fetch(moto.options.endpoint, { method: "POST", headers: { authorization }, body });
  expect(await assumed.text()).toContain("<AccessKeyId>");
  const send = { service: "sqs", region: "us-east-1", operation: "SendMessageBatch" };
  const input = { QueueUrl: moto.queueUrl("shardloop-prod-dev_shard_default") };
  const calls = [
    ...moto.proxy.calls.slice(first),
    ...["ResyncRole", "ForwardRole"].map((caller) => ({ ...send, input, caller })),
  ];
  const refused = async () =>
    (await refusalsOf(new EmulatedTemplate(JSON.stringify({ Resources }), moto), calls)).map(
      (line) => line.split(" on ")[0],
    );
  const ofForward = ["sqs:SendMessage", "kms:GenerateDataKey", "kms:Decrypt"].map(
    (action) => `ForwardRole: ${action}`,
  );
  expect(await refused()).toEqual(["ResyncRole: sts:AssumeRole", ...ofForward]);

  const { Statement } = Resources.ResyncRole.Properties.Policies[0].PolicyDocument;
  Statement.push({ Effect: "Allow", Action: "sts:AssumeRole", Resource: RoleArn });
  Resources.ShardDefaultRule.Properties.Name = "renamed";

  expect(await refused()).toEqual([...ofForward, ...Array(2).fill("events.amazonaws.com: sqs:SendMessage")]);
});
