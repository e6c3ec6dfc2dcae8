import type { Command } from "commander";
import type { OutsideEvent } from "../../api/outside-events.ts";
import type { Triggered } from "../../engine/index.ts";
import { type CommonFlags, EXIT, examples, flagsOf } from "../common.ts";
import {
  acrossFleet,
  connectTo,
  type Opened,
  oneListed,
  warnIfStopped,
  withInstallation,
} from "../installation.ts";
import { addFleetFlags, type FleetFlags } from "../target.ts";
import { notice, printJson, printLines, red } from "../terminal/output.ts";

type Flags = CommonFlags & FleetFlags & { readonly dryRun?: boolean };

async function printRequested(
  { handlers, requested }: Triggered,
  { dryRun }: Flags,
  where = "",
): Promise<void> {
  const { describeObject } = await import("../../../events/request.ts");
  printLines(
    handlers.flatMap((name) => {
      const lines = requested
        .filter(({ handler }) => handler === name)
        .map(
          ({ object }) => `${dryRun ? "Would ask" : "Asked"} ${name} for ${describeObject(object)}${where}.`,
        );
      return lines.length > 0 ? lines : `The event matches ${name}, but affects none of its objects${where}.`;
    }),
  );
}

async function triggerCluster(opened: Opened, event: OutsideEvent, flags: Flags): Promise<void> {
  const [engine, { member, operator }] = await Promise.all([
    import("../../engine/index.ts"),
    oneListed(opened),
  ]);
  const { dryRun } = flags;
  const triggered = await engine.trigger({ ...operator, cluster: await connectTo(member, flags) }, event, {
    dryRun,
  });
  if (flags.output === "json") printJson(triggered);
  else await printRequested(triggered, flags);
  if (!dryRun && triggered.requested.length > 0) await warnIfStopped(opened, [member]);
}

async function triggerFleet(opened: Opened, event: OutsideEvent, flags: Flags): Promise<void> {
  const [{ triggerInFleet }, members] = await Promise.all([
    import("../../ops/fleet/requests.ts"),
    opened.members(),
  ]);
  const { dryRun } = flags;
  const clusters = await acrossFleet("Delivering", flags, (options) =>
    triggerInFleet(opened.whole, members, event, { ...options, dryRun }),
  );
  if (flags.output === "json") printJson({ clusters });
  for (const cluster of clusters) {
    const { name, error, owed, handlers } = cluster;
    if (error !== undefined) {
      const later = owed ? `, so every object of ${handlers.join(", ")} will be requested there` : "";
      notice(red("error: "), `The event did not reach ${name}${later}. ${error}`);
      process.exitCode = EXIT.failure;
    } else if (flags.output === "text") await printRequested(cluster, flags, ` in ${name}`);
  }
  const asked = members.filter(({ name }) =>
    clusters.some((one) => one.name === name && one.requested.length > 0),
  );
  if (!dryRun) await warnIfStopped(opened, asked);
}

async function trigger(file: string, command: Command): Promise<void> {
  const flags = flagsOf<Flags>(command);
  const event = await (await import("../../config/event-file.ts")).readEventFile(file);
  // The settings would take --dry-run for observe mode.
  const { dryRun: _, ...others } = flags;
  await withInstallation(others, (opened) =>
    (opened.coversFleet ? triggerFleet : triggerCluster)(opened, event, flags),
  );
}

export function register(program: Command): void {
  addFleetFlags(program.command("trigger"))
    .summary("deliver an outside event by hand")
    .description(
      "Give an event to each handler whose pattern matches it, and ask for the objects that it affects.",
    )
    .argument("<file>", "one event in EventBridge's form, as JSON or YAML")
    .option("--dry-run", "list the objects, and ask for none")
    .addHelpText(
      "after",
      examples(
        ["shardloop trigger rotated.json", "Reconcile what a rotated secret affects"],
        ["shardloop trigger rotated.json --dry-run", "Try out a handler's pattern"],
      ),
    )
    .action((file, _, command) => trigger(file, command));
}
