import clusterQuota from "../../../src/handlers/quota/cluster/index.ts";
import resourceQuota from "../../../src/handlers/quota/resource/index.ts";
import { GeneratedHandler } from "../handlers.ts";
import { Installation } from "../installation.ts";
import type { Scene } from "../scene.ts";
import {
  ENDS_RIGHT,
  expectChargesKept,
  expectFailedCreatesReleased,
  expectFewLists,
  whatIsWrong,
} from "./checks.ts";
import { BUSY_MS, quotaFaults, SPEC, type Stage } from "./faults.ts";
import { Reads } from "./reads.ts";
import { StoredQuota } from "./stored-quota.ts";
import { Tenants } from "./tenants.ts";

/** `--with` takes one of these first. Alone, it leaves the faults to the seed. */
export const QUOTA_RUNS = ["quotas", "resource quota", "cluster quota"];

const FIRST_COUNT_MS = 6000;
/** Until the watch has seen a creation or a deletion since the first count, a release needs a list. */
const WARM_MS = FIRST_COUNT_MS + 2000;
const BURSTS = [
  { from: FIRST_COUNT_MS, lastsMs: 14_000 },
  { from: 30_000, lastsMs: 4000 },
  { from: BUSY_MS - 4000, lastsMs: 3000 },
];
/** Less than resync's period, so that only a seed that drops messages can rely on it. */
const PATIENCE_MS = 270_000;

function planTenants({ scene: { world }, storedQuota, tenants }: Stage): void {
  for (const namespace of storedQuota.namespaces)
    for (let made = 0; made < 6; made++) tenants.create(namespace);
  world.after(1100, () => storedQuota.setSpec(SPEC));
  for (const { from, lastsMs } of BURSTS) {
    for (let at = from; at < from + lastsMs; at += world.between(100, 400)) {
      const namespace = world.pick(storedQuota.namespaces);
      world.after(at, () => tenants.create(namespace));
      world.after(at + world.between(-60, 60), () => tenants.end(namespace));
    }
  }
}

/** Runs a real quota handler beside admission, while objects are created and deleted. */
export async function runQuotas(scene: Scene, [run, ...wanted]: readonly string[]): Promise<void> {
  const { world } = scene;
  const unknown = wanted.find((name) => !quotaFaults.some((fault) => fault.name === name));
  if (unknown) throw new Error(`There is no fault of quotas named "${unknown}".`);
  const isCluster = run === "quotas" ? world.random() < 0.4 : run === "cluster quota";
  const storedQuota = new StoredQuota(scene, isCluster);
  const stage: Stage = {
    scene,
    storedQuota,
    tenants: new Tenants(scene, storedQuota),
    reads: new Reads(scene),
    whileBusy(fault, strike) {
      const { from, lastsMs } = world.pick(BURSTS);
      world.after(from + world.between(0, lastsMs), () => world.strikes(fault, 1) && strike());
    },
  };
  const handler: any = isCluster ? clusterQuota : resourceQuota;
  const definition = { ...handler, permissions: handler.permissions({ count: [] }) };
  scene.handlers.push(Object.assign(new GeneratedHandler(scene, handler.name), { define: () => definition }));

  const isCalm = world.random() < 0.25;
  const chosen = quotaFaults.filter(({ name, share, delays }) =>
    run !== "quotas" || wanted.length > 0
      ? wanted.includes(name)
      : !(isCalm && delays) && world.diceFor(`the run has ${name}`).random() < share,
  );
  world.trace(() => `${storedQuota.kind}, with ${chosen.map(({ name }) => name).join(", ")}`);
  for (const fault of chosen) fault.inject(stage);
  planTenants(stage);
  expectChargesKept(stage);
  if (!chosen.some(({ delays }) => delays)) expectFailedCreatesReleased(stage);
  if (chosen.every(({ name }) => name === "never quiet")) expectFewLists(stage, WARM_MS, BUSY_MS);

  const installation = new Installation(scene);
  await world.runFor(BUSY_MS);
  world.faulty = false;
  const giveUpAt = world.now + (scene.config.resync ? scene.patienceMs : PATIENCE_MS);
  for (let goodLooks = 0; goodLooks < 2 && world.violation === undefined; ) {
    await world.runFor(15_000);
    const isBusy = stage.tenants.isApiDown || installation.whatIsUnderWay() !== undefined;
    const wrong = whatIsWrong(stage);
    goodLooks = wrong === undefined && !isBusy ? goodLooks + 1 : 0;
    if (world.now > giveUpAt) return wrong === undefined ? undefined : world.violate(ENDS_RIGHT, wrong);
  }
}
