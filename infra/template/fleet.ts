import { createHash } from "node:crypto";
import { UsageError } from "../../src/base/errors.ts";
import type { ClusterEntry, EksCluster } from "../../src/engine/index.ts";
import { MAX_STACK_CLUSTERS } from "../../src/runtime/aws/fleet/names.ts";
import { CLUSTER_ACCESS_ACTIONS } from "../../src/runtime/aws/names.ts";
import { partitionOf } from "../../src/runtime/aws/partitions.ts";
import { eksClusterName, type Installation } from "../installation.ts";
import { allow, type Statement } from "./cloudformation.ts";

/** Past this many ARNs a shorter form is used, since all of a role's inline policies share 10,240 characters. */
const MOST_ARNS = 30;

function eksEntries({ settings }: Installation): EksCluster[] {
  return settings.fleet?.clusters.flatMap(({ eks }) => eks ?? []) ?? [];
}

function unique<T>(items: readonly T[]): T[] {
  return [...new Set(items)];
}

function entryProblem(
  { config }: Installation,
  { context, kubeconfig, inCluster }: ClusterEntry,
): string | undefined {
  const remedy = "Give it eks, or the name of a context in the kubeconfig that aws.kubeconfigSecret holds.";
  if (inCluster) return `is inCluster, and a function runs in no cluster. ${remedy}`;
  if (context === undefined && kubeconfig !== undefined)
    return `has only a kubeconfig, and a function has none of your files. ${remedy}`;
  if (context === undefined || config.aws.kubeconfigSecret !== undefined) return undefined;
  return `has a context, and the functions have no kubeconfig. Put one with that context in Secrets Manager and name it in aws.kubeconfigSecret, or give the entry eks.`;
}

/** Refuses a fleet that `run` could serve and a stack cannot. */
export function checkFleet(installation: Installation): void {
  const { path, config, settings, region } = installation;
  const { clusters = [] } = settings.fleet ?? {};
  if (clusters.length > MAX_STACK_CLUSTERS) {
    throw new UsageError(
      "TOO_MANY_CLUSTERS",
      `${path} lists ${clusters.length} clusters, and a stack serves at most ${MAX_STACK_CLUSTERS}, since a function has 1,024 file descriptors. Divide them among stacks, each with its own cluster.name.`,
    );
  }
  for (const entry of clusters) {
    const problem = entryProblem(installation, entry);
    if (problem) throw new UsageError("CLUSTER_UNREACHABLE", `${path}: the cluster ${entry.name} ${problem}`);
  }
  const { regions = [], roleArns = [] } = config.discovery?.eks ?? {};
  const eks = eksEntries(installation);
  const own = partitionOf(region).name;
  const foreign =
    [...regions, ...eks.map((one) => one.region)].find((one) => partitionOf(one).name !== own) ??
    [...roleArns, ...eks.flatMap(({ roleArn }) => roleArn ?? [])].find((arn) => arn.split(":")[1] !== own);
  if (foreign === undefined) return;
  throw new UsageError(
    "PARTITION_MISMATCH",
    `${path}: ${foreign} is outside the partition ${own} of the stack in ${region}, and no role can be assumed across partitions. Deploy a stack there, or reach the cluster by a context in aws.kubeconfigSecret.`,
  );
}

function assuming(roleArns: readonly string[]): Statement[] {
  if (roleArns.length <= MOST_ARNS) return roleArns.length > 0 ? [allow("sts:AssumeRole", roleArns)] : [];
  // The same roles, as each name with the accounts that have it.
  const inAnyAccount = (arn: string): string => arn.replace(/:\d{12}:/, ":*:");
  return unique(roleArns.map(inAnyAccount)).map((pattern) => {
    const accounts = roleArns.filter((arn) => inAnyAccount(arn) === pattern).map((arn) => arn.split(":")[4]);
    return {
      ...allow("sts:AssumeRole", pattern),
      Condition: { StringEquals: { "aws:ResourceAccount": accounts } },
    };
  });
}

/** What a role needs to reach a fleet's EKS clusters. Only the one that `discovers` may list them. */
export function fleetEksAccess(installation: Installation, discovers: boolean): Statement[] {
  const { regions = [], roleArns } = installation.config.discovery?.eks ?? {};
  const searched = roleArns === undefined ? unique(regions) : [];
  const entries = eksEntries(installation);
  const direct = entries.filter(({ roleArn, region }) => roleArn === undefined && !searched.includes(region));
  const described = unique([
    ...direct.map(
      ({ region, name }) => `${region}:\${AWS::AccountId}:cluster/${direct.length > MOST_ARNS ? "*" : name}`,
    ),
    ...searched.map((region) => `${region}:\${AWS::AccountId}:cluster/*`),
  ]).map((rest) => ({ "Fn::Sub": `arn:\${AWS::Partition}:eks:${rest}` }));
  // ListClusters takes no resource.
  const listing = {
    ...allow("eks:ListClusters", "*"),
    Condition: { StringEquals: { "aws:RequestedRegion": searched } },
  };
  return [
    ...(described.length > 0 ? [allow(CLUSTER_ACCESS_ACTIONS.eks, described)] : []),
    ...(discovers && searched.length > 0 ? [listing] : []),
    ...assuming(unique([...entries.flatMap(({ roleArn }) => roleArn ?? []), ...(roleArns ?? [])])),
  ];
}

/**
 * The EKS clusters in which CloudFormation can make an access entry, by what ends the entry's logical ID. The one
 * that the stack had before it became a fleet keeps its ID, since EKS refuses a second entry for one role.
 */
export function accessEntryClusters(installation: Installation): Record<string, string> {
  const { config, settings, region } = installation;
  const first = eksClusterName(installation);
  if (!config.aws.eks.accessEntries) return {};
  if (settings.fleet === undefined) return config.aws.kubeconfigSecret === undefined ? { "": first } : {};
  const names = eksEntries(installation).flatMap((eks) =>
    eks.roleArn === undefined && eks.region === region ? eks.name : [],
  );
  const suffixOf = (name: string): string =>
    name === first ? "" : `X${createHash("sha256").update(name).digest("hex").slice(0, 12)}`;
  return Object.fromEntries(names.map((name) => [suffixOf(name), name]));
}
