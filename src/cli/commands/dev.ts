import { rmSync } from "node:fs";
import { mkdtemp } from "node:fs/promises";
import { tmpdir } from "node:os";
import { extname, join, relative } from "node:path";
import type { Command } from "commander";
import { UsageError } from "../../base/errors.ts";
import { shellWord } from "../../base/shell-word.ts";
import type { Loaded } from "../../sandbox/dev/messages.ts";
import type { ControlPlane } from "../../testing/control-plane.ts";
import { examples, flagsOf, nonEmpty, shutdownSignal } from "../common.ts";
import { watchSelectorOption } from "../target.ts";
import { bold, dim, notice, red, withProgress, yellow } from "../terminal/output.ts";

/** Apart from that of `run`, and within what a project already ignores. */
const APPLY_STATE_DIR = join(".shardloop", "dev");

interface DevFlags {
  readonly apply?: boolean;
  readonly sandbox?: boolean;
  readonly stateDir?: string;
  readonly watchLabelSelector?: string;
}

function onLoaded({ server, modes, warnings }: Loaded, changed: readonly string[]): void {
  const handlers = Object.entries(modes).map(([name, mode]) => `${name} (${mode})`);
  const files = changed.map((path) => relative(".", path)).join(", ");
  if (changed.length === 0)
    notice(bold("Running "), `${handlers.join(", ")} on ${server}. Save a file to reload.`);
  else notice(bold("Reloaded "), handlers.join(", "), dim(` after a change to ${files}`));
  for (const warning of warnings) notice(yellow("warning: "), warning);
}

function onError(message: string, isStillRunning: boolean): void {
  const [first = "", ...rest] = message.split("\n");
  notice(red("error: "), first);
  for (const line of rest) notice(line);
  notice(
    dim(
      isStillRunning
        ? "The last good build is still running."
        : "Nothing is running. Save a file to try again.",
    ),
  );
}

async function startSandbox(signal: AbortSignal): Promise<ControlPlane> {
  const { startControlPlane } = await import("../../testing/control-plane.ts");
  const plane = await withProgress("Starting etcd and kube-apiserver", () => startControlPlane({ signal }));
  notice("A throwaway cluster is up. Effects still reach the real world. In another terminal:");
  notice(`  export KUBECONFIG=${shellWord(plane.kubeconfig)}`);
  return plane;
}

async function temporaryDirectory(): Promise<string> {
  const directory = await mkdtemp(join(tmpdir(), "shardloop-dev-"));
  process.once("exit", () => rmSync(directory, { recursive: true, force: true }));
  return directory;
}

async function dev(command: Command): Promise<void> {
  const flags = flagsOf<DevFlags>(command);
  const { config, apply, sandbox, context, watchLabelSelector } = flags;
  if (sandbox && (flags.kubeconfig ?? context) !== undefined) {
    throw new UsageError(
      "FLAGS_CONFLICT",
      "--sandbox starts a cluster of its own. Leave out --kubeconfig and --context.",
    );
  }
  const stop = shutdownSignal();
  const [{ EditLoop }, { readConfigText }] = await Promise.all([
    import("../../sandbox/dev/edit-loop.ts"),
    import("../../config/file.ts"),
  ]);
  // A mistyped path is not worth waiting at.
  await readConfigText(config);
  // What is deleted from a real cluster must stay restorable.
  const stateDir = flags.stateDir ?? (apply && !sandbox ? APPLY_STATE_DIR : await temporaryDirectory());
  const logLevel =
    command.getOptionValueSourceWithGlobals("logLevel") === "default" ? "warn" : flags.logLevel;
  let plane: ControlPlane | undefined;
  try {
    plane = sandbox ? await startSandbox(stop) : undefined;
    const kubeconfig = plane?.kubeconfig ?? flags.kubeconfig;
    notice(dim(`For explain and status: --state-dir ${shellWord(stateDir)}`));
    await new EditLoop({
      build: {
        config,
        kubeconfig,
        context,
        stateDir,
        watchLabelSelector,
        mode: apply || sandbox ? "apply" : "observe",
        sandbox,
        cluster: flags.cluster,
      },
      program: {
        module: new URL(`../dev-build${extname(import.meta.url)}`, import.meta.url),
        args: [flags.output, logLevel],
      },
      installCrds: async (crds) => plane?.apply(crds),
      onLoaded,
      onError,
    }).run(stop);
  } catch (error) {
    if (!stop.aborted) throw error;
  } finally {
    await plane?.stop();
  }
}

export function register(program: Command): void {
  program
    .command("dev")
    .summary("run, reload on save, and show each decision")
    .description(
      "Run the handlers, print their decisions as plan does, and reload when the config or their code is saved. " +
        "After an error the last good build goes on. It writes nothing without --apply or --sandbox, whatever " +
        "the config's mode says.",
    )
    .option("--apply", "make the changes, in the cluster of your kube context")
    .option("--sandbox", "make the changes, on a throwaway control plane with your kinds' CRDs")
    .option(
      "--state-dir <dir>",
      `the store (default: a temporary one, or with --apply ${APPLY_STATE_DIR})`,
      nonEmpty,
    )
    .addOption(watchSelectorOption())
    .addHelpText(
      "after",
      examples(
        ["shardloop dev --context staging", "See what each edit would do to real objects"],
        ["shardloop dev --sandbox", "Let the handlers act, with no cluster of your own"],
      ),
    )
    .action((_, command) => dev(command));
}
