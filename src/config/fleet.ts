import { resolve } from "node:path";
import * as z from "zod";
import { isRecord } from "../base/json.ts";
import { saysHowToReach } from "../kube/how-to-reach.ts";
import { MAX_CLUSTERS } from "../kube/limits.ts";
import { eksNameSchema, regionSchema, roleArnSchema } from "./aws.ts";
import { dnsLabel, modeSchema } from "./fields.ts";
import type { Problem } from "./problems.ts";

const MAX_LABELS = 64;
const MAX_ROLES = 200;
const MAX_REGIONS = 40;
const NAME = "[A-Za-z0-9]([\\w.-]{0,61}[A-Za-z0-9])?";
const LABEL_KEY = new RegExp(`^([a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?/)?${NAME}$`);
const LABEL_VALUE = new RegExp(`^(${NAME})?$`);

export function isLabel(key: string, value: string): boolean {
  return LABEL_KEY.test(key) && LABEL_VALUE.test(value);
}

const labels = z
  .record(
    z.string().regex(LABEL_KEY, "This cannot be the key of a label"),
    z.string().regex(LABEL_VALUE, "This cannot be the value of a label"),
  )
  .refine((given) => Object.keys(given).length <= MAX_LABELS, `Give at most ${MAX_LABELS} labels`);

const entry = z
  .strictObject({
    name: dnsLabel("cluster").describe("Names the cluster to handlers, in logs and in --cluster."),
    context: z.string().min(1).optional().describe("A context of the kubeconfig."),
    kubeconfig: z.string().min(1).optional().describe("A kubeconfig, by its path from this file."),
    inCluster: z.literal(true).optional().describe("The cluster that shardloop's own pod runs in."),
    eks: z
      .strictObject({
        name: eksNameSchema.describe("The cluster's name in EKS."),
        region: regionSchema.describe("Its region."),
        roleArn: roleArnSchema.optional().describe("A role to assume. Default: the caller's own."),
      })
      .optional()
      .describe("An EKS cluster, in any account and region."),
    labels: labels.optional().describe("Handlers see them, and can be limited to clusters by them."),
    mode: modeSchema.optional().describe("observe stops all writes here. apply never lifts an observe."),
  })
  .refine(
    ({ context, kubeconfig, inCluster, eks }) =>
      [context ?? kubeconfig, inCluster, eks].filter(Boolean).length < 2,
    "This says twice how to reach the cluster. Keep one of eks, inCluster, and context or kubeconfig",
  );

function checkNames(entries: readonly unknown[], context: z.RefinementCtx): void {
  const names = entries.slice(0, MAX_CLUSTERS).map((one) => (isRecord(one) ? one.name : undefined));
  for (const [index, name] of names.entries()) {
    if (typeof name !== "string" || names.indexOf(name) === index) continue;
    const message = `Two clusters are named "${name}". Rename one`;
    context.addIssue({ code: "custom", path: [index, "name"], message });
  }
}

export const clustersSchema = z
  .array(entry)
  .min(1, "The list is empty. Add a cluster, or remove the key to serve one cluster")
  .max(MAX_CLUSTERS, `List at most ${MAX_CLUSTERS} clusters. Divide a larger fleet among installations`)
  .check(z.superRefine(checkNames, { when: ({ value }) => Array.isArray(value) }));

export const discoverySchema = z.strictObject({
  eks: z
    .strictObject({
      tags: z
        .record(z.string().min(1).max(128), z.string().max(256))
        .refine((tags) => Object.keys(tags).length > 0, "Give a tag, such as shardloop: fleet")
        .describe("A cluster must have all of these tags."),
      regions: z.array(regionSchema).min(1).max(MAX_REGIONS).describe("Where to look."),
      roleArns: z
        .array(roleArnSchema)
        .min(1)
        .max(MAX_ROLES)
        .optional()
        .describe("A role to assume in each account. Default: the caller's own account."),
    })
    .describe("Finds EKS clusters by tag."),
});

type Entry = z.output<typeof entry>;

interface FleetKeys {
  readonly cluster: { readonly context?: string };
  readonly clusters?: readonly Entry[];
  readonly discovery?: z.output<typeof discoverySchema>;
  readonly limits: {
    readonly fleetDeletesPerHour?: number;
    readonly handlers?: Readonly<Record<string, { readonly clusterSelector?: string }>> | null;
  };
}

export function isFleet({ clusters, discovery }: FleetKeys): boolean {
  return (clusters ?? discovery) !== undefined;
}

/** Keys that would be ignored without a word, since they mean nothing beside the others. */
export function fleetProblems(config: FleetKeys): Problem[] {
  const { cluster, clusters = [], discovery, limits } = config;
  if (!isFleet(config)) {
    const message = "This is for a fleet. List the clusters under clusters, or remove it";
    const selecting = Object.entries(limits.handlers ?? {}).filter(([, one]) => one.clusterSelector);
    return [
      ...(limits.fleetDeletesPerHour === undefined ? [] : [["limits", "fleetDeletesPerHour"]]),
      ...selecting.map(([name]) => ["limits", "handlers", name, "clusterSelector"]),
    ].map((path) => ({ path, message }));
  }
  const problems: Problem[] = clusters.flatMap((one, index) => {
    if (saysHowToReach(one) || discovery !== undefined) return [];
    const message = "Say how to reach this cluster, with context, kubeconfig, inCluster or eks";
    return { path: ["clusters", index], message };
  });
  if (cluster.context === undefined) return problems;
  const message = "In a fleet each cluster has its own context. Move this to an entry under clusters";
  return [...problems, { path: ["cluster", "context"], message }];
}

export function withAbsolutePaths(clusters: readonly Entry[], directory: string): Entry[] {
  return clusters.map((one) =>
    one.kubeconfig === undefined ? one : { ...one, kubeconfig: resolve(directory, one.kubeconfig) },
  );
}
