// The forward function's own code, on a virtual clock, invoked as the template says.
import { afterAll, describe, expect, it } from "vitest";
import { functionDefinition, stackFunctions } from "../../../infra/template/functions.ts";
import { sleep } from "../../../src/base/clock.ts";
import { configSchema } from "../../../src/config/schema.ts";
import { toSettings } from "../../../src/config/settings.ts";
import { silentLogger } from "../../../src/engine/logger.ts";
import { reportCapacity } from "../../../src/runtime/aws/host/capacity.ts";
import { forwardOnSchedule } from "../../../src/runtime/aws/host/forward.ts";
import { Telemetry } from "../../../src/runtime/aws/telemetry.ts";
import { MemoryStore } from "../../../src/testing/memory-store.ts";
import { install, removeDirectories } from "../../infra/support.ts";
import { ApiServer } from "../../simulation/api-server.ts";
import { App, manifestOf } from "../../simulation/kinds.ts";
import { Process } from "../../simulation/process.ts";
import { World } from "../../simulation/world.ts";

afterAll(removeDirectories);

const MINUTE = 60_000;

function aTelemetry() {
  const records: any[] = [];
  return {
    records,
    telemetry: new Telemetry({ stack: "s", write: (line) => records.push(JSON.parse(line)) }),
  };
}

async function aScheduledForwarder(listMs = 0) {
  const installation = await install();
  const forward = stackFunctions(installation).find(({ kind }) => kind === "forward")!;
  const { timeout, events } = functionDefinition(installation, forward) as any;
  const everyMs = Number(/^rate\((\d+) minutes?\)$/.exec(events[0].schedule.rate[0])![1]) * MINUTE;
  const world = new World(1);
  const server = new ApiServer(world);
  const store = new MemoryStore({ now: () => world.now });
  const settings = toSettings(configSchema.parse({ handlers: { "./apps.ts": {} } }), {
    "./apps.ts": { name: "apps", for: App, reconcile: () => ({}) },
  });
  const { telemetry, records } = aTelemetry();
  const running = new Set<Process>();
  const outcomes: string[] = [];
  const unpublished = new Map<string, number>();
  const waits: number[] = [];
  const counts = { busChecks: 0, requests: 0 };

  function publish(requests: readonly any[]) {
    counts.requests += requests.length;
    for (const { object } of requests) {
      const madeAt = unpublished.get(object.name);
      if (unpublished.delete(object.name)) waits.push(world.now - madeAt!);
    }
  }
  function invoke() {
    world.after(everyMs, invoke);
    const process = new Process(world, `invocation-${world.now}`);
    running.add(process);
    world.after(timeout * 1000, () => process.kill());
    const client = server.clientFor(process);
    // Only the first page of the handler's list is slow.
    const list: typeof client.list = async (type, options) => {
      const page = await client.list(type, options);
      if (listMs > 0 && options?.limit !== 1 && !options?.continue) await sleep(process.clock, listMs);
      return page;
    };
    const engine = {
      settings,
      store,
      cluster: { ...client, list },
      bus: { publish: (requests: any) => process.call(() => publish(requests)), async schedule() {} },
      clock: process.clock,
      log: silentLogger,
      observer: {},
    };
    const host = { engine, telemetry, events: { assertExists: async () => counts.busChecks++ } as any };
    void forwardOnSchedule(host, world.now + timeout * 1000).then(({ outcome }) => outcomes.push(outcome));
  }
  function change() {
    world.after(10_000, change);
    const name = `app-${world.now}`;
    unpublished.set(name, world.now);
    server.put(manifestOf(App, { name }, {}));
  }
  invoke();
  await world.runFor(listMs + 1000);
  change();
  return {
    world,
    outcomes,
    records,
    counts,
    crash() {
      for (const process of running) process.kill();
      change();
    },
    /** Counting what is still waiting. */
    longestWaitMs: () => Math.max(...waits, ...[...unpublished.values()].map((at) => world.now - at)),
  };
}

describe("the forward function on its schedule", () => {
  it("hands over every 13 minutes, and no change waits a second", async () => {
    const { world, outcomes, records, longestWaitMs } = await aScheduledForwarder();

    await world.runFor(27 * MINUTE + 500);

    expect(outcomes.filter((outcome) => outcome !== "not-needed")).toEqual(["replaced", "replaced"]);
    expect(longestWaitMs()).toBeLessThan(1000);
    expect(records.filter((record) => record.ForwarderCapacityUsed > 0)).toHaveLength(3);
  });

  it("checks the bus under twice a minute, and still repeats next to nothing at a hand-over", async () => {
    const { world, counts } = await aScheduledForwarder();

    await world.runFor(14 * MINUTE);

    const changes = 14 * 6 + 1;
    expect(counts.busChecks).toBeLessThan(14 * 2);
    expect(counts.requests).toBeLessThanOrEqual(changes + 2);
  });

  it("keeps no change waiting at a hand-over, though each list takes 75 s", async () => {
    const { world, outcomes, longestWaitMs } = await aScheduledForwarder(75_000);

    await world.runFor(30 * MINUTE + 500);

    expect(outcomes).toContain("replaced");
    expect(longestWaitMs()).toBeLessThan(1000);
  });

  it("is replaced within 81 s, at whatever point of a minute it crashes", async () => {
    const waits = [];
    for (let second = 0; second < 60; second += 5) {
      const { world, crash, longestWaitMs } = await aScheduledForwarder();
      await world.runFor(second * 1000);
      crash();
      await world.runFor(2 * MINUTE);
      waits.push(longestWaitMs());
    }

    expect(Math.max(...waits)).toBeLessThan(81_000);
    expect(Math.max(...waits)).toBeGreaterThan(70_000);
  });
});

describe("the capacity that it reports", () => {
  it("is the larger share of memory and of time to list, each time that it rises", async () => {
    const world = new World(1);
    const { telemetry, records } = aTelemetry();
    const now = { memoryMb: 20, state: "starting" as "starting" | "watching" };
    const stop = reportCapacity(
      new Process(world, "forward").clock,
      telemetry,
      { listMs: 10_000, memoryMb: 200, peakMemoryMb: () => now.memoryMb },
      () => ({ watches: [{ handler: "h", resource: "pods", state: now.state }] }),
    );

    // A watch that starts later, for a new quota, is not part of the first list.
    for (const next of [{}, { state: "watching" }, { state: "starting" }, { memoryMb: 180 }, {}]) {
      Object.assign(now, next);
      await world.runFor(2000);
    }
    stop();
    now.memoryMb = 200;
    await world.runFor(MINUTE);

    expect(records).toMatchObject([
      { ForwarderCapacityUsed: 20, listMs: 2000, peakMemoryMb: 20 },
      { ForwarderCapacityUsed: 40, listMs: 4000, peakMemoryMb: 20 },
      { ForwarderCapacityUsed: 90, listMs: 4000, peakMemoryMb: 180 },
    ]);
    expect(records[0]._aws.CloudWatchMetrics[0].Metrics).toEqual([
      { Name: "ForwarderCapacityUsed", Unit: "Percent" },
    ]);
  });
});
