import { setImmediate } from "node:timers/promises";
import { expect, it } from "vitest";
import type { Discover } from "../../src/engine/index.ts";
import { forEachCluster } from "../../src/ops/fleet/each.ts";
import { discoverIfUnknown, readShared } from "../../src/ops/fleet/shared.ts";
import { standingOf } from "../../src/ops/fleet/status.ts";
import { numbered } from "../support/bulk.ts";

it("works on a bounded number of clusters, and gives up on one that ignores its signal", async () => {
  const members = numbered("c", 40).map((name) => ({ name }));
  const progress: [finished: number, underWay: number][] = [];
  const outcomes = await forEachCluster(
    members,
    { timeoutMs: 300, onProgress: (finished, _, underWay) => progress.push([finished, underWay.length]) },
    async (member) => {
      await (member === members[0] ? new Promise(() => {}) : setImmediate());
      if (member === members[1]) throw new Error("refused");
      return "done";
    },
  );
  expect(outcomes.map(({ value, code, error }) => value ?? code ?? error)).toEqual([
    "CLUSTER_TIMEOUT",
    "refused",
    ...Array(38).fill("done"),
  ]);
  expect([Math.max(...progress.map(([, underWay]) => underWay)), progress.at(-1)]).toEqual([16, [40, 0]]);
});

it.each([
  { health: { state: "up" }, forwarder: "running", is: "up" },
  { health: { state: "catching-up" }, forwarder: "stopped", is: "stopped" },
  { health: { state: "down" }, forwarder: "never-run", is: "never-reached" },
  { health: { state: "down", code: "WRONG_CLUSTER" }, forwarder: "stopped", is: "refused" },
  { health: { state: "down", code: "CLUSTER_LISTED_TWICE" }, forwarder: "never-run", is: "refused" },
  { health: { state: "draining" }, forwarder: "running", is: "unknown" },
  { health: undefined, forwarder: "running", is: "never-reached" },
])(
  "calls a cluster $is whose health is $health and whose forwarder is $forwarder",
  ({ health, forwarder, is }: any) => {
    expect(standingOf({ removed: false }, health, { state: forwarder }).state).toBe(is);
  },
);

it("discovers from this machine before there is a store, and reports a failure", async () => {
  const clusters = [{ name: "eu", eks: { name: "eu", region: "eu-west-1" } }];
  const settings: any = { clusterName: "prod", fleet: { discovers: true, deletesPerHour: 5 } };
  const seen = async (discover: Discover) =>
    (await readShared(settings, undefined, 0, await discoverIfUnknown(undefined, discover))).discovery;
  expect(await seen(async () => ({ clusters }))).toEqual({ state: "ok", found: 1 });
  expect(await seen(() => Promise.reject(new Error("denied")))).toMatchObject({
    state: "failing",
    error: "denied",
  });
});
