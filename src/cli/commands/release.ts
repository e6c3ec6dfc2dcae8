import type { Command } from "commander";
import { parseDuration } from "../../base/duration.ts";
import { UsageError } from "../../base/errors.ts";
import { namingCluster } from "../../base/suggested-commands.ts";
import type { RuntimeFlags } from "../../runtime/index.ts";
import { type CommonFlags, EXIT, examples, flagsOf } from "../common.ts";
import { connectTo, type Opened, oneListed, withInstallation } from "../installation.ts";
import { addRuntimeFlags } from "../target.ts";
import { confirm } from "../terminal/confirm.ts";
import { count, notice, printJson, printLines, withProgress } from "../terminal/output.ts";

interface ReleaseFlags extends CommonFlags, RuntimeFlags {
  readonly yes?: boolean;
  readonly dryRun?: boolean;
  readonly timeout: string;
  readonly engineGone?: boolean;
}

async function release(opened: Opened, name: string, flags: ReleaseFlags): Promise<void> {
  const [{ Release }, { hookRemoval, requireHandler }, { planLines, summaryLine }, { releaseLines }] =
    await Promise.all([
      import("../../ops/release/release.ts"),
      import("../../ops/names.ts"),
      import("../terminal/views/plan.ts"),
      import("../terminal/views/release.ts"),
    ]);
  const timeoutMs = parseDuration(flags.timeout);
  if (!timeoutMs)
    throw new UsageError(
      "TIMEOUT_INVALID",
      `--timeout ${JSON.stringify(flags.timeout)} is no time to wait. Write it like 90s or 1h.`,
    );
  const { member, operator } = await oneListed(opened, "A release is made in one cluster at a time.");
  const { refuseIfElsewhere } = await import("../../ops/waves.ts");
  refuseIfElsewhere(
    operator.settings,
    name,
    "To take back what it left there, widen the selector, release it, and narrow the selector again.",
  );
  const removal = hookRemoval(operator.settings, name);
  const hooks = removal && namingCluster(removal, operator.settings.fleet && member.name);
  const handler = requireHandler(operator.settings, name, `There is nothing to take back. ${hooks}`);
  const cluster = await connectTo(member, flags, { pin: !flags.dryRun });
  const job = await Release.of(operator, cluster, handler);
  const json = flags.output === "json";

  const preview = await withProgress(`Reading ${cluster.server}`, () => job.preview());
  const previewLines = [...planLines(preview, operator.clock.now()), summaryLine(preview)];
  if (!json) printLines(previewLines);
  if (flags.dryRun) {
    if (preview.summary.failures > 0) process.exitCode = EXIT.failure;
    return json ? printJson(preview) : undefined;
  }
  if (!flags.yes) {
    if (json) for (const line of previewLines) notice(line);
    const where = operator.settings.fleet ? `the cluster ${member.name}` : `the context ${cluster.context}`;
    await confirm(`Pause ${name} and make ${count(preview.changes.length, "change")} in ${where}?`);
  }

  const result = await withProgress(`Pausing ${name}`, (update) =>
    job.run({
      timeoutMs,
      onProgress: (released, waiting) => update(`Released ${released}, with ${waiting} to go`),
    }),
  );
  if (result.left.length > 0) process.exitCode = EXIT.failure;
  if (json) printJson({ handler: name, paused: true, ...result });
  else printLines(releaseLines(name, result, operator.settings.fleet && member.name, hooks));
}

export function register(program: Command): void {
  addRuntimeFlags(program.command("release"))
    .summary("take back what a handler added")
    .description(
      "Preview, then take back, what a handler added to objects, such as placements and finalizers, for a " +
        "clean uninstall. It writes with your credentials, in observe mode too, and leaves the handler paused.",
    )
    .argument("<handler>", "one that is still in the config")
    .option("-y, --yes", "do not ask")
    .option("--dry-run", "only preview")
    .option("--timeout <duration>", "how long to wait for objects that take turns, such as rollouts", "30m")
    .option("--engine-gone", "go ahead with an empty --state-dir: no engine is left to pause")
    .addHelpText(
      "after",
      examples(
        ["shardloop release placement --dry-run", "See what would be taken back"],
        ["shardloop release placement --aws --yes", "Take it back, before removing the stack"],
      ),
    )
    .action((name: string, _, command) => {
      const flags = flagsOf<ReleaseFlags>(command);
      const otherwise = " If the engine and its state are gone for good, add --engine-gone.";
      return withInstallation(flags, (opened) => release(opened, name, flags), {
        create: flags.engineGone,
        otherwise,
      });
    });
}
