import type { Command } from "commander";
import { UsageError } from "../../base/errors.ts";
import type { KubeconfigCluster } from "../../kube/auth/kubeconfig.ts";
import type { FleetMember } from "../../ops/fleet/members.ts";
import type { ObjectName } from "../../ops/names.ts";
import { type CommonFlags, EXIT, examples, flagsOf, nonEmpty } from "../common.ts";
import {
  acrossFleet,
  locate,
  nameInFleet,
  narrowedTo,
  type Opened,
  withInstallation,
} from "../installation.ts";
import { addFleetFlags, namespaceOption, type ObjectFlags } from "../target.ts";
import { notice, print, printDocument, printJson, printLines, red } from "../terminal/output.ts";

type RestoreFlags = CommonFlags & ObjectFlags & { readonly uid?: string; readonly dryRun?: boolean };

async function showDeleted({ whole, members }: Opened, flags: RestoreFlags): Promise<void> {
  const { namespace, uid, output } = flags;
  if (uid !== undefined)
    throw new UsageError(
      "OBJECT_NAME",
      "--uid chooses among the deletions of one object. Give KIND/NAME too.",
    );
  const [{ listDeleted }, { listDeletedInFleet }, { deletedLines }] = await Promise.all([
    import("../../ops/restore/restore.ts"),
    import("../../ops/fleet/restore.ts"),
    import("../terminal/views/restore.ts"),
  ]);
  const { deleted, failed } =
    whole.settings.fleet === undefined
      ? { deleted: await listDeleted(whole, namespace), failed: undefined }
      : await acrossFleet("Reading the store", flags, async (options) =>
          listDeletedInFleet(whole, await members(), { ...options, namespace }),
        );
  if (output === "json") printJson({ deleted, failed });
  else if (deleted.length > 0 || !failed?.length) printLines(deletedLines(deleted, whole.clock.now()));
  for (const { name, error } of failed ?? [])
    notice(red("error: "), `The deletions in ${name} could not be read. ${error}`);
  if (failed?.length) process.exitCode = EXIT.failure;
}

async function clusterOf(
  { whole, coversFleet, members }: Opened,
  text: string,
  flags: RestoreFlags,
): Promise<FleetMember> {
  const all = await members();
  if (!coversFleet && all[0] !== undefined) return all[0];
  const { clusterToRestore } = await import("../../ops/fleet/objects.ts");
  return acrossFleet(`Looking up ${text}`, flags, (options) =>
    clusterToRestore(whole, all, nameInFleet(text, flags), { ...options, uid: flags.uid }),
  );
}

/** The config no longer says how to reach a removed cluster, so the flags must. Its pinned uid is still checked. */
async function locateRemoved(
  { whole }: Opened,
  { name, store }: FleetMember,
  text: string,
  flags: RestoreFlags,
): Promise<{ cluster: KubeconfigCluster; name: ObjectName }> {
  const { kubeconfig, context } = flags;
  if (flags.cluster === undefined || (kubeconfig ?? context) === undefined) {
    throw new UsageError(
      "CLUSTER_REMOVED",
      `The cluster ${name} is no longer in the fleet. To restore ${text} there, give --cluster ${name} with --context or --kubeconfig.`,
    );
  }
  const { connectKubeconfig } = await import("../../kube/auth/kubeconfig.ts");
  const { requireRemovedCluster } = await import("../../ops/fleet/restore.ts");
  const cluster = await connectKubeconfig({ kubeconfig, context });
  await requireRemovedCluster(whole, { name, store }, cluster);
  return { cluster, name: nameInFleet(text, flags) };
}

async function restoreOne(opened: Opened, text: string, flags: RestoreFlags): Promise<void> {
  const [{ restoreByName }, { droppedOwnerLine, manifestYaml, restoredLine }, member] = await Promise.all([
    import("../../ops/restore/restore.ts"),
    import("../terminal/views/restore.ts"),
    clusterOf(opened, text, flags),
  ]);
  const { cluster, name } = await (member.removed
    ? locateRemoved(opened, member, text, flags)
    : locate(member, text, flags));
  if (cluster instanceof Error) throw cluster;
  const { operator } = await narrowedTo(opened, member);
  const { object, manifest, created, droppedOwners } = await restoreByName(operator, cluster, name, flags);
  const inFleet = operator.settings.fleet && member.name;
  if (flags.output === "json") {
    printJson(
      created ? { cluster: inFleet, restored: object, uid: created.metadata.uid, droppedOwners } : manifest,
    );
  } else if (created) print(restoredLine(object, inFleet));
  else printDocument(manifestYaml(manifest));
  if (!created && opened.coversFleet) notice(`This manifest is from the cluster ${member.name}.`);
  for (const owner of droppedOwners) notice(droppedOwnerLine(owner));
}

export function register(program: Command): void {
  addFleetFlags(program.command("restore"))
    .summary("list deleted objects, or bring one back")
    .description(
      "List what was deleted in the last 30 days, or create one object again from its saved manifest, " +
        "annotated so that it is not deleted again. It uses your credentials, and overwrites nothing.",
    )
    .argument("[kind/name]", "default: list")
    .addOption(namespaceOption())
    .option("--uid <uid>", "which deletion of that name (default: the latest)", nonEmpty)
    .option("--dry-run", "print the manifest, and create nothing")
    .addHelpText(
      "after",
      examples(
        ["shardloop restore", "List what was deleted"],
        ["shardloop restore hpa/web-primary -n shop", "Bring one back"],
        [
          "shardloop restore hpa/shop/web-primary --cluster eu --context eu",
          "In a cluster that has left the fleet",
        ],
      ),
    )
    .action((text: string | undefined, _, command) => {
      const flags = flagsOf<RestoreFlags>(command);
      return withInstallation(flags, (opened) =>
        text === undefined ? showDeleted(opened, flags) : restoreOne(opened, text, flags),
      );
    });
}
