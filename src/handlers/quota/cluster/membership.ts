import {
  type AdmissionReader,
  type ClusterReader,
  isLabelKey,
  isLabelValue,
  matchesSelector,
  Namespace,
  type ObjectMeta,
  type Requirement,
  type Selector,
} from "../../../api/index.ts";
import type { NamespaceSelector } from "./kind.ts";

/** A quota's selector, checked. The CRD's schema lets through some that mean nothing. */
export type Membership =
  { readonly labels: Selector; readonly annotations: Selector } | { readonly invalid: string };

export type NamespaceFacts = Pick<ObjectMeta, "name" | "labels" | "annotations">;

/** Past this many namespaces, one list of all is cheaper than a read of each. */
const MOST_SINGLE_READS = 10;

function equalities(pairs: Readonly<Record<string, string>> | null | undefined): Requirement[] {
  return Object.entries(pairs ?? {}).map(([key, value]) => ({ key, operator: "In", values: [value] }));
}

function toRequirement(expression: {
  key: string;
  operator: string;
  values?: readonly string[];
}): Requirement | string {
  const { key, operator, values = [] } = expression;
  if (!isLabelKey(key)) return `${JSON.stringify(key)} is not a label key`;
  if (!values.every(isLabelValue)) return `a value for ${key} is not a label value`;
  switch (operator) {
    case "In":
    case "NotIn":
      return values.length > 0 ? { key, operator, values } : `${key} ${operator} needs at least one value`;
    case "Exists":
    case "DoesNotExist":
      return values.length === 0 ? { key, operator, values } : `${key} ${operator} takes no values`;
    default:
      return `${JSON.stringify(operator)} is not In, NotIn, Exists or DoesNotExist`;
  }
}

export function membershipOf({ labels, annotations }: NamespaceSelector): Membership {
  const checked = [...equalities(labels?.matchLabels), ...(labels?.matchExpressions ?? [])].map(
    toRequirement,
  );
  const invalid = checked.find((result) => typeof result === "string");
  if (invalid !== undefined) return { invalid };
  return {
    labels: checked.filter((result) => typeof result !== "string"),
    annotations: equalities(annotations),
  };
}

export function isMember(membership: Membership, { labels, annotations }: NamespaceFacts): boolean {
  return (
    !("invalid" in membership) &&
    matchesSelector(membership.labels, labels) &&
    matchesSelector(membership.annotations, annotations)
  );
}

/** The names of all members, sorted. */
export async function listMembers(cluster: AdmissionReader, membership: Membership): Promise<string[]> {
  const members: string[] = [];
  for await (const page of cluster.metadataPages(Namespace)) {
    for (const { metadata } of page) if (isMember(membership, metadata)) members.push(metadata.name);
  }
  return members.sort();
}

/** Those of these namespaces that exist and are members now. */
export async function membersAmong(
  cluster: ClusterReader,
  membership: Membership,
  names: readonly string[],
): Promise<string[]> {
  if (names.length > MOST_SINGLE_READS) {
    return (await listMembers(cluster, membership)).filter((name) => names.includes(name));
  }
  const namespaces = await Promise.all(names.map((name) => cluster.get(Namespace, { name })));
  return namespaces.flatMap((found) =>
    found && isMember(membership, found.metadata) ? found.metadata.name : [],
  );
}
