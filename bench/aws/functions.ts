import { setTimeout as delay } from "node:timers/promises";
import type { Cause, ObjectRef, ReconcileRequest } from "../../events/request.ts";
import { Pod, ResourceQuota } from "../../src/api/index.ts";
import { systemClock } from "../../src/base/clock.ts";
import { newRequest } from "../../src/engine/engine.ts";
import { Canary } from "../../src/handlers/hpa-cleanup/index.ts";
import { FORWARDING } from "../../src/runtime/aws/host/forward.ts";
import { messageOfRequests } from "../../src/runtime/aws/queue.ts";
import { REQUESTS_PER_MESSAGE } from "../../src/runtime/aws/resync-sender.ts";
import type { LocalFunction } from "../../src/sandbox/aws/lambda.ts";
import { queueEvent } from "../../src/sandbox/aws/poller.ts";
import { canariesIn } from "../../test/handlers/hpa-cleanup/many-canaries.ts";
import { inParallel, numbered } from "../../test/support/bulk.ts";
import { quotaIn, realisticPod } from "../pods.ts";
import { until } from "../support.ts";
import { sizesOf } from "./recorder.ts";

import { medianOf, type Rig, type Sample, SCHEDULED } from "./rig.ts";

const RUNS = 10;
const COLD_RUNS = 5;
const PODS_LEFT = 10;
const SCANNED = 5000;
/** From one check of the bus, and saving of the cursors, to the next. */
const FORWARD_SECONDS = 50;
/** Longer than the forwarder or a quota waits before it looks again. */
const QUIET_MS = 6000;

async function inTurn<T>(items: readonly T[], run: (item: T) => Promise<Sample>): Promise<Sample> {
  const samples = [];
  for (const item of items) samples.push(await run(item));
  return medianOf(samples);
}

function repeat(times: number, run: () => Promise<Sample>): Promise<Sample> {
  return inTurn(Array.from({ length: times }), run);
}

function workerOf({ installation, stack, invoke }: Rig) {
  const target = stack.function(installation.names.shard("default").function);
  const deliver = (bodies: readonly string[]): Promise<Sample> => {
    const Attributes = { ApproximateReceiveCount: "1" };
    const messages = bodies.map((Body, n) => ({
      Body,
      MessageId: `${n}`,
      ReceiptHandle: `${n}`,
      Attributes,
    }));
    return invoke(target, queueEvent(messages));
  };
  const request = (handler: string, objects: readonly ObjectRef[], cause: Cause): Promise<Sample> => {
    const engine = { settings: installation.settings, clock: systemClock };
    const requests = objects.map((object) =>
      newRequest(engine, { handler, shard: "default", object }, cause),
    );
    const messages = cause === "resync" ? [requests] : requests.map((one) => [one]);
    return deliver(messages.map((some) => messageOfRequests(some as [ReconcileRequest]).body));
  };
  return { target, deliver, request };
}

async function measureCanaries(rig: Rig) {
  const { target, request } = workerOf(rig);
  const namespace = await rig.plane.createNamespace("storefront");
  const canaries = canariesIn(rig.plane, namespace);
  const names = numbered("checkout-api", 4 * RUNS);
  await inParallel(names, (name) => canaries.add(name));
  const look = (some: readonly string[], cause: Cause = "resync"): Promise<Sample> =>
    request(
      "hpa-cleanup",
      some.map((name) => ({ group: Canary.group, kind: Canary.kind, namespace, name })),
      cause,
    );
  const [ten, singly, ...batches] = [0, 1, 2, 3].map((n) => names.slice(n * RUNS, (n + 1) * RUNS));
  for (const some of [ten!, singly!, ...batches]) await look(some);

  const cold = await repeat(COLD_RUNS, () => target.kill().then(() => look(names.slice(0, 1))));
  const message = names.slice(0, REQUESTS_PER_MESSAGE);
  await repeat(RUNS, () => look(message));
  const resyncFull = await repeat(RUNS, () => look(message));
  const resync1 = await inTurn(ten!, (name) => look([name]));
  const changed = await inTurn(ten!, (name) => look([name], "changed"));
  const orphan = async (some: readonly string[]): Promise<Sample> => {
    await inParallel(some, (name) => canaries.dropReference(name));
    const sample = await look(some, "changed");
    if (target.records.at(-1)?.Deletions !== some.length) throw new Error("An HPA was not deleted.");
    return sample;
  };
  const deletion1 = await inTurn(singly!, (name) => orphan([name]));
  const deletion10 = await inTurn(batches, orphan);
  return { cold, resync1, resyncFull, changed, deletion1, deletion10, touch: { namespace, name: names[0]! } };
}

