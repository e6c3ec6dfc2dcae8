import type { Command } from "commander";
import { UsageError } from "../../base/errors.ts";
import type { Pauses } from "../../engine/index.ts";
import type { RuntimeFlags } from "../../runtime/index.ts";
import { examples, flagsOf, nonEmpty } from "../common.ts";
import { type Opened, oneListed, withInstallation } from "../installation.ts";
import { addRuntimeFlags } from "../target.ts";
import { notice, print, printJson, withProgress, yellow } from "../terminal/output.ts";
import { pausedHookLines } from "../terminal/views/hooks.ts";

/** A pause needs no handler's code, and is most wanted when that is broken. */
function onBrokenHandlers({ message }: Error): void {
  for (const line of message.split("\n")) notice(yellow("warning: "), line);
}

async function pauseIn(
  opened: Opened,
  handler: string | undefined,
  reason: string | undefined,
): Promise<Pauses> {
  if (opened.coversFleet) {
    const { pauseFleet } = await import("../../ops/fleet/pause.ts");
    return pauseFleet(opened.whole, opened.members, { handler, reason });
  }
  const [{ pause }, { operator }] = await Promise.all([
    import("../../ops/pause/pause.ts"),
    oneListed(opened),
  ]);
  return pause(operator, handler, reason).catch(async (error: unknown) => {
    // Only now, since an engine with an earlier config may still run it there.
    if (error instanceof UsageError)
      (await import("../../ops/waves.ts")).refuseIfElsewhere(operator.settings, handler);
    throw error;
  });
}

function pauseWrites(handler: string | undefined, command: Command): Promise<void> {
  const flags = flagsOf<RuntimeFlags & { reason?: string }>(command);
  return withInstallation(
    flags,
    async (opened) => {
      const pauses = await withProgress("Waiting until every worker knows", () =>
        pauseIn(opened, handler, flags.reason),
      );
      if (flags.output === "json") return printJson({ pauses });
      const cluster = opened.whole.settings.fleet && flags.cluster;
      const where = opened.coversFleet ? " in the whole fleet" : cluster ? ` in ${cluster}` : "";
      const resume = `shardloop resume${handler ? ` ${handler}` : ""}${cluster ? ` --cluster ${cluster}` : ""}`;
      print(`Paused ${handler ?? "every handler"}${where}: no new write starts until "${resume}".`);
      for (const line of pausedHookLines(opened.whole.settings, handler)) print(line);
    },
    { onBrokenHandlers },
  );
}

export function register(program: Command): void {
  addRuntimeFlags(program.command("pause"))
    .summary("stop writes, with no deploy")
    .description(
      "Stop the writes of one handler or all, within seconds. Watching and deciding go on, and the pause " +
        'outlasts restarts. To pause one object, annotate it with shardloop.dev/paused="true".',
    )
    .argument("[handler]", "default: every handler")
    .option("--reason <text>", "shown by status and explain", nonEmpty)
    .addHelpText(
      "after",
      examples(
        ['shardloop pause --aws --reason "incident in progress"', "Stop every write"],
        ["shardloop pause hpa-cleanup", "Stop one handler's writes"],
        ["shardloop pause --cluster eu", "Stop one cluster's writes, and not the whole fleet's"],
      ),
    )
    .action((handler, _, command) => pauseWrites(handler, command));
}
