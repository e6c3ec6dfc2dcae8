// A fleet's forward function on a virtual clock, invoked every minute.
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { sleep } from "../../../../src/base/clock.ts";
import { ShardloopError } from "../../../../src/base/errors.ts";
import { configSchema } from "../../../../src/config/schema.ts";
import { toSettings } from "../../../../src/config/settings.ts";
import { homeNamed, viewOf } from "../../../../src/engine/fleet/store-view.ts";
import { readLease } from "../../../../src/engine/index.ts";
import { sharedBusChecks } from "../../../../src/runtime/aws/fleet/bus-checks.ts";
import { forwardFleetOnSchedule } from "../../../../src/runtime/aws/fleet/forward.ts";
import { PATIENCE_MS, withoutStragglers } from "../../../../src/runtime/aws/fleet/reconcile.ts";
import { Telemetry } from "../../../../src/runtime/aws/telemetry.ts";
import { MemoryStore } from "../../../../src/testing/memory-store.ts";
import { recordingLog } from "../../../fleet/support.ts";
import { ApiServer } from "../../../simulation/api-server.ts";
import { App, manifestOf } from "../../../simulation/kinds.ts";
import { Process } from "../../../simulation/process.ts";
import { World } from "../../../simulation/world.ts";

const MINUTE = 60_000;

/** `dark` never answers. Each of the others gets a new object every 20 s. */
async function aForwardedFleet(prepare?: (servers: Record<string, ApiServer>) => void) {
  const world = new World(1);
  const servers = { eu: new ApiServer(world), us: new ApiServer(world) } as Record<string, ApiServer>;
  // Created again, so that it has another uid.
  const system = { apiVersion: "v1", kind: "Namespace", metadata: { name: "kube-system" } };
  servers.us!.remove(servers.us!.all("Namespace")[0]);
  servers.us!.put(system);
  const store = new MemoryStore({ now: () => world.now });
  const clusters = ["dark", "eu", "us"].map((name) => ({ name, context: name }));
  const settings = toSettings(configSchema.parse({ clusters, handlers: { "./apps.ts": {} } }), {
    "./apps.ts": { name: "apps", for: App, reconcile: () => ({}) },
  });
  const telemetry = new Telemetry({ stack: "s", write() {} });
  const { log, lines } = recordingLog();
  const state = { busChecks: 0, hasBus: true, refusals: 0, outcomes: [] as string[] };
  const running = new Set<Process>();
  const changes = new Map<string, { madeAt: number; sentAt?: number }>();

  function publish(requests: readonly any[]) {
    if (state.refusals-- > 0) throw new ShardloopError("AWS_THROTTLED", "Slow down.");
    for (const { cluster, object } of state.hasBus ? requests : []) {
      const change = changes.get(`${cluster}/${object.name}`);
      if (change) change.sentAt ??= world.now;
    }
  }
  async function assertExists() {
    state.busChecks++;
    if (!state.hasBus) throw new ShardloopError("AWS_NOT_FOUND", "There is no bus.");
  }
  function invoke() {
    world.after(MINUTE, invoke);
    const process = new Process(world, `invocation-${world.now}`);
    running.add(process);
    world.after(15 * MINUTE, () => process.kill());
    const bus = { publish: (requests: any) => process.call(() => publish(requests)), async schedule() {} };
    const engine = { settings, store, bus, clock: process.clock, log, observer: {} };
    const connect = async ({ name }: any) =>
      (servers[name] && { ...servers[name].clientFor(process), async close() {} }) ??
      new Promise<never>(() => {});
    void forwardFleetOnSchedule(
      { engine, telemetry, events: { assertExists } } as any,
      { connect },
      world.now + 15 * MINUTE,
    ).then(
      ({ outcome }) => outcome === "not-needed" || state.outcomes.push(outcome),
      ({ code }) => state.outcomes.push(code),
    );
  }
  function change() {
    world.after(20_000, change);
    for (const [cluster, server] of Object.entries(servers)) {
      changes.set(`${cluster}/app-${world.now}`, { madeAt: world.now });
      server.put(manifestOf(App, { name: `app-${world.now}` }, {}));
    }
  }
  prepare?.(servers);
  invoke();
  await world.runFor(1000);
  change();
  const longestWaitMs = (cluster = "") =>
    Math.max(
      ...[...changes]
        .filter(([key]) => key.startsWith(cluster))
        .map(([, { madeAt, sentAt = world.now }]) => sentAt - madeAt),
    );
  return { world, store, state, lines, running, longestWaitMs };
}

