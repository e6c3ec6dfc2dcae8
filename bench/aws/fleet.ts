// What a fleet's packaged functions call. The clusters are one real control plane behind a loopback front.
import { setTimeout as delay } from "node:timers/promises";
import { systemClock } from "../../src/base/clock.ts";
import { newRequest, settingsFor } from "../../src/engine/index.ts";
import { Canary } from "../../src/handlers/hpa-cleanup/index.ts";
import { HEARTBEAT_MS } from "../../src/runtime/aws/fleet/forwarders.ts";
import { FORWARDING } from "../../src/runtime/aws/host/forward.ts";
import { messageOfRequests } from "../../src/runtime/aws/queue.ts";
import { queueEvent } from "../../src/sandbox/aws/poller.ts";
import { canariesIn } from "../../test/handlers/hpa-cleanup/many-canaries.ts";
import { faults } from "../../test/support/fault-proxy.ts";
import { type FleetFront, startFleetFront } from "../../test/support/fleet-front.ts";
import { until } from "../support.ts";
import { DELAYS } from "./recorder.ts";
import { CONFIG, medianOf, type Rig, type Sample, SCHEDULED, withRig } from "./rig.ts";

export const FLEET_SIZE = 50;
const NAMES = Array.from({ length: FLEET_SIZE }, (_, n) => `cluster-${n}`);
const RUNS = 5;
const HEARTBEATS = 2;
/** By then a worker reads a cluster's health and pauses again. */
const CACHES_LAPSE_MS = 2100;

function kubeconfigOf({ clusters }: FleetFront, { plane }: Rig): string {
  const ca = btoa(plane.ca);
  return JSON.stringify({
    clusters: clusters.map(({ name, proxy }) => ({
      name,
      cluster: { server: proxy.server, "certificate-authority-data": ca },
    })),
    users: [{ name: "admin", user: { token: plane.tokenFor("admin") } }],
    contexts: clusters.map(({ name }) => ({ name, context: { cluster: name, user: "admin" } })),
  });
}

async function measureForward({ installation, stack, recorder, invoke }: Rig) {
  const target = stack.function(installation.names.forward);
  recorder.counts = {};
  void target.invoke(SCHEDULED);
  const forwarded = (): number => target.lines.filter((line) => line.includes(FORWARDING)).length;
  await until("every cluster is forwarded", () => forwarded() >= FLEET_SIZE, 120_000);
  const start: Sample = { ...recorder.counts, logBytes: 2 * Buffer.byteLength(target.lines.join("\n")) };
  recorder.counts = {};
  await delay(HEARTBEATS * HEARTBEAT_MS);
  const seconds = (HEARTBEATS * HEARTBEAT_MS) / 1000;
  const perSecond: Sample = Object.fromEntries(
    Object.entries(recorder.counts).map(([name, count]) => [name, count / seconds]),
  );
  const peakMemoryMb = Number(target.records.findLast((record) => "peakMemoryMb" in record)?.peakMemoryMb);
  // Its leases stay, so that the other functions are measured alone and find each cluster watched.
  await target.kill();
  await invoke(target, SCHEDULED);
  return { start, perSecond, peakMemoryMb, notNeeded: await invoke(target, SCHEDULED) };
}

/** A changed Canary, in a cluster that the instance has not worked on for a while. */
async function measureChange({ installation, plane, stack, invoke }: Rig): Promise<Sample> {
  const namespace = await plane.createNamespace("storefront");
  await canariesIn(plane, namespace).add("checkout-api");
  const object = { group: Canary.group, kind: Canary.kind, namespace, name: "checkout-api" };
  const inEach = async (): Promise<Sample> => {
    const samples = [];
    for (const name of NAMES.slice(0, 2 * RUNS)) {
      const engine = { settings: settingsFor(installation.settings, { name }), clock: systemClock };
      const { body: Body } = messageOfRequests([
        newRequest(engine, { handler: "hpa-cleanup", shard: "default", object }, "changed"),
      ]);
      const message = {
        Body,
        MessageId: "0",
        ReceiptHandle: "0",
        Attributes: { ApproximateReceiveCount: "1" },
      };
      samples.push(
        await invoke(stack.function(installation.names.shard("default").function), queueEvent([message])),
      );
    }
    return medianOf(samples);
  };
  await inEach();
  await delay(CACHES_LAPSE_MS);
  return inEach();
}

async function measureWith(rig: Rig, front: FleetFront) {
  const { installation, moto, stack, invoke } = rig;
  for (const { proxy } of front.clusters) proxy.inject(() => true, faults.delay(DELAYS.cluster));
  const secret = { status: 200, body: { SecretString: kubeconfigOf(front, rig) } };
  moto.proxy.intercept(({ service }, next) => (service === "secretsmanager" ? secret : next()));
  const forward = await measureForward(rig);
  const resyncs = [];
  for (let run = 0; run <= RUNS; run++)
    resyncs.push(await invoke(stack.function(installation.names.resync), SCHEDULED));
  return { forward, idleResync: medianOf(resyncs.slice(1)), changed: await measureChange(rig), installation };
}

export type FleetMeasurements = Awaited<ReturnType<typeof measureWith>>;

export function measureFleet(): Promise<FleetMeasurements> {
  const config = {
    aws: { kubeconfigSecret: "fleet" },
    clusters: NAMES.map((name) => ({ name, context: name })),
  };
  return withRig(
    async (rig) => {
      const front = await startFleetFront([rig.plane], NAMES);
      return measureWith(rig, front).finally(() => front.stop());
    },
    { ...CONFIG, ...config },
  );
}
