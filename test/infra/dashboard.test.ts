import { readdirSync, readFileSync } from "node:fs";
import { afterAll, expect, it } from "vitest";
import { stackTemplate } from "../../infra/template/index.ts";
import { install, ofType, removeDirectories, shardsNamed } from "./support.ts";

afterAll(removeDirectories);

async function dashboardsWith(aws: object) {
  const template = stackTemplate(await install({ aws, shards: shardsNamed("one", "two") }));
  const dashboards = Object.values(ofType(template, "AWS::CloudWatch::Dashboard"));
  const lines = dashboards.flatMap(({ DashboardBody }) =>
    JSON.parse(DashboardBody).widgets.flatMap(({ properties }: any) => properties.metrics),
  );
  return { template, dashboards, lines };
}

it("has no dashboard unless asked", async () => {
  expect((await dashboardsWith({})).dashboards).toEqual([]);
});

it("draws only metrics that the functions name, and every queue of the stack", async () => {
  const { template, lines } = await dashboardsWith({ dashboard: true });
  const runtime = new URL("../../src/runtime/aws/", import.meta.url);
  const quoted = readdirSync(runtime, { recursive: true, encoding: "utf8" })
    .filter((file) => file.endsWith(".ts"))
    .flatMap((file) => readFileSync(new URL(file, runtime), "utf8").match(/(?<=")\w+(?=")/g) ?? []);
  const own = lines.filter(([namespace]) => namespace === "shardloop");
  expect(own.length).toBeGreaterThan(10);
  for (const [, metric, ...dimension] of own) {
    expect(quoted.includes(metric), metric).toBe(true);
    expect(dimension.slice(0, 2)).toEqual(["Stack", "shardloop-prod-dev"]);
  }
  const queues = Object.values(ofType(template, "AWS::SQS::Queue")).map(({ QueueName }) => QueueName);
  expect(new Set(lines.flatMap((line) => (line[2] === "QueueName" ? line[3] : [])))).toEqual(new Set(queues));
});

it("draws only AWS's metrics for a stack that publishes none", async () => {
  const { lines } = await dashboardsWith({ dashboard: true, metrics: false });
  expect(new Set(lines.map(([namespace]) => namespace))).toEqual(new Set(["AWS/SQS", "AWS/Lambda"]));
});