describe("a fleet's forward function", () => {
  it("hands each cluster over once, and keeps no change waiting, while one cluster hangs", async () => {
    const { world, state, lines, longestWaitMs } = await aForwardedFleet();

    await world.runFor(14 * MINUTE + 500);

    expect(state.outcomes).toEqual(["replaced"]);
    expect(lines.filter(({ message }) => message.includes("taken over"))).toHaveLength(2);
    expect(longestWaitMs()).toBeLessThan(1000);
    expect(state.busChecks).toBeLessThan(14 * 2);
  });

  it("is replaced within two minutes of a crash", async () => {
    const { world, running, longestWaitMs } = await aForwardedFleet();
    await world.runFor(20_000);

    for (const process of running) process.kill();
    await world.runFor(2 * MINUTE + 500);

    expect(longestWaitMs()).toBeLessThan(2 * MINUTE - 15_000);
  });

  it("fails when the bus goes missing, and sends again what that dropped", async () => {
    const { world, state, longestWaitMs } = await aForwardedFleet();
    await world.runFor(30_000);

    state.hasBus = false;
    await world.runFor(3 * MINUTE);
    state.hasBus = true;
    await world.runFor(MINUTE + 500);

    expect(state.outcomes[0]).toBe("AWS_NOT_FOUND");
    expect(longestWaitMs()).toBeLessThan(3.5 * MINUTE);
  });

  it("keeps a cluster's lease when the bus refuses one call", async () => {
    const { world, store, state } = await aForwardedFleet();
    await world.runFor(18_000);

    state.refusals = 2;
    await world.runFor(44_000);

    const lease = await readLease(viewOf(store, () => homeNamed("eu")));
    expect(lease!.expiresAt).toBeGreaterThan(world.now);
  });

  it("stops watching a cluster that is too large for its memory, and no other", async () => {
    vi.stubEnv("AWS_LAMBDA_FUNCTION_MEMORY_SIZE", "1");
    onTestFinished(() => void vi.unstubAllEnvs());
    const { world, lines, longestWaitMs } = await aForwardedFleet(({ us }) => {
      for (let n = 0; n < 49; n++) us!.put(manifestOf(App, { name: `early-${n}` }, {}));
    });

    await world.runFor(90_000);

    expect(lines.filter(({ mostObjects }) => mostObjects)).toMatchObject([
      { cluster: "us", mostObjects: 50 },
    ]);
    expect(longestWaitMs("us")).toBeGreaterThan(40_000);
    expect(longestWaitMs("eu")).toBeLessThan(1000);
  });
});

it("shares a check of the bus only among those who asked before it began", async () => {
  const world = new World(1);
  const { clock } = new Process(world, "forward");
  const began: number[] = [];
  const slowCheck = () => sleep(clock, 1000 * began.push(world.now));
  const checks = sharedBusChecks({ assertExists: slowCheck }, clock, () => false);

  const early = [checks.assertExists(), checks.assertExists()];
  await world.runFor(1000);
  const late = checks.assertExists();
  await world.runFor(MINUTE);

  expect([early[1] === early[0], late === early[0]]).toEqual([true, false]);
  expect(began.map((at) => at - began[0]!)).toEqual([0, 50_000]);
});

it.each([
  { clusters: ["slow", "quick"], outcomes: ["unstarted", "done"], tookMs: PATIENCE_MS },
  { clusters: ["slow", "slow"], outcomes: ["done", "done"], tookMs: 20_000 },
])("gives $outcomes for a batch of $clusters", async ({ clusters, ...expected }) => {
  const world = new World(1);
  const { clock } = new Process(world, "reconcile");
  const worker = withoutStragglers(
    {
      async handleBatch(deliveries, { signal } = {}) {
        if (deliveries[0]!.request.cluster === "slow") await sleep(clock, 20_000, signal);
        return deliveries.map(() => (signal?.aborted ? "unstarted" : "done"));
      },
    },
    clock,
  );
  const startedAt = world.now;

  const handled = worker
    .handleBatch(clusters.map((cluster) => ({ request: { cluster }, redelivered: false }) as any))
    .then((outcomes) => ({ outcomes, tookMs: world.now - startedAt }));
  await world.runFor(MINUTE);

  expect(await handled).toEqual(expected);
});
