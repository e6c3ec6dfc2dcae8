import type { Command } from "commander";
import { UsageError } from "../../base/errors.ts";
import type { Diagnosis } from "../../ops/doctor/diagnose.ts";
import type { FleetDiagnosis } from "../../ops/fleet/doctor.ts";
import type { Setup } from "../../ops/runtime.ts";
import type { SmokeReport } from "../../ops/smoke/installation.ts";
import { connectorFor } from "../../runtime/connect.ts";
import { discoveryFor } from "../../runtime/discover.ts";
import { chooseRuntime, type RuntimeFlags } from "../../runtime/index.ts";
import { type CommonFlags, EXIT, examples, flagsOf } from "../common.ts";
import { acrossFleet, memberLister } from "../installation.ts";
import { addFleetFlags, type FleetFlags, loadSetup } from "../target.ts";
import { printJson, printLines, withProgress } from "../terminal/output.ts";

async function examine(flags: CommonFlags & FleetFlags): Promise<Diagnosis | FleetDiagnosis> {
  const { diagnose, diagnoseBrokenConfig } = await import("../../ops/doctor/diagnose.ts");
  let setup: Setup;
  try {
    setup = await loadSetup(flags);
  } catch (error) {
    process.exitCode = error instanceof UsageError ? EXIT.usage : EXIT.failure;
    return diagnoseBrokenConfig(error);
  }
  const { runWebhookAddress } = await import("../../runtime/webhook-address.ts");
  const list = await memberLister(flags, setup);
  const options = {
    configFile: flags.config,
    settings: setup.settings,
    runtime: await chooseRuntime(flags, setup),
    webhooks: flags.aws ? undefined : runWebhookAddress(setup.config),
  };
  if (setup.settings.fleet !== undefined) {
    const [{ diagnoseFleet }, { listed }] = await Promise.all([
      import("../../ops/fleet/doctor.ts"),
      import("../../ops/fleet/members.ts"),
    ]);
    const diagnosis = await acrossFleet("Checking", flags, (each) =>
      diagnoseFleet({
        ...options,
        ...each,
        kubeconfig: flags.kubeconfig,
        isNarrowed: flags.cluster !== undefined,
        discover: discoveryFor(setup.config),
        async members(state, discovered) {
          const members = await list(state?.store, state?.clock, discovered);
          return flags.cluster === undefined ? listed(members) : members;
        },
      }),
    );
    if (!diagnosis.ok) process.exitCode = EXIT.failure;
    return diagnosis;
  }
  const connect = connectorFor(flags, setup);
  const diagnosis = await withProgress("Checking", () =>
    diagnose({ ...options, connect: () => connect(undefined) }),
  );
  if (diagnosis.checks.some(({ status }) => status === "failed")) process.exitCode = EXIT.failure;
  return diagnosis;
}

async function smoke(flags: CommonFlags & RuntimeFlags & { cluster?: string }): Promise<SmokeReport> {
  const { brokenConfigReport, smokeTest } = await import("../../ops/smoke/installation.ts");
  try {
    // A warning quotes the config, and would be pasted with the report.
    const setup = await loadSetup(flags, { onWarning() {} });
    const runtime = await chooseRuntime(flags, setup);
    const report = await withProgress("Waiting for the shards", () =>
      smokeTest(setup.settings, runtime, { cluster: flags.cluster }),
    );
    if (!report.ok) process.exitCode = EXIT.failure;
    return report;
  } catch (error) {
    process.exitCode = error instanceof UsageError ? EXIT.usage : EXIT.failure;
    return brokenConfigReport(flags.config);
  }
}

export function register(program: Command): void {
  addFleetFlags(program.command("doctor"))
    .summary("check the config, cluster, permissions and AWS")
    .description(
      "Check the config, the connection, the CRDs, each permission and that every object has a shard, and give " +
        "the remedy for each failure. With --aws it checks the stack, and the cluster from inside a function.",
    )
    .option("--smoke", "in place of the checks, send a request through each shard and time it")
    .addHelpText(
      "after",
      examples(
        ["shardloop doctor --context prod", "Before the first run"],
        ["shardloop doctor --aws --stage prod", "After a deploy"],
        ["shardloop doctor --aws --smoke", "Prove that it runs, in a report that is safe to publish"],
      ),
    )
    .action(async (_, command) => {
      const flags = flagsOf<FleetFlags & { smoke?: boolean }>(command);
      if (flags.smoke) {
        const { smokeLines } = await import("../terminal/views/smoke.ts");
        const report = await smoke(flags);
        return flags.output === "json" ? printJson(report) : printLines(smokeLines(report));
      }
      const { diagnosisLines, fleetDiagnosisLines } = await import("../terminal/views/doctor.ts");
      const diagnosis = await examine(flags);
      if (flags.output === "json") printJson(diagnosis);
      else if ("fleet" in diagnosis) printLines(fleetDiagnosisLines(diagnosis, flags.cluster !== undefined));
      else printLines(diagnosisLines(diagnosis));
    });
}
