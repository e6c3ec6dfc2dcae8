import { messageOf, ShardloopError } from "../../base/errors.ts";
import { crdsOf } from "../../config/crd/generate.ts";
import { kindsServed } from "../../config/crd/kinds-served.ts";
import { connectKubeconfig } from "../../kube/auth/kubeconfig.ts";
import type { ControlPlane } from "../control-plane.ts";
import { Driver } from "./driver.ts";
import type { EffectRun } from "./effects.ts";
import { differences, type EndState, endStateOf } from "./end-state.ts";
import { ScenarioHooks } from "./hooks.ts";
import { describeWrite } from "./journal.ts";
import { RunScope } from "./run-scope.ts";
import { Scenario, settingsFor } from "./scenario.ts";
import type { Fault, ScenarioOptions, Write } from "./types.ts";

const RIGHTLY_DIFFERS =
  "If a field may rightly differ between runs, as a generated password does, leave it out with the option normalize(object).";

type Script = (t: Scenario) => Promise<void>;

/**
 * Runs a handler with the real engine, in a namespace of its own. With `faults` the script is run
 * again for each fault, and must pass every time and leave the same objects.
 */
export async function runScenario(
  plane: ControlPlane,
  options: ScenarioOptions,
  script: Script,
): Promise<void> {
  // A mistake in the options is told before anything is installed.
  const kinds = kindsServed(settingsFor(options));
  await plane.apply(crdsOf(kinds).map(({ manifest }) => manifest));
  const clean = await runOnce(plane, options, script, undefined);
  if (!options.faults) return;
  for (const fault of faultsFor(clean)) {
    const { endState } = await runOnce(plane, options, script, fault).catch((error: unknown) => {
      throw new ShardloopError("FAULT_NOT_SURVIVED", `With ${fault.name}: ${messageOf(error)}`, {
        cause: error,
      });
    });
    const lines = differences(clean.endState, endState).map((line) => `  ${line}`);
    if (lines.length === 0) continue;
    const heading = `With ${fault.name}, the cluster ends up different:`;
    throw new ShardloopError("FAULT_NOT_SURVIVED", [heading, ...lines, RIGHTLY_DIFFERS].join("\n"));
  }
}

interface Run {
  readonly writes: readonly Write[];
  readonly effects: readonly EffectRun[];
  readonly endState: EndState;
}

function faultsFor({ writes, effects }: Run): Fault[] {
  return [
    ...writes.map((write, index) => ({
      name: `a crash after write ${index + 1} (${describeWrite(write)})`,
      crashAfterWrite: index + 1,
    })),
    ...effects.map(({ reason }, index) => ({
      name: `a crash after effect ${index + 1} (${reason})`,
      crashAfterEffect: index + 1,
    })),
    { name: "duplicated events", events: "duplicated" },
    { name: "lost events", events: "lost" },
  ];
}

async function runOnce(
  plane: ControlPlane,
  options: ScenarioOptions,
  script: Script,
  fault: Fault | undefined,
): Promise<Run> {
  const settings = settingsFor(options);
  const scope = await RunScope.create(plane.cluster);
  const { kubeconfig } = options;
  const own = kubeconfig === undefined ? undefined : await connectKubeconfig({ kubeconfig });
  const driver = new Driver(scope, own ?? plane.cluster, settings, fault);
  const hooks = new ScenarioHooks(plane.cluster, scope);
  try {
    await hooks.serve(driver.engine(), options);
    try {
      await script(new Scenario({ plane, scope, driver, hooks }, options, fault?.name));
    } catch (error) {
      if (!options.allowFailedReviews) hooks.requireNoFailures(error);
      throw error;
    }
    if (!options.allowFailedReviews) hooks.requireNoFailures();
    const objects = options.faults ? await scope.objects() : [];
    const kept = objects.flatMap((object) =>
      options.normalize ? (options.normalize(object) ?? []) : object,
    );
    return {
      writes: driver.journal.writes,
      effects: driver.effects.done,
      endState: endStateOf(kept, scope.namespace),
    };
  } finally {
    await driver.kill();
    await hooks.close();
    await own?.close();
    await scope.clear();
  }
}
