import { expect, it } from "vitest";
import { ConfigMap, defineHandler, Pod } from "../../src/api/index.ts";
import { systemClock } from "../../src/base/clock.ts";
import { Breaker } from "../../src/engine/fleet/breaker.ts";
import { silentLogger } from "../../src/engine/index.ts";
import { requirePreflight } from "../../src/engine/preflight.ts";
import { refuseUnfitCluster } from "../../src/ops/run/refusal.ts";
import { runEngine } from "../../src/ops/run/run.ts";
import { MemoryStore } from "../../src/testing/memory-store.ts";
import { settingsOf } from "../engine/admission/support.ts";

const REFUSAL = "mine cannot run on this cluster. It is too old. Upgrade it.";

const settings = settingsOf([
  defineHandler({
    name: "mine",
    for: ConfigMap,
    reconcile: () => ({}),
    admission: [{ for: Pod, validate: () => ({}) }],
    preflight: async ({ cluster }) =>
      (await cluster.serverVersion()).minor < 30 ? [{ problem: "It is too old", remedy: "Upgrade it." }] : [],
  }),
]);

const away = () => Promise.reject(new Error("away"));
const aCluster = (minor: number, rest: object = {}): any => ({
  serverVersion: async () => ({ minor }),
  get: async () => ({ metadata: { uid: "uid" } }),
  list: async () => ({ items: [] }),
  close: async () => {},
  ...rest,
});

it("ends run before anything starts", async () => {
  const options: any = { settings, log: silentLogger, connect: async () => aCluster(29) };
  await expect(runEngine(options, new AbortController().signal)).rejects.toThrow(REFUSAL);
});

it.each([
  { when: "no webhook calls it", cluster: aCluster(29), ends: `exit: ${REFUSAL}` },
  {
    when: "one does",
    cluster: aCluster(29, { list: async () => ({ items: [{}] }) }),
    ends: `log: ${REFUSAL}`,
  },
  { when: "one might", cluster: aCluster(29, { list: away }), ends: `log: ${REFUSAL}` },
  { when: "the cluster will do", cluster: aCluster(30), ends: "" },
  { when: "it cannot tell", cluster: aCluster(29, { serverVersion: away }), ends: "" },
])("never leaves a webhook unanswered: $when", async ({ cluster, ends }) => {
  let said = "";
  const log = { ...silentLogger, error: ({ error }: any) => (said += `log: ${error}`) };
  await refuseUnfitCluster({ settings, cluster, log, webhooks: "ours" }).catch(({ message }) => {
    said += `exit: ${message}`;
  });
  expect(said).toBe(ends);
});

it("takes down only the cluster of a fleet that is refused, until that changes", async () => {
  const store = new MemoryStore(systemClock);
  const clusters = { old: aCluster(29), new: aCluster(30), unsure: aCluster(29, { serverVersion: away }) };
  const breakers = Object.entries(clusters).map(
    ([clusterName, cluster]) =>
      new Breaker({
        settings: { ...settings, clusterName },
        store,
        clock: systemClock,
        log: silentLogger,
        observer: {},
        connect: async () => cluster,
        identify: async () => {},
      }),
  );
  const checked = () =>
    Promise.all(breakers.map(async (one) => (await one.check()).state === "down" && one.health?.error));
  expect(await checked()).toEqual([REFUSAL, false, false]);
  Object.assign(clusters.old, aCluster(30));
  expect(await checked()).toEqual([false, false, false]);
});

it("spares reconciles the question for ten minutes after a pass, and never after a refusal", async () => {
  const shared = aCluster(30);
  const ask = (now: number) =>
    requirePreflight({
      handler: settings.handlers[0]!,
      settings,
      shared,
      now,
      signal: new AbortController().signal,
    });
  await ask(0);
  Object.assign(shared, aCluster(29));
  await ask(599_000);
  for (const _ of [1, 2]) await expect(ask(600_000)).rejects.toThrow(REFUSAL);
});
