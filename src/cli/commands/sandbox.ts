import { type Command, Option } from "commander";
import { whenAborted } from "../../base/abort.ts";
import { ShardloopError } from "../../base/errors.ts";
import { shellWord } from "../../base/shell-word.ts";
import type { LogFields, Logger } from "../../engine/index.ts";
import { chooseRunner } from "../../sandbox/tour/choose-runner.ts";
import type { Access, SecondCluster } from "../../sandbox/tour/sandbox.ts";
import type { Narrator } from "../../sandbox/tour/stage.ts";
import { examples, flagsOf, loggerFor, shutdownSignal } from "../common.ts";
import {
  bold,
  count,
  cyan,
  dim,
  green,
  notice,
  print,
  printJson,
  type Text,
  withProgress,
} from "../terminal/output.ts";

const WARNINGS_KEPT = 10;

interface SandboxFlags {
  readonly keep?: boolean;
  readonly aws?: boolean;
  readonly fleet?: boolean;
}

type Write = (...parts: Text[]) => void;

interface Repaired {
  readonly handler: string | undefined;
  readonly change: string;
  readonly outcome: string;
  readonly ms: number;
}

function narrate(write: Write, repairs: Repaired[]): Narrator {
  let handler: string | undefined;
  return {
    chapter(name, title) {
      handler = name;
      write();
      write(bold(name), dim(": ", title));
    },
    say: (text) => (handler === undefined ? write(text) : write("    ", dim(text))),
    changing: (change) => write("  ", cyan("→ "), change),
    repaired(repair) {
      repairs.push({ handler, ...repair });
      write("  ", green("✓ "), repair.outcome, " ", bold(`(${repair.ms} ms)`));
    },
  };
}

/** Keeps the engine's warnings out of the story, and the last few at hand for when the tour fails. */
function recordingLogger(lines: string[]): Logger {
  const record = (fields: LogFields, message: string): void => {
    if (lines.push(`${message} ${JSON.stringify(fields)}`) > WARNINGS_KEPT) lines.shift();
  };
  return { debug() {}, info() {}, warn: record, error: record };
}

function explainFleet(
  write: Write,
  { config, flags }: Access,
  { name, kubeconfig, apiServerPid }: SecondCluster,
): void {
  const shardloop = (...words: string[]): void =>
    write(`  npx shardloop ${[...words, "--config", config].map(shellWord).join(" ")}`);
  write(
    `The tour played on the cluster first. The cluster ${name} has the same examples, and is only observed:`,
  );
  write(`  kubectl --kubeconfig ${shellWord(kubeconfig)} get canaries,hpa --all-namespaces`);
  shardloop("doctor", ...flags);
  shardloop("status", "--cluster", name, ...flags);
  shardloop("pause", "--cluster", "first", ...flags);
  shardloop("manifests", "--cluster", name);
  write(
    `To see an outage in status, freeze the API server of ${name} for 15 s or more, and then let it go on:`,
  );
  write(`  kill -STOP ${apiServerPid}`);
  write(`  kill -CONT ${apiServerPid}`);
}

function explainAccess(write: Write, access: Access): void {
  const { kubeconfig, config, flags, env, second } = access;
  write();
  write("The sandbox stays up, with shardloop running in it. In another terminal:");
  for (const [name, value] of Object.entries({ KUBECONFIG: kubeconfig, ...env })) {
    write(`  export ${name}=${shellWord(value)}`);
  }
  write(
    `  kubectl${second ? ` --kubeconfig ${shellWord(kubeconfig)}` : ""} get canaries,hpa --all-namespaces`,
  );
  for (const words of [["plan"], ["status", ...flags]]) {
    write(`  npx shardloop ${[...words, "--config", config].map(shellWord).join(" ")}`);
  }
  if (second !== undefined) explainFleet(write, access, second);
  write("Without --config, plan and run try your own shardloop.yaml on it.");
  write("The tour's handlers go on running, and its placement undoes yours. dev --sandbox runs yours alone.");
  write(`To stop it and delete everything, press Ctrl-C here or run: kill ${process.pid}`);
}

async function sandbox(command: Command): Promise<void> {
  const flags = flagsOf<SandboxFlags>(command);
  const signal = shutdownSignal();
  const write = flags.output === "json" ? notice : print;
  const warnings: string[] = [];
  const quiet = command.getOptionValueSourceWithGlobals("logLevel") === "default";
  const [{ runSandbox }, { CHAPTERS }, runner, log] = await Promise.all([
    import("../../sandbox/tour/sandbox.ts"),
    import("../../sandbox/tour/chapters/index.ts"),
    chooseRunner(flags),
    quiet ? recordingLogger(warnings) : loggerFor(flags),
  ]);
  const repairs: Repaired[] = [];
  const narrator = narrate(write, repairs);

  async function afterwards(access: Access): Promise<void> {
    const ms = Math.round(performance.now());
    write();
    write(
      bold(
        "shardloop responded to ",
        count(repairs.length, "change"),
        `. The tour took ${(ms / 1000).toFixed(1)} s.`,
      ),
    );
    const kept = flags.keep && { ...access, pid: process.pid };
    if (flags.output === "json") printJson({ repairs, ms, ...kept });
    if (!kept) return;
    explainAccess(write, access);
    // A signal listener does not keep the process alive.
    const keepAlive = setInterval(() => {}, 60_000);
    await whenAborted(signal);
    clearInterval(keepAlive);
  }

  try {
    await runSandbox({ chapters: CHAPTERS, runner, narrator, log, signal, during: withProgress }, afterwards);
  } catch (error) {
    if (signal.aborted)
      throw new ShardloopError("TOUR_INTERRUPTED", "The tour was interrupted. The sandbox is removed.");
    for (const warning of warnings) notice(dim("warning: ", warning));
    throw error;
  }
  write(dim("The sandbox is removed.", flags.keep ? "" : " To try things in it yourself, add --keep."));
}

export function register(program: Command): void {
  program
    .command("sandbox")
    .summary("take the tour, on a throwaway control plane")
    .description(
      "Starts etcd and kube-apiserver, loads the examples, runs every built-in handler in three shards, makes " +
        "changes and times each repair. It uses neither your config nor your kubeconfig, and leaves nothing behind.",
    )
    .option("--keep", "stay up after the tour, until Ctrl-C")
    .option("--aws", "run the packaged Lambda functions against an AWS emulator; no account is used")
    .addOption(
      new Option("--fleet", "add a second cluster, and stay up as with --keep")
        .conflicts("aws")
        .implies({ keep: true }),
    )
    .addHelpText(
      "after",
      examples(
        ["shardloop sandbox", "See each handler repair something"],
        ["shardloop sandbox --keep", "Then try kubectl, plan and status on it from another terminal"],
        ["shardloop sandbox --fleet", "Try one installation that serves two clusters"],
        ["shardloop sandbox --aws", "The same tour through EventBridge, SQS and DynamoDB, emulated"],
      ),
    )
    .action((_flags, command: Command) => sandbox(command));
}
