import { type Command, InvalidArgumentError, Option } from "commander";
import type { Account } from "../../../infra/manifests/rbac.ts";
import { UsageError } from "../../base/errors.ts";
import type { ClusterEntry, Settings } from "../../engine/index.ts";
import { addStackFlags, examples, flagsOf, nonEmpty } from "../common.ts";
import { storeOption } from "../target.ts";
import { notice, printDocument, printJson, yellow } from "../terminal/output.ts";

interface Flags {
  readonly stage?: string;
  readonly region?: string;
  readonly serviceAccount?: readonly Account[];
  readonly quotaCrd?: boolean;
  readonly webhooks?: boolean;
  readonly run?: boolean;
  readonly aws?: boolean;
  readonly image?: string;
  readonly store?: string;
}

const ACCOUNT = /^([a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?)\/([a-z0-9](?:[a-z0-9.-]{0,251}[a-z0-9])?)$/;

function addAccount(text: string, earlier: readonly Account[] = []): Account[] {
  const [, namespace, name] = ACCOUNT.exec(text) ?? [];
  if (namespace === undefined || name === undefined) {
    throw new InvalidArgumentError("Write it as NAMESPACE/NAME, such as shardloop/worker.");
  }
  return [...earlier, { namespace, name }];
}

/** Undefined without `--run`. The store's URL goes no further than this. */
function runFlags({ run, image, store }: Flags): { image: string; hasStore: boolean } | undefined {
  if (!run && (image ?? store) !== undefined)
    throw new UsageError("FLAG_NEEDS_RUN", "--image and --store are for the Deployment of `run`. Add --run.");
  if (!run) return undefined;
  if (image === undefined) {
    throw new UsageError(
      "IMAGE_MISSING",
      "--run needs an image. Build and push one from the Dockerfile, and name it in --image.",
    );
  }
  return { image, hasStore: Boolean(store ?? process.env.SHARDLOOP_STORE?.trim()) };
}

function warn(message: string): void {
  notice(yellow("warning: "), message);
}

/** Says what `--run` is for in a fleet, and refuses a `--cluster` that would suggest otherwise. */
function checkHost({ clusters, discovers }: NonNullable<Settings["fleet"]>, name: string | undefined): void {
  const host = clusters.find(({ inCluster }) => inCluster)?.name;
  if (name !== undefined && name !== host) {
    throw new UsageError(
      "FLAGS_CONFLICT",
      `--run prints the one Deployment that serves the whole fleet, and ${name} is not the entry with inCluster: true. Leave out one of the two flags.`,
    );
  }
  const served =
    host === undefined ? "No entry has inCluster: true, so it gets no permissions there" : `That is ${host}`;
  notice(
    `This is for the cluster that hosts the fleet's pod. ${served}. Each other cluster needs "manifests --cluster NAME".`,
  );
  if (discovers || clusters.some(({ eks }) => eks !== undefined))
    warn(
      "The pod needs AWS credentials to reach EKS clusters, and these manifests give it none. Give its ServiceAccount a role, with EKS Pod Identity or IRSA.",
    );
}

/** Undefined without `clusters`, and with `--run`. */
async function entryFor(
  settings: Settings,
  name: string | undefined,
  hasRun: boolean,
): Promise<ClusterEntry | undefined> {
  const { configuredEntry } = await import("../../ops/fleet/members.ts");
  const { fleet } = settings;
  if (fleet !== undefined && hasRun) return void checkHost(fleet, name);
  if (fleet?.discovers && name !== undefined && !fleet.clusters.some((entry) => entry.name === name)) {
    const { dnsLabel } = await import("../../config/fields.ts");
    if (dnsLabel("cluster").safeParse(name).success) {
      warn(`No entry is named ${name}, so this is for a discovered cluster: observed, and with no labels.`);
      return { name, mode: "observe" };
    }
  }
  return configuredEntry(settings, name, "Each cluster of a fleet needs manifests of its own.");
}

export function register(program: Command): void {
  addStackFlags(program.command("manifests"))
    .summary("print the RBAC, or all that `run` needs in a cluster")
    .description(
      "Print what the cluster needs: RBAC for exactly what the enabled handlers declare, read-only for those " +
        "that observe, the CRDs of your own kinds, the webhook configurations of admission hooks, and the forwarder's Deployment if forwarder.runIn is cluster. Without --aws it contacts nothing.",
    )
    .addOption(
      new Option("--run", "print a Deployment of `shardloop run`, and all that it needs").conflicts([
        "stage",
        "region",
        "aws",
      ]),
    )
    .option("--aws", "point the webhook configurations at the deployed stack's admission function")
    .option("--image <image>", "with --run: the image that you built from the Dockerfile", nonEmpty)
    .addOption(
      storeOption(
        "with --run: replicas that share this store; they read its URL from a Secret (default: $SHARDLOOP_STORE)",
      ),
    )
    .option(
      "--service-account <namespace/name>",
      "also give the workers' permissions to this ServiceAccount; may be repeated",
      addAccount,
    )
    .option("--no-webhooks", "leave out the webhook configurations, to apply them after an update")
    .option("--quota-crd", "add the ClusterResourceQuota CRD; never on OpenShift, which has its own")
    .addHelpText(
      "after",
      examples(
        ["shardloop manifests --run --image IMAGE | kubectl apply -f -", "Run it in the cluster"],
        ["shardloop manifests | kubectl apply -f -", "Let the stack's functions into the cluster"],
        ["shardloop manifests --service-account ops/shardloop", "RBAC for `shardloop run` in a pod"],
        [
          "shardloop manifests --cluster eu | kubectl --context eu apply -f -",
          "What one cluster of a fleet needs",
        ],
      ),
    )
    .action(async (_, command: Command) => {
      const flags = flagsOf<Flags>(command);
      const { config, output, stage, region, serviceAccount, quotaCrd } = flags;
      const run = runFlags(flags);
      const { loadInstallation } = await import("../../../infra/installation.ts");
      const { clusterManifests, toYaml } = await import("../../../infra/manifests/index.ts");
      const { RUN_STAGE } = await import("../../../infra/manifests/run.ts");
      const installation = await loadInstallation(
        config,
        { stage: run ? RUN_STAGE : stage, region },
        { onWarning: warn },
      );
      const items = await clusterManifests(installation, {
        serviceAccounts: serviceAccount,
        quotaCrd,
        webhooks: flags.webhooks,
        run,
        aws: flags.aws,
        warn,
        cluster: await entryFor(installation.settings, flags.cluster, run !== undefined),
      });
      if (output === "json") printJson({ apiVersion: "v1", kind: "List", items });
      else printDocument(toYaml(items));
    });
}
