import clusterQuota from "../../../src/handlers/quota/cluster/index.ts";
import { processFaults } from "../faults/processes.ts";
import { GeneratedHandler } from "../handlers.ts";
import { Installation } from "../installation.ts";
import { Reads } from "../quotas/reads.ts";
import type { Scene } from "../scene.ts";
import {
  ALL_COUNTED,
  expectLimitsKept,
  expectNoRoomWasted,
  expectPodsCovered,
  whatIsWrong,
} from "./checks.ts";
import { Teams } from "./teams.ts";
import { OPTIONS, Webhook } from "./webhook.ts";

/** `--with` takes one of these first. The first leaves the faults to the seed, and the second has only those named. */
export const ENFORCED_RUNS = ["enforced quotas", "enforced quota"];

/** The second burst comes when the writes of the first have had nearly all their time. */
const BURSTS = [
  { from: 500, lastsMs: 6000 },
  { from: 29_000, lastsMs: 4000 },
];
const BUSY_MS = 42_000;
/** A lost request is made up for only by resync. */
const PATIENCE_MS = 15 * 60_000;

interface Stage {
  readonly scene: Scene;
  readonly teams: Teams;
  readonly reads: Reads;
  /** Of the replicas that serve admission. */
  skewMs: number;
}

function whileBusy({ world }: Scene, fault: string, strike: () => void): void {
  const { from, lastsMs } = world.pick(BURSTS);
  world.after(from + world.between(0, lastsMs), () => world.strikes(fault, 1) && strike());
}

/** With `isHarmless`, no room may be held for longer than usual. */
const FAULTS: { name: string; share: number; isHarmless?: true; inject(stage: Stage): void }[] = [
  ...processFaults.map(({ name, inject }) => ({
    name,
    share: 0.25,
    inject: ({ scene }: Stage) => inject(scene, ["crashes", "freezes"].includes(name) ? 0.2 : 0.5),
  })),
  {
    name: "failed writes",
    share: 0.6,
    isHarmless: true,
    inject: ({ teams }) => (teams.chances.failed = 0.1),
  },
  { name: "slow writes", share: 0.6, isHarmless: true, inject: ({ teams }) => (teams.chances.slow = 0.25) },
  {
    name: "clock skew",
    share: 0.5,
    inject(stage) {
      stage.scene.config.skewMs = 10_000;
      stage.skewMs = 4 * 60_000;
    },
  },
  {
    name: "lagging pods",
    share: 0.4,
    inject({ scene, reads }) {
      const { world } = scene;
      for (let times = 0; times < 4; times++)
        whileBusy(scene, "lagging pods", () =>
          reads[world.pick(["stall", "lag"] as const)]("Pod", world.pick([300, 1500, 4000])),
        );
    },
  },
  {
    // Each edit is followed by live counts, which are ahead of a watch that lags.
    name: "edited quotas",
    share: 0.4,
    inject({ scene }) {
      const { server, world } = scene;
      for (let edit = 0; edit < 12; edit++)
        whileBusy(scene, "edited quota", () => {
          const quota = world.pick(server.all("ClusterResourceQuota"));
          server.put({ ...quota, spec: { ...quota.spec, edit } });
        });
    },
  },
  {
    name: "restart",
    share: 0.2,
    inject: ({ scene }) => whileBusy(scene, "restart", () => scene.emit("redeployed")),
  },
  {
    // It wakes after its claim has gone to another worker.
    name: "late count",
    share: 0.3,
    inject({ scene }) {
      const { world, server } = scene;
      const clientFor = server.clientFor.bind(server);
      server.clientFor = (process) => {
        const client = clientFor(process);
        return {
          ...client,
          async list(type, options) {
            const page = await client.list(type, options);
            if (options?.namespace && !page.continue && world.strikes("late count", 0.1))
              process.freeze(world.between(1000, 60_000));
            return page;
          },
        };
      };
    },
  },
];

/** Runs the real cluster-quota handler with `enforce`, while teams ask for more than their quotas allow. */
export async function runEnforcedQuotas(scene: Scene, [run, ...wanted]: readonly string[]): Promise<void> {
  const { world, server, config } = scene;
  const unknown = wanted.find((name) => !FAULTS.some((fault) => fault.name === name));
  if (unknown) throw new Error(`There is no fault of enforced quotas named "${unknown}".`);
  server.serve("Appliedclusterresourcequota", null);
  scene.handlers.push(
    Object.assign(new GeneratedHandler(scene, clusterQuota.name), { define: () => clusterQuota }),
  );
  Object.assign(config.handlers, { [clusterQuota.name]: { options: OPTIONS } });

  const stage: Stage = { scene, teams: new Teams(scene), reads: new Reads(scene), skewMs: 0 };
  const isCalm = world.random() < 0.2;
  const chosen = FAULTS.filter(({ name, share, isHarmless }) =>
    run === "enforced quotas" && wanted.length === 0
      ? (isHarmless || !isCalm) && world.diceFor(`the run has ${name}`).random() < share
      : wanted.includes(name),
  );
  world.trace(() => `with ${chosen.map(({ name }) => name).join(", ")}`);
  for (const fault of chosen) fault.inject(stage);
  const { teams } = stage;
  expectLimitsKept(scene, teams);
  expectPodsCovered(scene, teams);
  if (chosen.every(({ isHarmless }) => isHarmless)) expectNoRoomWasted(scene, teams);

  const webhook = new Webhook(scene, new Installation(scene), clusterQuota, stage.skewMs);
  for (const { from, lastsMs } of BURSTS) {
    for (let at = from; at < from + lastsMs; at += world.between(150, 500)) {
      for (let count = world.between(1, 3); count > 0; count--) world.after(at, () => teams.create(webhook));
      world.after(at + world.between(0, 200), () =>
        world.random() < 0.5 ? teams.resize(webhook) : teams.delete(),
      );
    }
  }
  await world.runFor(BUSY_MS);
  world.faulty = false;
  await world.runFor(30_000);
  const giveUpAt = world.now + (config.resync ? scene.patienceMs : PATIENCE_MS);
  for (let wrong = whatIsWrong(scene, teams); wrong && !world.violation; wrong = whatIsWrong(scene, teams)) {
    if (world.now > giveUpAt) return world.violate(ALL_COUNTED, wrong);
    await world.runFor(15_000);
  }
}
