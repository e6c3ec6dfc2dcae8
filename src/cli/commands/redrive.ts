import type { Command } from "commander";
import type { RuntimeFlags } from "../../runtime/index.ts";
import { examples, flagsOf } from "../common.ts";
import { oneListed, warnIfStopped, withInstallation } from "../installation.ts";
import { addRuntimeFlags } from "../target.ts";
import { count, printJson, printLines, withProgress } from "../terminal/output.ts";

async function returnDeadLetters(only: string | undefined, command: Command): Promise<void> {
  const flags = flagsOf<RuntimeFlags>(command);
  const { redrive } = await import("../../ops/requests.ts");
  await withInstallation(flags, async (opened) => {
    const cluster =
      opened.whole.settings.fleet && !opened.coversFleet ? (await oneListed(opened)).member.name : undefined;
    const shards = await withProgress("Returning dead letters", () => redrive(opened.whole, only, cluster));
    const lines = shards.flatMap(({ shard, moved }) =>
      moved === 0 ? [] : `Returned ${count(moved, "dead letter")} to the shard ${shard}.`,
    );
    if (flags.output === "json") printJson({ shards });
    else
      printLines(
        lines.length > 0
          ? lines
          : [`There are no dead letters${cluster === undefined ? "" : ` of ${cluster}`}.`],
      );
    if (lines.length > 0)
      await warnIfStopped(
        opened,
        (await opened.members()).filter(({ removed }) => !removed),
      );
  });
}

export function register(program: Command): void {
  addRuntimeFlags(program.command("redrive"))
    .summary("return dead letters to their queue")
    .description(
      "Return the requests that could not be handled to their shard's queue. Mend the cause first.",
    )
    .argument("[shard]", "default: every shard")
    .addHelpText(
      "after",
      examples(["shardloop redrive shard1 --aws", "After an outage of one shard's function"]),
    )
    .action((shard, _, command) => returnDeadLetters(shard, command));
}
