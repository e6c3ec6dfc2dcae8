import { admissionCost } from "./admission.ts";
import { measureBundles } from "./bundles.ts";
import { costTable, fleetCost, podCost } from "./cost.ts";
import { measureFleet } from "./fleet.ts";
import { type Measurements, measureFunctions } from "./functions.ts";
import { measureHandOver } from "./hand-over.ts";
import { DELAYS } from "./recorder.ts";
import { measureRelists } from "./relist.ts";
import { type Sample, withRig } from "./rig.ts";
import { table } from "./table.ts";

function callsIn(sample: Sample): string {
  return Object.entries(sample)
    .filter(([name, count]) => /^[A-Z]/.test(name) && count > 0)
    .map(([name, count]) => `${Math.round(count)} ${name}`)
    .join(", ");
}

function invocationTable({ canary, quota, resync, forward }: Measurements): string {
  const rows = {
    "Cold start, 1 settled Canary": canary.cold,
    "Resync of 1 settled Canary": canary.resync1,
    "Resync of 20 settled Canaries": canary.resyncFull,
    "1 Canary changed": canary.changed,
    "1 HPA deleted": canary.deletion1,
    "10 HPAs deleted": canary.deletion10,
    "Resync of 1 settled quota": quota.resync1,
    "Resync of 20 settled quotas": quota.resyncFull,
    "The same, after a pod has ended in each": quota.resyncAfterChange,
    "All that follows from 1 pod's end": quota.podEnded,
    "`resync`, nothing due": resync.idle,
    "`forward`, not needed": forward.notNeeded,
  };
  return table(
    ["Invocation", "Measured, ms", "Billed, ms", "AWS calls", "Write units", "Cluster calls", "Log bytes"],
    Object.entries(rows).map(([title, sample]) => {
      const {
        importMs = 0,
        durationMs = 0,
        billedMs = 0,
        writeUnits = 0,
        clusterCalls = 0,
        logBytes = 0,
      } = sample;
      const times = [importMs + durationMs, billedMs].map(Math.round);
      return [title, ...times, callsIn(sample), ...[writeUnits, clusterCalls, logBytes].map(Math.round)];
    }),
  );
}

function details({ canary, quota, items, resync, forward, metrics }: Measurements): string {
  const sizes = Object.entries(items).map(
    ([name, { plain = 0, stored = 0 }]) => `${name} ${Math.round(plain)} plain, ${Math.round(stored)} stored`,
  );
  const perMinute = Object.entries(forward.perSecond).map(([name, count]) => [name, count * 60]);
  return [
    `Delays, ms: ${JSON.stringify(DELAYS)}`,
    `Import within the cold start: ${Math.round(canary.cold.importMs!)} ms`,
    `Peak memory of reconcile: ${Math.round(quota.resyncFull.maxMemoryMb!)} MiB`,
    `Item bytes: ${sizes.join("; ")}`,
    `Resync's scan: ${Math.round(resync.msPerCheckpoint * 1000)} billed ms for 1,000 checkpoints`,
    `A forwarder's calls a minute: ${callsIn(Object.fromEntries(perMinute))}`,
    `For a pod that ends: ${quota.podEnded.events} events, ${quota.podEnded.invocations} invocations`,
    `Custom metrics: ${metrics}`,
  ].join("\n");
}

let measuring: Promise<Measurements> | undefined;

function measureOnce(): Promise<Measurements> {
  measuring ??= withRig(measureFunctions);
  return measuring;
}

/** They need `npm run build`. */
export const awsBenchmarks: Record<string, () => Promise<string>> = {
  "aws-bundles": measureBundles,
  "aws-hand-over": () => withRig(measureHandOver),
  "aws-list": () => withRig(measureRelists),
  "aws-admission": admissionCost,
  async "aws-cost"() {
    const measured = await measureOnce();
    return [invocationTable, details, costTable, podCost].map((part) => part(measured)).join("\n\n");
  },
  async "aws-fleet-cost"() {
    const fleet = await measureFleet();
    return fleetCost(await measureOnce(), fleet);
  },
};
