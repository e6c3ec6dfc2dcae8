import { type ControlPlane, runScenario, type Scenario, startControlPlane } from "shardloop/testing";
import { afterAll, beforeAll, expect, it } from "vitest";
import handler, { HelmRelease } from "./handler.ts";

const KEY = "sharding.fluxcd.io/key";
const config = {
  shards: [
    { name: "shard1", selector: `${KEY}=shard1` },
    { name: "shard2", selector: `${KEY}=shard2` },
    { name: "default" },
  ],
};

const aRelease = (name: string, spec: object) => ({
  apiVersion: "helm.toolkit.fluxcd.io/v2",
  kind: "HelmRelease",
  metadata: { name, labels: { [KEY]: "shard1" } },
  spec,
});

async function shardsAfterSettling(t: Scenario) {
  await t.settle();
  const chart = (await t.get(HelmRelease, "web"))?.spec.chart?.metadata?.labels?.[KEY];
  return { chart, worker: t.reconciles.at(-1)?.shard };
}

let plane: ControlPlane;
beforeAll(async () => {
  plane = await startControlPlane();
  await plane.apply(new URL("crd.yaml", import.meta.url));
});
afterAll(() => plane?.stop());

it("follows a release from shard to shard", () =>
  runScenario(plane, { handler, config, faults: true }, async (t) => {
    await t.apply(aRelease("web", { chart: { spec: { chart: "podinfo" } } }));
    expect(await shardsAfterSettling(t)).toEqual({ chart: "shard1", worker: "shard1" });

    await t.patch(HelmRelease, "web", { metadata: { labels: { [KEY]: "shard2" } } });
    expect(await shardsAfterSettling(t)).toEqual({ chart: "shard2", worker: "shard2" });

    await t.patch(HelmRelease, "web", { metadata: { labels: { [KEY]: null } } });
    expect(await shardsAfterSettling(t)).toEqual({ chart: undefined, worker: "default" });
  }));

it("leaves alone a chart that someone placed, and a release that has none", () =>
  runScenario(plane, { handler, config }, async (t) => {
    await t.apply([
      aRelease("placed", { chart: { metadata: { labels: { [KEY]: "shard2" } } } }),
      aRelease("referring", { chartRef: { kind: "OCIRepository", name: "podinfo" } }),
    ]);
    await t.settle();

    expect(t.writes).toEqual([]);
    expect(await t.events()).toMatchObject([
      { reason: "ChartOnOtherShard", involvedObject: { name: "placed" } },
    ]);
  }));
