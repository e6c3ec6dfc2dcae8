import { createHash } from "node:crypto";
import { DNS_LABEL } from "../../../base/dns-label.ts";
import type { ClusterEntry, EksCluster, FoundCluster } from "../../../engine/index.ts";
import { saysHowToReach } from "../../../kube/how-to-reach.ts";

const LONGEST_READABLE = 54;

export type Tagged = Omit<FoundCluster, "name">;

/** The same for one cluster, by whichever role of its account it is reached. */
export function identityOf({ name, region, roleArn }: EksCluster): string {
  return `${roleArn?.split(":")[4] ?? "own"}/${region}/${name}`;
}

function qualifiedName(eks: EksCluster): string {
  const readable = `${eks.name}-${eks.region}`.toLowerCase().replaceAll("_", "-").slice(0, LONGEST_READABLE);
  return `${readable}-${createHash("sha256").update(identityOf(eks)).digest("hex").slice(0, 8)}`;
}

/**
 * A cluster keeps the name that it has. A new one gets its name in EKS if no other has or wants that.
 * An entry may give that name a mode, so after a look that missed some place, such a cluster waits for a whole one.
 */
export function withNames(
  tagged: readonly Tagged[],
  last: readonly FoundCluster[],
  listed: readonly ClusterEntry[],
  isWhole: boolean,
): FoundCluster[] {
  const clusters = [...new Map(tagged.map((one) => [identityOf(one.eks), one])).values()];
  const taken = new Set(listed.filter(saysHowToReach).map(({ name }) => name));
  const earlier = new Map(
    last.filter(({ name }) => !taken.has(name)).map(({ name, eks }) => [identityOf(eks), name]),
  );
  for (const name of earlier.values()) taken.add(name);
  return clusters
    .flatMap((one): FoundCluster | [] => {
      const { eks } = one;
      const kept = earlier.get(identityOf(eks));
      if (kept !== undefined) return { ...one, name: kept };
      const isContested =
        taken.has(eks.name) || clusters.some((other) => other !== one && other.eks.name === eks.name);
      if (isContested || !DNS_LABEL.test(eks.name)) return { ...one, name: qualifiedName(eks) };
      const mayWrite = listed.some(({ name, mode }) => name === eks.name && mode === "apply");
      return mayWrite && !isWhole ? [] : { ...one, name: eks.name };
    })
    .sort((a, b) => (a.name < b.name ? -1 : 1));
}
