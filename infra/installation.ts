import { fileURLToPath } from "node:url";
import { UsageError } from "../src/base/errors.ts";
import { type StackTarget, stackTarget } from "../src/config/aws.ts";
import { type LoadedConfig, type LoadOptions, loadConfig } from "../src/config/load.ts";
import { toSettings } from "../src/config/settings.ts";
import type { Settings } from "../src/engine/index.ts";
import { type StackNames, stackNames } from "../src/runtime/aws/names.ts";

/** One config at one stage and region: what the template, the bundles and the manifests are made from. */
export interface Installation extends LoadedConfig, StackTarget {
  readonly settings: Settings;
  readonly names: StackNames;
}

function toInstallation(loaded: LoadedConfig, flags?: Partial<StackTarget>): Installation {
  const { config, definitions, path } = loaded;
  const { aws, forwarder } = config;
  if (forwarder.runIn === "cluster" && aws.kubeconfigSecret && !aws.eks.name && !forwarder.oidcProviderArn) {
    throw new UsageError(
      "FORWARDER_IDENTITY",
      `${path}: a forwarder in the cluster needs a way to its IAM role. ` +
        "Set forwarder.oidcProviderArn, or aws.eks.name if this is an EKS cluster with Pod Identity.",
    );
  }
  const target = stackTarget(aws, flags);
  const regional = { "aws.kmsKeyArn": aws.kmsKeyArn, "aws.alarms.topicArn": aws.alarms.topicArn };
  for (const [key, arn] of Object.entries(regional)) {
    const region = arn?.split(":")[3] ?? target.region;
    if (region === target.region) continue;
    throw new UsageError(
      "REGION_MISMATCH",
      `${path}: ${key} is in ${region}, and the stack in ${target.region}. Set aws.region, or name one in the stack's region.`,
    );
  }
  const names = stackNames(config.cluster.name, target.stage);
  return { ...loaded, ...target, names, settings: toSettings(config, definitions) };
}

export async function loadInstallation(
  file: string,
  flags?: Partial<StackTarget>,
  options?: LoadOptions,
): Promise<Installation> {
  return toInstallation(await loadConfig(file, options), flags);
}

export function eksClusterName({ config }: Installation): string {
  return config.aws.eks.name ?? config.cluster.name;
}

/** The Kubernetes groups that the access entries give and the RBAC binds. Only workers ever write. */
export function kubernetesGroups({ names }: Installation): Record<"reconcile" | "read" | "review", string> {
  return {
    reconcile: `${names.stack}:reconcile`,
    read: `${names.stack}:read`,
    review: `${names.stack}:review`,
  };
}

/** The manifests name this role before it exists. IAM is global, so the name holds the region. */
export function forwarderRoleName({ names, region }: Installation): string {
  return names.member("pod", region);
}

export function forwarderAccount({ config, names }: Installation): { namespace: string; name: string } {
  return { namespace: config.forwarder.namespace, name: `${names.stack}-forwarder` };
}

/** A file by its path from the package's root, which the built code is one level further from. */
export function packageFile(path: string): string {
  const root = import.meta.url.endsWith(".ts") ? "../" : "../../";
  return fileURLToPath(new URL(root + path, import.meta.url));
}
