import { type Command, InvalidArgumentError, Option } from "commander";
import type { Account } from "../../../infra/manifests/rbac.ts";
import { UsageError } from "../../base/errors.ts";
import { addStackFlags, examples, flagsOf, nonEmpty } from "../common.ts";
import { storeOption } from "../target.ts";
import { notice, printDocument, printJson, yellow } from "../terminal/output.ts";

interface Flags {
  readonly stage?: string;
  readonly region?: string;
  readonly serviceAccount?: readonly Account[];
  readonly quotaCrd?: boolean;
  readonly run?: boolean;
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

export function register(program: Command): void {
  addStackFlags(program.command("manifests"))
    .summary("print the RBAC, or all that `run` needs in a cluster")
    .description(
      "Print what the cluster needs: RBAC for exactly what the enabled handlers declare, read-only for those " +
        "that observe, the CRDs of your own kinds, the webhook configurations of admission hooks, and the forwarder's Deployment if forwarder.runIn is cluster. It contacts nothing.",
    )
    .addOption(
      new Option("--run", "print a Deployment of `shardloop run`, and all that it needs").conflicts([
        "stage",
        "region",
      ]),
    )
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
    .option("--quota-crd", "add the ClusterResourceQuota CRD; never on OpenShift, which has its own")
    .addHelpText(
      "after",
      examples(
        ["shardloop manifests --run --image IMAGE | kubectl apply -f -", "Run it in the cluster"],
        ["shardloop manifests | kubectl apply -f -", "Let the stack's functions into the cluster"],
        ["shardloop manifests --service-account ops/shardloop", "RBAC for `shardloop run` in a pod"],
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
        { onWarning: (message) => notice(yellow("warning: "), message) },
      );
      const items = await clusterManifests(installation, {
        serviceAccounts: serviceAccount,
        quotaCrd,
        run,
        warn: (message) => notice(yellow("warning: "), message),
      });
      if (output === "json") printJson({ apiVersion: "v1", kind: "List", items });
      else printDocument(toYaml(items));
    });
}
