import { setImmediate } from "node:timers/promises";
import { expect, it } from "vitest";
import { mergeKey, type ReconcileRequest } from "../../events/request.ts";
import { subqueueOf } from "../../src/runtime/postgres/bus/subqueue.ts";
import { STRANGER_WAIT_MS, Tickets } from "../../src/runtime/postgres/bus/tickets.ts";
import { Scheduler } from "../../src/runtime/scheduler/scheduler.ts";
import { aRequest } from "../runtime/postgres/support.ts";
import { numbered } from "../support/bulk.ts";

const requestIn = (cluster: string, name = "web") => aRequest(name, { cluster, fleet: "prod" });

/** Its reconciles never end. */
function aScheduler(concurrency: number, limit?: number) {
  const running: Record<string, number> = {};
  const scheduler = new Scheduler<{ request: ReconcileRequest }>({
    shards: [{ name: "a", concurrency }],
    handlers: [{ definition: { name: "test" }, concurrency: limit }],
    merge: (earlier) => earlier,
    work({ request: { cluster } }) {
      running[cluster] = (running[cluster] ?? 0) + 1;
      return new Promise(() => {});
    },
  });
  const flood = (cluster: string) => {
    for (const name of numbered("map", 40)) scheduler.add({ request: requestIn(cluster, name) });
  };
  return { running, flood };
}

it("leaves workers free however many clusters hang", () => {
  const { running, flood } = aScheduler(32);
  for (const cluster of ["a", "b", "c"]) flood(cluster);
  expect(running).toEqual({ a: 16, b: 8, c: 4 });
});

it("counts a handler's concurrency in each cluster", () => {
  const { running, flood } = aScheduler(32, 2);
  for (const cluster of ["a", "b"]) flood(cluster);
  expect(running).toEqual({ a: 2, b: 2 });
});

it("tells clusters apart in its keys, which stay as they were without a fleet", () => {
  for (const keyOf of [mergeKey, subqueueOf]) expect(keyOf(requestIn("eu"))).not.toBe(keyOf(requestIn("us")));
  expect([mergeKey(aRequest("web")), subqueueOf(aRequest("web"))]).toEqual([
    "test  /ConfigMap/shop/web",
    '["a","test","shop","changed"]',
  ]);
});

it("leaves a cluster that it lacks to other replicas for a while", async () => {
  const visited: string[] = [];
  const options = { shards: [{ name: "a", concurrency: 4 }], serves: (cluster: string) => cluster === "eu" };
  const tickets = new Tickets(options, (subqueue) => async () => void visited.push(subqueue));
  const [eu, us] = ["eu", "us"].map((cluster) => subqueueOf(requestIn(cluster))) as [string, string];
  for (const subqueue of [us, eu]) tickets.expect(subqueue, [0]);
  await setImmediate();
  expect(visited).toEqual([eu]);
  tickets.expect(us, [-STRANGER_WAIT_MS]);
  await tickets.drain();
  expect(visited).toEqual([eu, us]);
});
