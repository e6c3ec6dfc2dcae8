import { setImmediate } from "node:timers/promises";
import { type Command, InvalidArgumentError, Option } from "commander";
import { exitSoon } from "../base/exit.ts";
import { logStrayErrors } from "../config/stray-errors.ts";
import type { Logger } from "../engine/index.ts";
import type { LogLevel } from "../telemetry/logger.ts";

export const EXIT = { failure: 1, usage: 2, changes: 3 } as const;

export interface CommonFlags {
  readonly config: string;
  readonly kubeconfig?: string;
  readonly context?: string;
  readonly cluster?: string;
  readonly output: "text" | "json";
  readonly logLevel: LogLevel;
}

/** An unset shell variable gives an empty value, which must not quietly mean the default. */
export function nonEmpty(value: string): string {
  if (value.trim() === "") throw new InvalidArgumentError("It must not be empty.");
  return value;
}

export function addCommonFlags(program: Command): void {
  const levels: LogLevel[] = ["debug", "info", "warn", "error"];
  program
    .addOption(
      new Option("--config <file>", "the config file")
        .argParser(nonEmpty)
        .default(process.env.SHARDLOOP_CONFIG || "shardloop.yaml", "$SHARDLOOP_CONFIG, then shardloop.yaml"),
    )
    .option("--kubeconfig <file>", "the kubeconfig (default: as kubectl)", nonEmpty)
    .option(
      "--context <name>",
      "the kubeconfig context (default: cluster.context, then the current one)",
      nonEmpty,
    )
    .option("--cluster <name>", "only this cluster of a fleet", nonEmpty)
    .addOption(
      new Option("-o, --output <format>", "the format of results").choices(["text", "json"]).default("text"),
    )
    .addOption(new Option("--log-level <level>", "the least to log").choices(levels).default("info"));
}

/** A command's own flags together with the common ones, wherever on the line they stood. */
export function flagsOf<Own extends object = object>(command: Command): CommonFlags & Own {
  return command.optsWithGlobals<CommonFlags & Own>();
}

/** For `.addHelpText("after", ...)`. Each example is a command line and what it does. */
export function examples(...entries: (readonly [commandLine: string, meaning: string])[]): string {
  const blocks = entries.map(([commandLine, meaning]) => `  # ${meaning}\n  ${commandLine}`);
  return `\nExamples:\n${blocks.join("\n\n")}`;
}

export async function loggerFor({ logLevel }: CommonFlags): Promise<Logger> {
  const { createLogger } = await import("../telemetry/logger.ts");
  const log = createLogger({ level: logLevel });
  logStrayErrors(log);
  return log;
}

const shutdown = new AbortController();

/** Aborts on the first SIGINT or SIGTERM, so that the command can finish cleanly. A second exits at once. */
export function shutdownSignal(): AbortSignal {
  for (const [signal, exitCode] of Object.entries({ SIGINT: 130, SIGTERM: 143 })) {
    process.on(signal, () => (shutdown.signal.aborted ? exitSoon(exitCode) : shutdown.abort()));
  }
  return shutdown.signal;
}

/** Ctrl-C also kills the process that compiles handlers, and that failure can be heard before the signal. */
export async function wasInterrupted(): Promise<boolean> {
  await setImmediate();
  return shutdown.signal.aborted;
}

/** For work that comes before anything needs finishing: the first signal ends the command, and quietly. */
export async function exitingOnShutdown<T>(work: () => Promise<T>): Promise<T> {
  const exit = (): never => process.exit(0);
  if (shutdown.signal.aborted) exit();
  shutdown.signal.addEventListener("abort", exit);
  try {
    return await work();
  } catch (error) {
    if (await wasInterrupted()) exit();
    throw error;
  } finally {
    shutdown.signal.removeEventListener("abort", exit);
  }
}

export function addStackFlags(command: Command): Command {
  return command
    .option("--stage <name>", "the stack's stage (default: aws.stage)", nonEmpty)
    .option("--region <name>", "the stack's region (default: aws.region, then $AWS_REGION)", nonEmpty);
}
