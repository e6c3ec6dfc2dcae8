import type { Command } from "commander";
import { withClusterNamed } from "../../base/suggested-commands.ts";
import type { Explanation } from "../../ops/explain/explain.ts";
import { type CommonFlags, examples, flagsOf } from "../common.ts";
import {
  acrossFleet,
  locate,
  nameInFleet,
  narrowedTo,
  type Opened,
  withInstallation,
} from "../installation.ts";
import { addFleetFlags, namespaceOption, type ObjectFlags } from "../target.ts";
import { bold, notice, printJson, printLines, withProgress, yellow } from "../terminal/output.ts";

/** `cluster` is set in a fleet. */
async function lookUp(
  opened: Opened,
  text: string,
  flags: CommonFlags & ObjectFlags,
): Promise<Explanation & { readonly cluster?: string }> {
  const members = await opened.members();
  const [one] = opened.coversFleet ? [] : members;
  if (one !== undefined) {
    const [{ explain }, { operator }] = await Promise.all([
      import("../../ops/explain/explain.ts"),
      narrowedTo(opened, one),
    ]);
    const explanation = await withProgress(`Looking up ${text}`, async () => {
      const { cluster, name } = await locate(one, text, flags);
      return explain(operator, cluster, name);
    });
    return { cluster: operator.settings.fleet && one.name, ...explanation };
  }
  const [{ explainInFleet }, { sample }] = await Promise.all([
    import("../../ops/fleet/objects.ts"),
    import("../../ops/doctor/checks.ts"),
  ]);
  const { member, value, unasked } = await acrossFleet(`Looking up ${text}`, flags, (options) =>
    explainInFleet(opened.whole, members, nameInFleet(text, flags), options),
  );
  if (unasked.length > 0)
    notice(yellow("warning: "), `${sample(unasked)} could not be asked, and may have it too.`);
  return { cluster: member.name, ...value };
}

async function showExplanation(text: string, command: Command): Promise<void> {
  const flags = flagsOf<ObjectFlags>(command);
  const [{ explanationLines }, found] = await Promise.all([
    import("../terminal/views/explain.ts"),
    withInstallation(flags, (opened) => lookUp(opened, text, flags)),
  ]);
  const { cluster } = found;
  const explanation = withClusterNamed(found, cluster);
  if (flags.output === "json") return printJson(explanation);
  printLines([
    ...(cluster === undefined ? [] : [[bold("Cluster "), cluster]]),
    ...explanationLines(explanation, cluster),
  ]);
}

export function register(program: Command): void {
  addFleetFlags(program.command("explain"))
    .summary("say why an object is or is not being fixed")
    .description(
      "Say what holds an object up, and show its shard, recent decisions, last error, next attempt and " +
        "whatever was deleted for it. While the API server is down it answers from the store.",
    )
    .argument("<kind/name>", "the kind may be singular, plural or short, in any case")
    .addOption(namespaceOption())
    .addHelpText(
      "after",
      examples(
        ["shardloop explain canary/web -n shop", "An object that a handler reconciles"],
        ["shardloop explain hpa/web-primary -n shop --aws", "An object that a handler keeps or deleted"],
      ),
    )
    .action((text, _, command) => showExplanation(text, command));
}
