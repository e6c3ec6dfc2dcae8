import type { Command } from "commander";
import type { Overrides } from "../../config/settings.ts";
import type { Discovered, Store } from "../../engine/index.ts";
import type { FleetMember } from "../../ops/fleet/members.ts";
import type { PlanReport } from "../../ops/plan/report.ts";
import { discoveryFor } from "../../runtime/discover.ts";
import { chooseRuntime } from "../../runtime/index.ts";
import { type CommonFlags, EXIT, examples, flagsOf, nonEmpty } from "../common.ts";
import { acrossFleet, connectTo, memberLister, namingClusterIn } from "../installation.ts";
import { addFleetFlags, type FleetFlags, loadSetup, watchSelectorOption } from "../target.ts";
import { count, dim, notice, printJson, printLines, withProgress } from "../terminal/output.ts";

interface PlanFlags extends CommonFlags, FleetFlags, Overrides {
  readonly handler?: string;
  readonly exitCode?: boolean;
}

interface Shown {
  readonly ok: boolean;
  readonly summary: PlanReport["summary"];
}

type AnyMember = FleetMember<Store | undefined>;

async function showCluster(member: AnyMember, flags: PlanFlags): Promise<Shown> {
  const [{ makePlan }, { planLines, summaryLine }, cluster] = await Promise.all([
    import("../../ops/plan/plan.ts"),
    import("../terminal/views/plan.ts"),
    connectTo(member, flags),
  ]);
  const report = await withProgress(`Reading ${cluster.server}`, (update) =>
    makePlan(
      { settings: member.settings, cluster, store: member.store },
      { handler: flags.handler, onProgress: (objects) => update(`Checked ${count(objects, "object")}`) },
    ),
  );
  if (flags.output === "json") printJson(report);
  else printLines([...planLines(report, Date.now()), summaryLine(report)]);
  const { notHere } = await import("../../ops/waves.ts");
  for (const { message } of notHere(member.settings)) notice(dim(message));
  return { ok: report.summary.failures === 0, summary: report.summary };
}

async function showFleet(
  whole: Pick<AnyMember, "settings" | "store"> & { readonly discovered?: Discovered },
  members: readonly AnyMember[],
  flags: PlanFlags,
): Promise<Shown> {
  const [{ planFleet }, { fleetPlanLines }] = await Promise.all([
    import("../../ops/fleet/plan.ts"),
    import("../terminal/views/fleet-plan.ts"),
  ]);
  const report = await acrossFleet("Planning", flags, (options) =>
    planFleet(whole, members, { ...options, handler: flags.handler }),
  );
  if (flags.output === "json") printJson(report);
  else printLines(fleetPlanLines(report, Date.now()));
  return report;
}

async function showPlan(command: Command): Promise<void> {
  const flags = flagsOf<PlanFlags>(command);
  const setup = await loadSetup(flags);
  const { settings } = setup;
  const list = await memberLister(flags, setup);
  const runtime = await chooseRuntime(flags, setup);
  const state = await runtime.open();
  try {
    const { discoverIfUnknown } = await import("../../ops/fleet/shared.ts");
    const discovered = await discoverIfUnknown(state?.store, discoveryFor(setup.config));
    const members = await list(state?.store, state?.clock, discovered);
    const one = settings.fleet === undefined || flags.cluster !== undefined ? members[0] : undefined;
    const { ok, summary } = await (one
      ? showCluster(one, flags)
      : showFleet({ settings, store: state?.store, discovered }, members, flags));
    if (flags.output === "text" && state === undefined && summary.later > 0)
      notice(
        dim(`There is no state in ${runtime.messages.stateLocation}, so each wait is counted from now.`),
      );
    if (!ok) process.exitCode = EXIT.failure;
    else if (flags.exitCode && summary.now + summary.later > 0) process.exitCode = EXIT.changes;
  } catch (error) {
    throw namingClusterIn(error, settings.fleet && flags.cluster);
  } finally {
    await state?.close();
  }
}

export function register(program: Command): void {
  addFleetFlags(program.command("plan"))
    .summary("show what would change, and why")
    .description(
      "Show what every handler would change, now or after a wait, and what it would keep, with the reasons. " +
        "It writes nothing. With a store it knows which waits have already begun.",
    )
    .option("--handler <name>", "only this handler", nonEmpty)
    .addOption(watchSelectorOption())
    .option("--exit-code", "exit 3 if there are changes, now or after a wait")
    .addHelpText(
      "after",
      examples(
        ["shardloop plan --context prod", "Review before switching to mode: apply"],
        ["shardloop plan --exit-code -o json", "Fail a CI job when the cluster needs changes"],
      ),
    )
    .action((_, command) => showPlan(command));
}
