import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { Pod, ResourceQuota } from "../../src/api/index.ts";
import { parseQuantity } from "../../src/kube/quantity.ts";
import { type ControlPlane, startControlPlane } from "../../src/testing/control-plane.ts";
import type { RunningCli } from "../support/cli.ts";
import { createAll, deleteAll, OWN_CASES, readCases, runHandlers, usedIn } from "./cases.ts";
import { aContainer, aPod, aQuota, roomy } from "./fixtures.ts";
import { LIMIT, ROOM, race } from "./race.ts";
import { clusterObjects, type RandomCase, randomCase } from "./random-cases.ts";

const FIRST_SEED = Number(process.env.QUOTA_SEED ?? 1);
const SEEDS = Number(process.env.QUOTA_SEEDS ?? 12);
const RACES = Number(process.env.QUOTA_RACES ?? 1);
const SEEDS_AT_ONCE = 12;
const KCM = "kube-controller-manager";

// Two control planes with admission on. Only shardloop keeps the quotas of one, and only upstream the other's.
let ours: ControlPlane;
let theirs: ControlPlane;
let shardloop: RunningCli;

async function startPlane(audit: boolean): Promise<ControlPlane> {
  const plane = await startControlPlane({
    audit,
    users: { shardloop: ["system:masters"], [KCM]: ["system:masters"] },
    // Without it a deleted volume claim would wait for a controller that does not run.
    admission: { disable: ["StorageObjectInUseProtection"] },
    apiServerFlags: ["--service-node-port-range=10000-60000"],
  });
  await plane.apply(clusterObjects);
  return plane;
}

beforeAll(async () => {
  [ours, theirs] = await Promise.all([startPlane(false), startPlane(true)]);
  shardloop = runHandlers(ours, { "resource-quota": {} });
  await theirs.startControllerManager(
    ["resourcequota-controller"],
    ["--kube-api-qps=5000", "--kube-api-burst=5000"],
  );
});

afterAll(async () => {
  await shardloop?.stop();
  await Promise.all([ours?.stop(), theirs?.stop()]);
});

describe("with admission on, 200 creates against a limit of 50 while pods are deleted", () => {
  it.each([
    { how: "all at once", spreadMs: 0 },
    { how: "spread over 2.5 s", spreadMs: 2500 },
  ])("$how, let in no more than upstream does", { repeats: RACES - 1 }, async ({ how, spreadMs }) => {
    const [upstream, own] = [await race(theirs, spreadMs), await race(ours, spreadMs)];
    if (RACES > 1) console.log(JSON.stringify({ how, upstream, shardloop: own }));
    // Filling the room that the deletions made is no fault, even where upstream was slower to release it.
    expect(own.admitted).toBeLessThanOrEqual(Math.max(upstream.admitted, ROOM));
    expect(own.peak).toBeLessThanOrEqual(Math.max(upstream.peak, LIMIT));
  });
});

