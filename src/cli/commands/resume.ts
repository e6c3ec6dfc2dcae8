import type { Command } from "commander";
import type { Pauses } from "../../engine/index.ts";
import type { FleetResumed } from "../../ops/fleet/pause.ts";
import type { Resumed } from "../../ops/pause/pause.ts";
import { type CommonFlags, EXIT, examples, flagsOf } from "../common.ts";
import { acrossFleet, type Opened, oneListed, withInstallation } from "../installation.ts";
import { addFleetFlags, type FleetFlags } from "../target.ts";
import { count, notice, print, printJson, red, withProgress } from "../terminal/output.ts";
import { resumedHookLines } from "../terminal/views/hooks.ts";

const WAITING = "Waiting until every worker knows";

async function resumeIn(
  opened: Opened,
  handler: string | undefined,
  flags: CommonFlags & FleetFlags,
): Promise<Resumed & Partial<FleetResumed>> {
  if (opened.coversFleet) {
    const [{ resumeFleet }, members] = await Promise.all([
      import("../../ops/fleet/pause.ts"),
      opened.members(),
    ]);
    return acrossFleet(WAITING, flags, (options) =>
      resumeFleet(opened.whole, members, { ...options, handler }),
    );
  }
  const [{ resume }, { operator }] = await Promise.all([
    import("../../ops/pause/pause.ts"),
    oneListed(opened),
  ]);
  return withProgress(WAITING, () => resume(operator, handler));
}

/** `cluster` is that of a fleet, whose pauses these are. */
function printStaying(pauses: Pauses, cluster: string | undefined): void {
  for (const [name, { reason, fleet }] of Object.entries(pauses)) {
    const [subject, argument] = name === "*" ? ["Every handler", ""] : [name, ` ${name}`];
    const where = fleet ? " in the whole fleet" : cluster ? ` in ${cluster}` : "";
    const flag = cluster && !fleet ? ` --cluster ${cluster}` : "";
    print(
      `${subject} stays paused${where}${reason ? ` (${reason})` : ""}, until "shardloop resume${argument}${flag}".`,
    );
  }
}

function resumeWrites(handler: string | undefined, command: Command): Promise<void> {
  const flags = flagsOf<FleetFlags>(command);
  return withInstallation(flags, async (opened) => {
    const result = await resumeIn(opened, handler, flags);
    const { resumed, pauses, requested, clusters = [] } = result;
    for (const { name, error } of clusters.filter((one) => one.error !== undefined)) {
      notice(
        red("error: "),
        `${name}: its held objects wait for resync or "shardloop reconcile --all --cluster ${name}". ${error}`,
      );
      process.exitCode = EXIT.failure;
    }
    if (flags.output === "json") return printJson(result);
    const isHeld = [pauses, ...clusters.map((one) => one.pauses ?? {})].some(
      (left) => Object.keys(left).length > 0,
    );
    if (resumed.length > 0)
      print(`Resumed ${resumed.join(", ")}, and asked again for ${count(requested, "held object")}.`);
    else
      print(
        opened.whole.settings.fleet && isHeld ? "No writes were resumed." : "There was nothing to resume.",
      );
    for (const line of resumedHookLines(opened.whole.settings, resumed)) print(line);
    printStaying(pauses, opened.whole.settings.fleet && flags.cluster);
    for (const { name, pauses: own = {} } of clusters) printStaying(own, name);
  });
}

export function register(program: Command): void {
  addFleetFlags(program.command("resume"))
    .summary("restart writes")
    .description("Lift a pause, and ask again for the objects that it held.")
    .argument("[handler]", "default: every handler that has not been released")
    .addHelpText("after", examples(["shardloop resume hpa-cleanup --aws", "Let one handler write again"]))
    .action((handler, _, command) => resumeWrites(handler, command));
}
