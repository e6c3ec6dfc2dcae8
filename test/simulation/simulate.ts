import { ADMISSION_RUN, runAdmission } from "./admission/index.ts";
import { assertion, assertions } from "./assertion.ts";
import { checks } from "./checks/index.ts";
import { expectPromptWork } from "./checks/promptness.ts";
import { ENFORCED_RUNS, runEnforcedQuotas } from "./enforced-quotas/index.ts";
import { faults } from "./faults/index.ts";
import { features } from "./features/index.ts";
import { FLEET_RUNS, runFleet } from "./fleet/index.ts";
import { GeneratedHandler } from "./handlers.ts";
import { Installation } from "./installation.ts";
import { QUOTA_RUNS, runQuotas } from "./quotas/index.ts";
import { FAULTS_MS, Scene } from "./scene.ts";
import { createApps, editApp } from "./users.ts";
import { World } from "./world.ts";

export { assertions };

const CONVERGENCE = assertion(1, "convergence");

const HANDLER_NAMES = ["red", "green", "blue"];
const LOOK_EVERY_MS = 20_000;
/** Long enough for two runs of resync, and for three polls. */
const QUIET_MS = 125_000;

export interface Options {
  /** Exactly these features and faults, at full strength, in place of a random choice. */
  with?: readonly string[];
  /** The one assertion that counts. */
  only?: string;
  trace?(line: string): void;
}

export interface SimulationResult {
  violation: string | undefined;
  /** How often each fault struck, and how many handlers had each feature. */
  counts: Record<string, number>;
  /** Whether the run had to converge with no resync at all. */
  withoutResync: boolean;
}

/** Each seed leaves most features and faults out, so that one does not always mask another. */
function compose(scene: Scene, wanted: Options["with"]): void {
  const { world } = scene;
  const unknown = wanted?.find((name) => ![...features, ...faults].some((known) => known.name === name));
  if (unknown) throw new Error(`There is no feature or fault named "${unknown}".`);
  // Each has its own dice, so a new feature or fault changes only the seeds that have it.
  const isChosen = ({ name, share }: { name: string; share: number }, by: string) =>
    share === 1 || (wanted?.includes(name) ?? world.diceFor(`${by} has ${name}`).random() < share);
  for (const name of HANDLER_NAMES.slice(0, world.pick([1, 1, 1, 2, 2, 3]))) {
    const handler = new GeneratedHandler(scene, name);
    const shuffled = features
      .filter((feature) => isChosen(feature, name))
      .map((feature) => ({ feature, place: world.random() }))
      .sort((a, b) => a.place - b.place);
    for (const { feature } of shuffled) {
      if (feature.once && scene.handlers.some(({ behaviours }) => behaviours.has(feature.name))) continue;
      handler.behaviours.set(feature.name, feature.join(scene, handler));
      world.count(`handlers with ${feature.name}`);
    }
    scene.handlers.push(handler);
    world.trace(() => `${name} has ${[...handler.behaviours.keys()].join(", ")}`);
  }
  for (const fault of faults.filter((one) => isChosen(one, "the run"))) {
    world.trace(() => `fault: ${fault.name}`);
    fault.inject(scene, wanted ? 1 : world.random() ** 2);
  }
}

function planEdits(scene: Scene): void {
  const { world, edits } = scene;
  createApps(scene);
  for (const edit of edits) for (let count = 0; count < 3; count++) edit();
  // An App's own change repairs all of it, and would hide the loss of a part.
  const appShare = edits.length === 0 ? 1 : world.pick([0, 0.1, 0.35]);
  const burstMs = world.pick([20, 150, 600]);
  for (let count = world.between(8, 32); count > 0; count--) {
    // In bursts, so that changes arrive while their object is being reconciled.
    const at = world.between(0, 4) * (FAULTS_MS / 5) + 15_000 + world.between(0, burstMs);
    world.after(at, () => (world.random() < appShare ? editApp(scene) : world.pick(edits)()));
  }
}

function whatIsWrong(scene: Scene): string | undefined {
  for (const expectation of scene.expectations) {
    const wrong = expectation();
    if (wrong !== undefined) return wrong;
  }
  return undefined;
}

/** Waits until all is right at two looks in a row, with nothing under way. */
async function expectConvergence(scene: Scene, installation: Installation): Promise<void> {
  const { world } = scene;
  const startedAt = world.now;
  for (let goodLooks = 0; goodLooks < 2 && world.violation === undefined; ) {
    // Looks at a fixed interval could each meet a polling handler at its work.
    await world.runFor(LOOK_EVERY_MS + (world.now - startedAt > scene.patienceMs / 2 ? 3000 : 0));
    const underWay = installation.whatIsUnderWay();
    const wrong = whatIsWrong(scene) ?? underWay;
    goodLooks = wrong === undefined ? goodLooks + 1 : 0;
    if (wrong && world.now - startedAt > scene.patienceMs) return world.violate(CONVERGENCE, wrong);
  }
}

async function run(scene: Scene, options: Options): Promise<void> {
  const { world } = scene;
  compose(scene, options.with);
  for (const check of checks) check(scene);
  planEdits(scene);
  const installation = new Installation(scene);
  await world.runFor(FAULTS_MS);
  world.faulty = false;
  world.trace(() => "the faults stop");
  scene.emit("faultsStopped");
  await expectConvergence(scene, installation);
  if (world.violation !== undefined) return;

  world.trace(() => "all is right");
  scene.emit("quietBegan");
  await world.runFor(QUIET_MS);
  const waiting = [...installation.queues.messages].map(({ request }) => request);
  scene.emit("quietEnded", QUIET_MS, waiting);
  const wrong = whatIsWrong(scene);
  if (wrong !== undefined) world.violate(CONVERGENCE, `it did not last: ${wrong}`);
  await expectPromptWork(scene);
}

/** Runs the real engine on a virtual clock: through faults, then until all is right, and then at rest. */
export async function simulate(seed: number, options: Options = {}): Promise<SimulationResult> {
  const world = new World(seed, options.trace);
  world.only = options.only;
  const scene = new Scene(world);
  const { stackTraceLimit } = Error;
  // Stacks would take a tenth of the time.
  if (!options.trace) Error.stackTraceLimit = 0;
  try {
    const [first = ""] = options.with ?? [];
    if (QUOTA_RUNS.includes(first)) await runQuotas(scene, options.with!);
    else if (ENFORCED_RUNS.includes(first)) await runEnforcedQuotas(scene, options.with!);
    else if (FLEET_RUNS.includes(first)) await runFleet(scene, options.with!);
    else if (first === ADMISSION_RUN) await runAdmission(scene);
    else await run(scene, options);
  } finally {
    Error.stackTraceLimit = stackTraceLimit;
  }
  return { violation: world.violation, counts: world.faults, withoutResync: !scene.config.resync };
}
