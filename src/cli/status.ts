import { setTimeout as delay } from "node:timers/promises";
import type { Command } from "commander";
import { isTerminal } from "../app/colors.ts";
import { messageOf } from "../kube/errors.ts";
import { examples, flagsOf, shutdownSignal } from "./common.ts";
import { dim, notice, printJson, printLines, red, redraw, withProgress } from "./output.ts";
import { addTargetFlags, type TargetFlags, withOperator } from "./target.ts";

// Each refresh reads every checkpoint, which on AWS is paid for.
const REFRESH_MS = { local: 1000, aws: 10_000 };

async function showStatus(command: Command): Promise<void> {
  const flags = flagsOf<TargetFlags & { watch?: boolean }>(command);
  const [{ readStatus }, { statusLines }] = await Promise.all([
    import("../app/operators/status.ts"),
    import("./views/status.ts"),
  ]);
  await withOperator(flags, async (operator) => {
    if (!flags.watch) {
      const status = await withProgress("Reading the store", () => readStatus(operator));
      return flags.output === "json" ? printJson(status) : printLines(statusLines(status));
    }

    const signal = shutdownSignal();
    let readerLeft = false;
    process.stdout.once("error", () => {
      readerLeft = true;
    });
    while (!signal.aborted && !readerLeft) {
      try {
        const status = await readStatus(operator);
        if (flags.output === "json") printJson(status, { compact: true });
        else if (isTerminal(process.stdout)) redraw(statusLines(status));
        else printLines([dim(`--- ${new Date(status.at).toISOString()}`), ...statusLines(status)]);
      } catch (error) {
        // An outage is when the next refresh is most wanted.
        notice(red("error: "), messageOf(error));
      }
      await delay(flags.aws ? REFRESH_MS.aws : REFRESH_MS.local, undefined, { signal }).catch(() => {});
    }
  });
}

export function register(program: Command): void {
  addTargetFlags(program.command("status"))
    .summary("show shards, watches, backlog and failures")
    .description(
      "Show each shard's objects, backlog, failures and dead letters, and each watch's health. It needs no API server.",
    )
    .option("-w, --watch", "keep it up to date; with -o json, print one line for each refresh")
    .addHelpText(
      "after",
      examples(
        ["shardloop status", 'Beside "shardloop run", in the same directory'],
        ["shardloop status --aws --stage prod --watch", "Follow a deployed stack"],
      ),
    )
    .action((_, command) => showStatus(command));
}
