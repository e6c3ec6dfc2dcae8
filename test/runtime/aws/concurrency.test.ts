import { afterAll, describe, expect, it, onTestFinished, vi } from "vitest";
import { functionDefinition, stackFunctions } from "../../../infra/template/functions.ts";
import * as engine from "../../../src/engine/index.ts";
import hpaCleanup from "../../../src/handlers/hpa-cleanup/index.ts";
import { checkConcurrency } from "../../../src/runtime/aws/doctor/concurrency.ts";
import { createShardHost } from "../../../src/runtime/aws/host/reconcile.ts";
import { ENV, stackNames } from "../../../src/runtime/aws/names.ts";
import { install, removeDirectories } from "../../infra/support.ts";

afterAll(removeDirectories);

it.each([
  { limits: {}, shard: {}, instances: 10, each: 50 },
  { limits: { requestsPerSecond: 100 }, shard: { concurrency: 1 }, instances: 2, each: 50 },
  { limits: { requestsPerSecond: 4 }, shard: { concurrency: 50 }, instances: 4, each: 1 },
])("shares requestsPerSecond among $instances instances", async ({ limits, shard, instances, each }) => {
  const installation = await install({ limits, shards: [{ name: "a", ...shard }] });
  const { events } = functionDefinition(installation, stackFunctions(installation)[0]!) as any;
  for (const name of Object.values(ENV)) vi.stubEnv(name, "a");
  const worker = vi.spyOn(engine, "Worker").mockImplementation(class {} as any);
  onTestFinished(() => void [vi.unstubAllEnvs(), worker.mockRestore()]);

  createShardHost({ config: installation.raw, handlers: { "hpa-cleanup": hpaCleanup }, connect: vi.fn() });

  expect(events[0].sqs.maximumConcurrency).toBe(instances);
  expect(worker.mock.calls[0]![0].settings.requestsPerSecond).toBe(each);
});

describe("doctor, with two shards of ten instances", () => {
  function check(settings: () => object) {
    const send = async ({ input: { FunctionName } }: any) =>
      FunctionName === undefined
        ? { AccountLimit: settings() }
        : {
            EventSourceMappings: /reconcile/.test(FunctionName)
              ? [{ ScalingConfig: { MaximumConcurrency: 10 } }]
              : [],
          };
    return checkConcurrency({
      names: stackNames("prod", "dev"),
      shards: ["a", "b"],
      lambda: { send },
    } as any);
  }

  it.each([
    { unreserved: 10, status: "failed" },
    { unreserved: 24, status: "warning" },
    { unreserved: 25, status: "ok" },
  ])("says $status of an unreserved concurrency of $unreserved", async ({ unreserved, status }) => {
    const found = await check(() => ({
      ConcurrentExecutions: 100,
      UnreservedConcurrentExecutions: unreserved,
    }));

    expect(found).toMatchObject({ status, detail: expect.stringContaining("can run 25 instances") });
    expect(found.remedy?.includes("L-B99A9384 --desired-value 1000") ?? false).toBe(status !== "ok");
  });

  it("only warns an operator who may not read the quota", async () => {
    const found = await check(() => {
      throw Object.assign(new Error("No"), { name: "AccessDeniedException" });
    });

    expect(found).toEqual({
      status: "warning",
      detail: expect.stringContaining("Allow lambda:GetAccountSettings"),
    });
  });
});
