import { expect, it } from "vitest";
import { sleep } from "../../src/base/clock.ts";
import { configSchema } from "../../src/config/schema.ts";
import { toSettings } from "../../src/config/settings.ts";
import { Forwarder } from "../../src/engine/forwarder/forwarder.ts";
import { SCANS_AT_ONCE } from "../../src/engine/forwarder/store-scans.ts";
import { silentLogger } from "../../src/engine/logger.ts";
import { MemoryStore } from "../../src/testing/memory-store.ts";
import { ApiServer } from "../simulation/api-server.ts";
import { App } from "../simulation/kinds.ts";
import { Process } from "../simulation/process.ts";
import { World } from "../simulation/world.ts";

it("reads the checkpoints of many namespaces a few at a time, though some reads fail", async () => {
  const world = new World(1);
  const process = new Process(world, "forwarder");
  const { clock } = process;
  const include = Array.from({ length: 30 }, (_, n) => `team-${n}`);
  const config = configSchema.parse({ namespaces: { include }, handlers: { "./apps.ts": {} } });
  const settings = toSettings(config, { "./apps.ts": { name: "apps", for: App, reconcile: () => ({}) } });
  const store = new MemoryStore({ now: () => world.now });
  const reads = { begun: 0, open: 0, most: 0, prefixes: new Set() };
  store.list = async (_, query) => {
    const fails = ++reads.begun <= 10;
    reads.most = Math.max(reads.most, ++reads.open);
    await sleep(clock, 100);
    reads.open--;
    if (fails) throw new Error("Throttled");
    reads.prefixes.add(query?.prefix);
    return { items: [] };
  };
  const bus = { async publish() {}, async schedule() {} };
  const cluster = new ApiServer(world).clientFor(process);
  const engine = { settings, store, bus, cluster, clock, log: silentLogger, observer: {} };

  void new Forwarder(engine, { takeOver: "now" }).run(new AbortController().signal);
  await world.runFor(3000);

  expect([reads.most, reads.prefixes.size]).toEqual([SCANS_AT_ONCE, 30]);
});
