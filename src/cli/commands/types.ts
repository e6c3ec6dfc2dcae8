import type { Command } from "commander";
import { UsageError } from "../../base/errors.ts";
import { isRecord } from "../../base/json.ts";
import type { Cluster } from "../../kube/cluster.ts";
import { connectorFor } from "../../runtime/connect.ts";
import { type CommonFlags, examples, flagsOf, nonEmpty } from "../common.ts";
import { loadSetup } from "../target.ts";
import { printDocument } from "../terminal/output.ts";

interface TypesFlags {
  readonly file?: string;
  readonly crdVersion?: string;
}

/** It needs no config, so one that is absent or broken says nothing. */
async function configChoosesCluster(file: string): Promise<boolean> {
  const [{ readConfigText }, { parseConfigText }] = await Promise.all([
    import("../../config/file.ts"),
    import("../../config/document.ts"),
  ]);
  const root = await readConfigText(file)
    .then((text) => parseConfigText(file, text).value)
    .catch(() => undefined);
  if (!isRecord(root)) return false;
  return (
    (root.clusters ?? root.discovery ?? (isRecord(root.cluster) ? root.cluster.context : undefined)) !==
    undefined
  );
}

async function connect(flags: CommonFlags): Promise<Cluster> {
  const { kubeconfig, context, cluster } = flags;
  if (cluster === undefined && (context !== undefined || !(await configChoosesCluster(flags.config))))
    return (await import("../../kube/auth/kubeconfig.ts")).connectKubeconfig({ kubeconfig, context });
  // The handlers may import the very file that is being written.
  const setup = await loadSetup(flags, { onBrokenHandlers() {} });
  const { configuredEntry } = await import("../../ops/fleet/members.ts");
  return connectorFor(
    flags,
    setup,
  )(configuredEntry(setup.settings, cluster, "The CRDs are read from one cluster."));
}

async function types(names: string[], command: Command): Promise<void> {
  const flags = flagsOf<TypesFlags>(command);
  if (flags.output === "json")
    throw new UsageError("OUTPUT_UNSUPPORTED", "types writes TypeScript. Leave out -o.");
  if (
    flags.file === undefined &&
    (names.length === 0 || names.some((name) => /\.(ya?ml|json)$|\//i.test(name)))
  ) {
    throw new UsageError(
      "INPUT_MISSING",
      "Name a CRD of the cluster, such as canaries.flagger.app, or give a file with --file.",
    );
  }
  const [{ crdsInCluster, crdsInFile }, { typesOf }] = await Promise.all([
    import("../../ops/types/sources.ts"),
    import("../../ops/types/types.ts"),
  ]);
  const crds =
    flags.file === undefined
      ? await crdsInCluster(await connect(flags), names)
      : await crdsInFile(flags.file, names);
  printDocument(typesOf(crds, flags.crdVersion));
}

export function register(program: Command): void {
  program
    .command("types")
    .summary("write a kind and its TypeScript type from a CRD")
    .description(
      "Read CRDs from the cluster or from a file, and print a TypeScript module that exports each one's kind and " +
        "type. It needs no config, and with --file no cluster.",
    )
    .argument("[crd...]", "the CRDs' names (default, with --file: all)")
    .option("-f, --file <file>", "read YAML or JSON in place of the cluster; - is standard input", nonEmpty)
    .option("--crd-version <version>", "such as v1beta1 (default: the storage version)", nonEmpty)
    .addHelpText(
      "after",
      examples(
        ["shardloop types canaries.flagger.app > handlers/canary.ts", "From the cluster"],
        ["shardloop types -f crds.yaml > handlers/kinds.ts", "Every CRD of a file"],
      ),
    )
    .action((names: string[], _, command: Command) => types(names, command));
}
