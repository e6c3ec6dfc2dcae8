// npm run bench [-- NAME...]
import { writeFileSync } from "node:fs";
import { cpus } from "node:os";
import { policyLatency } from "./admission-latency.ts";
import { awsBenchmarks } from "./aws/index.ts";
import { cleanupLatency, timeToSettle } from "./canaries.ts";
import { chart, type Panel } from "./chart.ts";
import { reloadTime } from "./dev.ts";
import { enforceBenchmarks } from "./enforce/index.ts";
import { fleetBenchmarks } from "./fleet.ts";
import { forwarderRate } from "./forwarder.ts";
import { listBenchmarks } from "./lists.ts";
import { placeAmongCrds } from "./place.ts";
import {
  deleteLatency,
  manyNamespaces,
  memoryWithRealisticPods,
  memoryWithSmallPods,
  smallPods,
} from "./quota.ts";
import { CHURN_SECONDS, churn, REPLACED } from "./quota-churn.ts";
import type { Comparison } from "./quota-cluster.ts";
import { replicaBenchmarks } from "./replicas/index.ts";
import { throughputByShards } from "./shards.ts";
import { median } from "./support.ts";

const panels: Panel[] = [];

function against(ratio: number, most: number, of: string): string {
  return `${ratio.toFixed(2)} times ${of} (at most ${most}: ${ratio <= most ? "met" : "MISSED"})`;
}

/** `targets` has the most that shardloop may take, as a multiple of each rival. */
function compared(title: string, unit: string, values: Comparison, targets: Partial<Comparison>): string {
  const { upstream } = values;
  if (upstream !== undefined) panels.push({ title, unit, values: { ...values, upstream } });
  const figures = Object.entries(values).map(([name, value]) => `${name} ${value.toFixed(1)} ${unit}`);
  const results = Object.entries(targets).map(([rival, most]) =>
    against(values.shardloop / values[rival as keyof Comparison]!, most, rival),
  );
  return `${title}: ${figures.join(", ")}; ${results.join("; ")}`;
}

const SHARE_A_CLUSTER = ["pods-30", "pods-1000", "namespaces", "pods-10000", "memory-small"];

const benchmarks: Record<string, () => Promise<string>> = {
  "pods-30": async () =>
    compared("Pod delete to quota updated, 30 pods", "ms", await deleteLatency(30), { unthrottled: 1.5 }),
  "pods-1000": async () =>
    compared("Pod delete to quota updated, 1,000 pods", "ms", await deleteLatency(1000), { unthrottled: 1 }),
  async namespaces() {
    const rounds = Object.entries(await manyNamespaces());
    const medians = Object.fromEntries(rounds.map(([name, times]) => [name, median(times)])) as Comparison;
    const targets = { upstream: 0.25, unthrottled: 1.25 };
    const each = rounds.map(([name, times]) => `${name} ${times.map(Math.round).join(" ")}`).join(", ");
    return `${compared("One pod deleted in each of 150 namespaces", "ms", medians, targets)}\n  Each round: ${each}`;
  },
  "pods-10000": async () =>
    compared("Pod delete to quota updated, 10,000 pods", "ms", await deleteLatency(10_000), {
      unthrottled: 0.3,
    }),
  "memory-small": async () =>
    compared("Peak memory with 11,000 small pods", "MiB", await memoryWithSmallPods(), { unthrottled: 0.75 }),
  memory: async () =>
    compared("Peak memory with 20,000 pods", "MiB", await memoryWithRealisticPods(), { unthrottled: 0.3 }),
  async churn() {
    const results = await churn();
    const { refused, overcounted, lists } = results.shardloop;
    const isMet = refused === 0 && overcounted <= 5 && lists <= CHURN_SECONDS / 10;
    const figures = Object.entries(results).map(
      ([name, one]) =>
        `${name} ${one.refused} refused, at most ${one.overcounted} too high, ${one.lists} lists`,
    );
    const target = `at most 0, 5 and one in 10 s: ${isMet ? "met" : "MISSED"}`;
    return `${REPLACED} of 2,000 pods replaced in ${CHURN_SECONDS} s: ${figures.join("; ")} (${target})`;
  },
  async canaries() {
    const [small, large] = [await timeToSettle(1000), await timeToSettle(10_000)];
    return `Time to settle: 1,000 Canaries ${small.toFixed(0)} ms, 10,000 ${large.toFixed(0)} ms; ${against(large / small, 11, "as long")}`;
  },
  cleanup: async () => `autoscalerRef removed to HPA deleted: ${(await cleanupLatency()).toFixed(1)} ms`,
  shards: async () =>
    `Reconciles a second with 1 to 4 shards: ${(await throughputByShards()).map(Math.round).join(", ")}`,
  forwarder: async () => `Pod events a second through the forwarder: ${Math.round(await forwarderRate())}`,
  async place() {
    const { megabytes, seconds, peakMiB } = placeAmongCrds();
    const result = seconds <= 3 && peakMiB <= 256 ? "met" : "MISSED";
    return `place with ${megabytes.toFixed(1)} MB of CRDs: ${seconds.toFixed(2)} s, ${peakMiB.toFixed(0)} MiB (at most 3 s and 256 MiB: ${result})`;
  },
  dev: reloadTime,
  policy: policyLatency,
  ...enforceBenchmarks,
  ...replicaBenchmarks,
  ...fleetBenchmarks,
  ...listBenchmarks,
  ...awsBenchmarks,
};

const chosen = process.argv.length > 2 ? process.argv.slice(2) : Object.keys(benchmarks);
const unknown = chosen.find((name) => !Object.hasOwn(benchmarks, name));
if (unknown !== undefined) {
  console.error(
    `There is no benchmark named ${unknown}. Choose from: ${Object.keys(benchmarks).join(", ")}.`,
  );
  process.exit(2);
}

console.log(`${cpus().length} cores of ${cpus()[0]?.model}, Node ${process.version}`);
try {
  for (const name of chosen) {
    if (!SHARE_A_CLUSTER.includes(name)) await smallPods.stop();
    console.log(await benchmarks[name]!());
  }
} finally {
  await smallPods.stop();
}
// A partial run must not replace the whole chart.
if (panels.length === 4 && process.env.BENCH_SCALE === undefined)
  writeFileSync(new URL("../docs/performance.svg", import.meta.url), chart(panels));
