import { setFlagsFromString } from "node:v8";
import type { Command } from "commander";
import { UsageError } from "../../base/errors.ts";
import type { Overrides } from "../../config/settings.ts";
import { connectorFor } from "../../runtime/connect.ts";
import { discoveryFor } from "../../runtime/discover.ts";
import { chooseRuntime, type RuntimeFlags } from "../../runtime/index.ts";
import { type AdmissionFlags, addAdmissionFlags, admissionOptions } from "../admission-flags.ts";
import { examples, flagsOf, loggerFor, nonEmpty, shutdownSignal } from "../common.ts";
import { addStoreFlags, loadSetup, watchSelectorOption } from "../target.ts";
import { withProgress } from "../terminal/output.ts";

interface RunFlags extends RuntimeFlags, Overrides, AdmissionFlags {
  readonly metricsAddr?: string;
  readonly shard?: readonly string[];
}

async function run(command: Command): Promise<void> {
  const flags = flagsOf<RunFlags>(command);
  if (flags.shard !== undefined && flags.store === undefined) {
    throw new UsageError(
      "FLAG_NEEDS_STORE",
      "--shard leaves the other shards to other replicas, which must share a store. Add --store.",
    );
  }
  // On a large machine V8 lets garbage grow to three times what is in use, and the first lists make much of it.
  setFlagsFromString("--heap-growing-percent=100");
  const stop = shutdownSignal();
  const [setup, log, { runEngine }] = await Promise.all([
    loadSetup(flags),
    loggerFor(flags),
    import("../../ops/run/run.ts"),
  ]);
  await runEngine(
    {
      settings: setup.settings,
      runtime: await chooseRuntime(flags, setup),
      log,
      metricsAddr: flags.metricsAddr,
      admission: await admissionOptions(flags, setup, log),
      shards: flags.shard,
      connect: connectorFor(flags, setup),
      discover: discoveryFor(setup.config),
      during: withProgress,
    },
    stop,
  );
}

export function register(program: Command): void {
  const command = addStoreFlags(program.command("run"))
    .summary("run the whole system in this process")
    .description(
      "Watch the cluster and reconcile it, with the queues and the store in this process. " +
        "With --store they are in PostgreSQL, and any number of replicas share the work. " +
        "SIGINT or SIGTERM lets the reconciles under way finish; a second one stops at once.",
    )
    .option(
      "--shard <name>",
      "with --store: work on this shard only; may be repeated (default: all)",
      (name: string, earlier: readonly string[] = []) => [...earlier, nonEmpty(name)],
    )
    .addOption(watchSelectorOption())
    .option("--dry-run", "observe mode for every handler: report, and write nothing to the cluster")
    .option(
      "--metrics-addr <host:port>",
      "serve /metrics, /healthz, /livez and /readyz (default: off)",
      nonEmpty,
    );
  addAdmissionFlags(command)
    .addHelpText(
      "after",
      examples(
        ["shardloop run --dry-run", "Log what would be done"],
        ["shardloop run --metrics-addr 127.0.0.1:8080", "Run for real, with metrics"],
        ["shardloop run --store postgres://shardloop@db/shardloop", "One of several replicas"],
        [
          "shardloop run --watch-label-selector sharding.fluxcd.io/shard=shard1 --state-dir shard1",
          "Take one share of the objects, and leave the rest to other processes",
        ],
      ),
    )
    .action(() => run(command));
}
