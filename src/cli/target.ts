import { type Command, InvalidArgumentError, Option } from "commander";
import { parseDuration } from "../base/duration.ts";
import { UsageError } from "../base/errors.ts";
import type { LoadOptions } from "../config/load.ts";
import type { Overrides } from "../config/settings.ts";
import type { Setup } from "../ops/runtime.ts";
import type { RuntimeFlags } from "../runtime/index.ts";
import { type CommonFlags, exitingOnShutdown, nonEmpty } from "./common.ts";

export interface FleetFlags extends RuntimeFlags {
  /** In milliseconds. */
  readonly clusterTimeout?: number;
}

export interface ObjectFlags extends FleetFlags {
  readonly namespace?: string;
}

const MAX_CLUSTER_TIMEOUT_MS = 24 * 3_600_000;

function directory(value: string): string {
  // Commander's own error would quote it, with its password.
  if (/^\s*postgres(ql)?:/.test(value))
    throw new UsageError(
      "STATE_DIR_IS_URL",
      "--state-dir takes a directory. Give a PostgreSQL URL in --store.",
    );
  return nonEmpty(value);
}

export function stateDirOption(): Option {
  return new Option("--state-dir <dir>", "the state of `shardloop run`")
    .argParser(directory)
    .default(".shardloop");
}

export function storeOption(description = "a PostgreSQL store"): Option {
  return new Option("--store <url>", description).argParser(nonEmpty);
}

/** `--state-dir` and `--store`. A flag that names any installation comes before SHARDLOOP_STORE. */
export function addStoreFlags(command: Command): Command {
  const description = "a PostgreSQL store, in place of a state directory (default: $SHARDLOOP_STORE)";
  return command
    .addOption(stateDirOption().conflicts("aws"))
    .addOption(storeOption(description).conflicts(["aws", "stateDir"]))
    .hook("preAction", () => {
      const { aws, store } = command.opts<RuntimeFlags>();
      const url = process.env.SHARDLOOP_STORE;
      if (
        url === undefined ||
        aws ||
        store !== undefined ||
        command.getOptionValueSource("stateDir") === "cli"
      )
        return;
      // Replicas that each fell back on a directory of their own would share no claim.
      if (url.trim() === "")
        throw new UsageError(
          "STORE_URL",
          "SHARDLOOP_STORE is empty. Set it to a PostgreSQL URL, or unset it.",
        );
      command.setOptionValue("store", url);
    });
}

export function watchSelectorOption(): Option {
  return new Option("--watch-label-selector <selector>", "only the handlers' own objects that match");
}

function timeout(text: string): number {
  const ms = parseDuration(text);
  if (!ms || ms > MAX_CLUSTER_TIMEOUT_MS)
    throw new InvalidArgumentError("Write it like 30s or 10m, and at most 24h.");
  return ms;
}

/** For the commands that cover a fleet. */
export function addFleetFlags(command: Command): Command {
  return addRuntimeFlags(command).option(
    "--cluster-timeout <duration>",
    "in a fleet: how long each cluster may take",
    timeout,
  );
}

export function addRuntimeFlags(command: Command): Command {
  return addStoreFlags(command)
    .option("--aws", "use the deployed stack in place of a state directory")
    .option("--stage <stage>", "with --aws: the stack's stage (default: aws.stage)", nonEmpty)
    .option("--region <region>", "with --aws: the stack's region (default: aws.region)", nonEmpty)
    .hook("preAction", () => {
      const { aws, stage, region } = command.opts<RuntimeFlags>();
      if (aws || (stage ?? region) === undefined) return;
      throw new UsageError("FLAG_NEEDS_AWS", "--stage and --region choose a deployed stack. Add --aws.");
    });
}

export function loadSetup(flags: CommonFlags & Overrides, options?: LoadOptions): Promise<Setup> {
  return exitingOnShutdown(async () => {
    const [{ loadConfig }, { toSettings }] = await Promise.all([
      import("../config/load.ts"),
      import("../config/settings.ts"),
    ]);
    const warnings: string[] = [];
    const onWarning = (message: string): void => void warnings.push(message);
    const { config, definitions } = await loadConfig(flags.config, { onWarning, ...options });
    if (warnings.length > 0) {
      // As log lines, since the standard error of `run` is read as JSON.
      const log = (await import("../telemetry/logger.ts")).createLogger({ level: flags.logLevel });
      for (const warning of warnings) log.warn({}, warning);
    }
    return { config, settings: toSettings(config, definitions, flags) };
  });
}

export function namespaceOption(): Option {
  return new Option("-n, --namespace <name>", "the object's namespace (default: the context's)").argParser(
    nonEmpty,
  );
}
