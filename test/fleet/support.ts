import { expect } from "vitest";
import { allow, ConfigMap, defineHandler, patch, remove } from "../../src/api/index.ts";
import { configSchema } from "../../src/config/schema.ts";
import { toSettings } from "../../src/config/settings.ts";
import type { Logger } from "../../src/engine/index.ts";

export const NAMESPACE = "fleet";

export const eventually = <T>(look: () => T | Promise<T>) =>
  expect.poll(look, { timeout: 40_000, interval: 50 });

/** Copies `data.want` to `data.got`, with the cluster's name and wave. It deletes a map that wants that. */
export const echo = defineHandler({
  name: "echo",
  for: ConfigMap,
  permissions: [allow(ConfigMap, "patch", "delete")],
  outsideEvents: [{ pattern: { source: ["test"] } }],
  reconcile(map, { clusterName, clusterLabels }) {
    const { want } = map.data ?? {};
    if (want === "delete") return { actions: [remove(map, "it asked")] };
    const got = `${want} in ${clusterName}, wave ${clusterLabels.wave}`;
    return { actions: want === undefined ? [] : [patch(map, { data: { got } }, "it asked")] };
  },
});

const pilot = defineHandler({
  name: "pilot",
  for: ConfigMap,
  permissions: [allow(ConfigMap, "patch")],
  reconcile: (map) => ({
    actions: map.data?.want === "pilot" ? [patch(map, { data: { pilot: "yes" } }, "it asked")] : [],
  }),
});

/** Resync is too rare to get credit for a repair. The short timeout makes a check of a silent cluster take 1 s. */
export function fleetSettings(name: string, clusters: readonly object[], limits: object = {}) {
  const config = configSchema.parse({
    cluster: { name },
    clusters,
    namespaces: { include: [NAMESPACE] },
    shards: [{ name: "default", concurrency: 4 }],
    resync: { period: "12h" },
    limits: { reconcileTimeout: "9s", handlers: { pilot: { clusterSelector: "wave=1" } }, ...limits },
    handlers: { echo: {}, pilot: {} },
  });
  return toSettings(config, { echo, pilot });
}

export function recordingLog(): { log: Logger; lines: any[] } {
  const lines: any[] = [];
  const note = (fields: object, message: string) => void lines.push({ ...fields, message });
  return { lines, log: { debug() {}, info: note, warn: note, error: note } };
}