async function measureQuotas(rig: Rig) {
  const { plane, recorder, stack, installation } = rig;
  const { request, deliver } = workerOf(rig);
  const namespaces = await Promise.all(
    numbered("team", REQUESTS_PER_MESSAGE).map((name) => plane.createNamespace(name)),
  );
  const pods = numbered("pod", 2 + PODS_LEFT);
  await inParallel(namespaces, async (namespace) => {
    await plane.cluster.create(ResourceQuota, quotaIn(namespace));
    for (const name of pods) await plane.cluster.create(Pod, realisticPod(namespace, name));
  });
  const look = (some: readonly string[], cause: Cause = "resync"): Promise<Sample> =>
    request(
      "resource-quota",
      some.map((namespace) => ({ group: "", kind: ResourceQuota.kind, namespace, name: "quota" })),
      cause,
    );
  /** Delivers every event and timer in an invocation of its own, until no more come. Gives the sum. */
  const drain = async (): Promise<Sample> => {
    const total: Record<string, number> = {};
    for (let quietAt = Date.now() + QUIET_MS; Date.now() < quietAt; await delay(10)) {
      const index = recorder.messages.findIndex(({ at }) => at <= Date.now());
      if (index < 0) continue;
      const { body } = recorder.messages.splice(index, 1)[0]!;
      const events = Number(JSON.parse(body).detail.cause !== "timer");
      for (const [name, amount] of Object.entries({ ...(await deliver([body])), events, invocations: 1 }))
        total[name] = (total[name] ?? 0) + amount;
      quietAt = Date.now() + QUIET_MS;
    }
    return total;
  };
  /** One after another, as they would come in a cluster. Gives the mean. */
  const endPods = async (name: string): Promise<Sample> => {
    const draining = drain();
    for (const namespace of namespaces) {
      await plane.cluster.delete(Pod, { namespace, name });
      await delay(250);
    }
    return Object.fromEntries(
      Object.entries(await draining).map(([figure, total]) => [figure, total / namespaces.length]),
    );
  };

  // The requests are a real forwarder's, with whatever evidence it sends.
  const forwarder = stack.function(installation.names.forward);
  recorder.uncounted = "ForwardRole";
  await startForwarder(forwarder);
  await drain();
  await endPods(pods[0]!);
  const podEnded = await endPods(pods[1]!);
  await forwarder.kill();
  recorder.uncounted = undefined;

  const resyncAfterChange = await look(namespaces);
  await repeat(3, () => look(namespaces));
  const resync1 = await inTurn(namespaces, (namespace) => look([namespace]));
  const resyncFull = await repeat(RUNS, () => look(namespaces));
  return {
    podEnded,
    resyncAfterChange,
    resync1,
    resyncFull,
    touch: { namespace: namespaces[0]!, name: "quota" },
  };
}

async function startForwarder(target: LocalFunction): Promise<void> {
  const from = target.lines.length;
  void target.invoke(SCHEDULED);
  await until(
    "the forwarder runs",
    () => target.lines.slice(from).some((line) => line.includes(FORWARDING)),
    60_000,
  );
}

async function measureResync({ installation, stack, recorder, invoke }: Rig) {
  const run = (): Promise<Sample> => invoke(stack.function(installation.names.resync), SCHEDULED);
  await run();
  const idle = await repeat(COLD_RUNS, run);
  const checkpoints = recorder.partition("checkpoint/hpa-cleanup");
  const [model] = checkpoints.values();
  for (const id of numbered("copy", SCANNED)) checkpoints.set(id, { ...model, sk: { S: id } });
  const scan = await repeat(3, run);
  // By processor time alone: the recorder's own work on a page is in the duration.
  return { idle, msPerCheckpoint: (scan.throttledCpuMs! - idle.throttledCpuMs!) / SCANNED };
}

/** `touch` moves every handler's cursors, as a busy cluster does. */
async function measureForward({ installation, stack, recorder, invoke }: Rig, touch: () => Promise<unknown>) {
  const target = stack.function(installation.names.forward);
  recorder.partition("control").delete("forwarder");
  await startForwarder(target);
  await delay(2000);
  recorder.counts = {};
  for (const end = Date.now() + FORWARD_SECONDS * 1000; Date.now() < end; await delay(500)) await touch();
  const perSecond: Sample = Object.fromEntries(
    Object.entries(recorder.counts).map(([name, count]) => [name, count / FORWARD_SECONDS]),
  );
  return { perSecond, notNeeded: await repeat(COLD_RUNS, () => invoke(target, SCHEDULED)) };
}

export type Measurements = Awaited<ReturnType<typeof measureFunctions>>;

export async function measureFunctions(rig: Rig) {
  const { plane, recorder, stack, installation } = rig;
  const canary = await measureCanaries(rig);
  const quota = await measureQuotas(rig);
  const sizeIn = (partition: string): Sample =>
    medianOf([...recorder.partition(partition).values()].slice(0, RUNS).map((item) => sizesOf(item)));
  const items = {
    canary: sizeIn("checkpoint/hpa-cleanup"),
    quota: sizeIn("checkpoint/resource-quota"),
    history: sizeIn("history/resource-quota"),
  };
  const resync = await measureResync(rig);
  const forward = await measureForward(rig, async () => {
    const patch = { metadata: { annotations: { touched: String(Date.now()) } } };
    await plane.cluster.patch(Canary, canary.touch, patch);
    await plane.cluster.patch(ResourceQuota, quota.touch, patch);
  });

  const metrics = new Set(
    stack.functions
      .flatMap(({ records }) => records as any[])
      .flatMap(({ _aws }) => _aws?.CloudWatchMetrics[0].Metrics.map(({ Name }: any) => Name) ?? []),
  );
  return { canary, quota, items, resync, forward, metrics: metrics.size, installation };
}
