import type { Command } from "commander";
import { ShardloopError, UsageError } from "../../base/errors.ts";
import type { ClusterRequested } from "../../ops/fleet/requests.ts";
import { type CommonFlags, examples, flagsOf } from "../common.ts";
import {
  acrossFleet,
  connectTo,
  locate,
  type Narrowed,
  nameInFleet,
  narrowedTo,
  type Opened,
  oneListed,
  warnIfStopped,
  withInstallation,
} from "../installation.ts";
import { addFleetFlags, namespaceOption, type ObjectFlags } from "../target.ts";
import { count, printJson, printLines } from "../terminal/output.ts";

type Flags = CommonFlags & ObjectFlags;

async function clusterOf(opened: Opened, text: string, flags: Flags): Promise<Narrowed> {
  if (!opened.coversFleet) return oneListed(opened);
  const [{ clusterToReconcile }, members] = await Promise.all([
    import("../../ops/fleet/objects.ts"),
    opened.members(),
  ]);
  const member = await acrossFleet(`Looking up ${text}`, flags, (options) =>
    clusterToReconcile(opened.whole, members, nameInFleet(text, flags), options),
  );
  return narrowedTo(opened, member);
}

async function reconcile(text: string, command: Command): Promise<void> {
  const flags = flagsOf<ObjectFlags>(command);
  const [{ requestReconcile }, { describeObject }] = await Promise.all([
    import("../../ops/requests.ts"),
    import("../../../events/request.ts"),
  ]);
  await withInstallation(flags, async (opened) => {
    const { member, operator } = await clusterOf(opened, text, flags);
    const { cluster, name } = await locate(member, text, flags);
    const requested = await requestReconcile(operator, cluster, name);
    const inFleet = operator.settings.fleet && member.name;
    if (flags.output === "json") printJson({ cluster: inFleet, requested });
    else {
      printLines(
        requested.map(
          ({ handler, object, shard }) =>
            `Asked ${handler} for ${describeObject(object)}${inFleet ? ` in ${inFleet}` : ""}, through the shard ${shard}. "shardloop explain${inFleet ? ` ${describeObject(object)} --cluster ${inFleet}` : ""}" shows the result.`,
        ),
      );
    }
    await warnIfStopped(opened, [member]);
  });
}

async function requestEverywhere(
  opened: Opened,
  handler: string | undefined,
  flags: Flags,
): Promise<ClusterRequested[]> {
  if (opened.coversFleet) {
    const [{ requestAllInFleet }, members] = await Promise.all([
      import("../../ops/fleet/requests.ts"),
      opened.members(),
    ]);
    return acrossFleet("Listing", flags, (options) =>
      requestAllInFleet(opened.whole, members, { ...options, handler }),
    );
  }
  const [{ requestAll }, { member, operator }] = await Promise.all([
    import("../../ops/requests.ts"),
    oneListed(opened),
  ]);
  return [
    { name: member.name, handlers: await requestAll(operator, await connectTo(member, flags), handler) },
  ];
}

function reconcileAll(only: string | undefined, command: Command): Promise<void> {
  const flags = flagsOf<ObjectFlags>(command);
  return withInstallation(flags, async (opened) => {
    const clusters = await requestEverywhere(opened, only, flags);
    const asked = clusters.flatMap(({ name, handlers = [] }) =>
      handlers.map((one) => ({ ...one, name, where: opened.coversFleet ? ` in ${name}` : "" })),
    );
    if (flags.output === "json")
      printJson(opened.coversFleet ? { clusters } : { handlers: clusters[0]?.handlers });
    else
      printLines(
        asked.map(
          ({ handler, objects, where }) => `Asked ${handler} for ${count(objects, "object")}${where}.`,
        ),
      );
    const reached = (await opened.members()).filter(({ name }) =>
      clusters.some((one) => one.name === name && one.handlers),
    );
    await warnIfStopped(opened, reached);
    const failures = [
      ...clusters.flatMap(({ name, error }) =>
        error === undefined ? [] : `Not every object in ${name} was asked for. ${error}`,
      ),
      ...asked.flatMap(({ handler, where, error }) =>
        error === undefined ? [] : `Not every object of ${handler}${where} was asked for. ${error}`,
      ),
    ];
    if (failures.length > 0) throw new ShardloopError("RECONCILE_INCOMPLETE", failures.join("\n"));
  });
}

function choose(text: string | undefined, command: Command): Promise<void> {
  const { all } = command.opts<{ all?: string | true }>();
  if (all === undefined && text !== undefined) return reconcile(text, command);
  if (all !== undefined && text === undefined) return reconcileAll(all === true ? undefined : all, command);
  throw new UsageError("ARGUMENT_INVALID", "Give either one object, as kind/name, or --all.");
}

export function register(program: Command): void {
  addFleetFlags(program.command("reconcile"))
    .summary("ask for one object, or all, now")
    .description("Ask the handlers to reconcile one object, or all of them, now and whatever their back-off.")
    .argument("[kind/name]", "the kind may be singular, plural or short, in any case")
    .addOption(namespaceOption().conflicts("all"))
    .option("--all [handler]", "every object of this handler, or of every handler")
    .addHelpText(
      "after",
      examples(
        ["shardloop reconcile canary/web -n shop", "Retry after mending what made it fail"],
        ["shardloop reconcile --all placement", "Look again at every object of one handler"],
      ),
    )
    .action((text, _, command) => choose(text, command));
}
