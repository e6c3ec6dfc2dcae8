// What a network does to the real SDK, and an emulator does not.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { DynamoDBClient, GetItemCommand } from "@aws-sdk/client-dynamodb";
import { expect, it, onTestFinished, vi } from "vitest";
import { awsCall, clientConfig } from "../../../src/runtime/aws/calls.ts";
import { aForgetfulServer, failureOf } from "../../kube/support.ts";

async function aService() {
  const server = await aForgetfulServer();
  const credentials = { accessKeyId: "testing", secretAccessKey: "testing" };
  const client = new DynamoDBClient(clientConfig({ endpoint: server.url, region: "us-east-1", credentials }));
  onTestFinished(() => client.destroy());
  const call = (requestTimeout?: number) =>
    awsCall(
      "dynamodb:GetItem",
      "t",
      client.send(new GetItemCommand({ TableName: "t", Key: {} }), { requestTimeout }),
    );
  return { server, call };
}

it("spends one attempt, not all four, on ten sockets that were purged", async () => {
  const { server, call } = await aService();
  await server.openSockets(10, call);

  server.forget();

  expect((await call()).$metadata.attempts).toBe(2);
});

it("spends none on them after a freeze, though no timer has run since", async () => {
  const { server, call } = await aService();
  await server.openSockets(10, call);
  server.forget();

  vi.setSystemTime(Date.now() + 60_000);
  onTestFinished(() => void vi.useRealTimers());

  expect((await call()).$metadata.attempts).toBe(1);
});

it("gives up on a reply whose body stalls, tries again, and does not blame NAT", async () => {
  const { server, call } = await aService();
  server.stalls = true;

  const { code, message, cause } = await failureOf(call(30));

  expect([code, cause.$metadata.attempts]).toEqual(["AWS_UNREACHABLE", 4]);
  // On a busy machine even the headers can miss so short a deadline.
  expect(message).toMatch(/did not end\. Each connection broke off|exceeded the configured 30 ms/);
});

it("holds for every client, since none is made without clientConfig", () => {
  const root = join(import.meta.dirname, "../../../src/runtime");
  const made = readdirSync(root, { recursive: true, encoding: "utf8" })
    .filter((path) => path.endsWith(".ts"))
    .map((path) => readFileSync(join(root, path), "utf8"))
    .filter((source) => source.includes("@aws-sdk/"))
    .flatMap((source) => source.match(/new \w+Client\(.*/g) ?? []);

  expect(made.length).toBeGreaterThan(7);
  expect(made.filter((call) => !call.includes("clientConfig("))).toEqual([]);
});