describe("random namespaces get upstream's numbers, before and after deletions", () => {
  async function agreement({ name, hasMixedFormats }: RandomCase): Promise<string> {
    const read = async (plane: ControlPlane) =>
      JSON.parse(JSON.stringify(await usedIn(plane, name)), (_, value) =>
        hasMixedFormats && typeof value === "string" ? `${parseQuantity(value)?.nanos ?? value}` : value,
      );
    await expect
      .poll(
        async () => {
          const [upstream, own] = await Promise.all([read(theirs), read(ours)]);
          expect(Object.values(upstream)).not.toContain("not counted yet");
          expect(own, name).toEqual(upstream);
          return true;
        },
        { interval: 200 },
      )
      .toBe(true);
    return JSON.stringify(await read(ours));
  }

  async function play(scenario: RandomCase): Promise<boolean> {
    const { name, objects, quotas, doomed } = scenario;
    for (const plane of [theirs, ours]) {
      await plane.request("POST", "/api/v1/namespaces", { metadata: { name } });
      await createAll(plane, name, objects);
    }
    // By now upstream's caches have caught up: it would not look again if they had not.
    for (const plane of [ours, theirs]) await createAll(plane, name, quotas);
    const before = await agreement(scenario);
    for (const plane of [theirs, ours]) await deleteAll(plane, name, doomed);
    // Upstream counts afresh, so that two stale answers cannot pass for an agreement.
    await deleteAll(theirs, name, quotas);
    await createAll(theirs, name, quotas);
    return (await agreement(scenario)) !== before;
  }

  const batches = Array.from({ length: Math.ceil(SEEDS / SEEDS_AT_ONCE) }, (_, i) => ({
    first: FIRST_SEED + i * SEEDS_AT_ONCE,
    count: Math.min(SEEDS_AT_ONCE, SEEDS - i * SEEDS_AT_ONCE),
  }));
  it.each(batches)("$count seeds from $first", async ({ first, count }) => {
    const changed = await Promise.all(Array.from({ length: count }, (_, i) => play(randomCase(first + i))));
    if (count === SEEDS_AT_ONCE) expect(changed).toContain(true);
  });
});

it("upstream gives the numbers recorded in our own cases", async () => {
  const cases = readCases(OWN_CASES);
  for (const { name, objects } of cases) {
    await theirs.request("POST", "/api/v1/namespaces", { metadata: { name } });
    await createAll(theirs, name, objects);
  }
  for (const { name, quotas, expected } of cases) {
    await createAll(theirs, name, quotas);
    await expect.poll(() => usedIn(theirs, name)).toEqual(expected);
  }
});

it("beside upstream's controller, neither undoes the other's writes", async () => {
  const namespace = await theirs.createNamespace("both");
  const pods = ["1Gi", "1073741824", "1Gi", "1073741824"].map((memory, i) =>
    aPod(`pod-${i}`, { containers: [aContainer("app", { memory })] }),
  );
  const hard = roomy("pods", "memory", "openshift.io/imagestreams", "example.com/foreign");
  await createAll(theirs, namespace, [...pods, aQuota("q", hard)]);
  const used = async () => (await usedIn(theirs, namespace)).q;
  await expect.poll(used).toMatchObject({ pods: "4" });
  // Upstream sums these in random order and may print either form. Start from the one that we would not.
  const status = { used: { memory: "4294967296", "example.com/foreign": "7" } };
  await theirs.cluster.patch(ResourceQuota, { namespace, name: "q" }, { status }, { subresource: "status" });

  const config = { namespaces: { include: [namespace] } };
  runHandlers(theirs, { "resource-quota": {} }, { config, kubeconfig: theirs.kubeconfigFor("shardloop") });
  const untouched = { "openshift.io/imagestreams": "0", "example.com/foreign": "7" };
  await expect.poll(used).toMatchObject(untouched);
  const calls = async (filter: object) =>
    (await theirs.auditLog({ namespace, ...filter })).filter(
      ({ objectRef }) => objectRef?.resource === "resourcequotas",
    );
  const writes = async () =>
    (await calls({ writes: true })).filter(({ responseStatus }) => responseStatus?.code === 200).length;
  const before = await writes();

  await deleteAll(theirs, namespace, [pods[3]]);
  await expect.poll(used).toMatchObject({ pods: "3", ...untouched });
  for (let round = 0; round < 3; round++) {
    const looks = (await calls({ user: "shardloop" })).length;
    const phase = { status: { phase: "Succeeded" } };
    await theirs.cluster.patch(Pod, { namespace, name: `pod-${round}` }, phase, { subresource: "status" });
    await expect.poll(used).toMatchObject({ pods: `${2 - round}`, ...untouched });
    await expect.poll(async () => (await calls({ user: "shardloop" })).length).toBeGreaterThan(looks);
  }
  // One write for each change, by whichever came first.
  expect((await writes()) - before).toBe(4);
});
