import { Pod } from "../../../api/index.ts";
import type { Evaluator } from "./evaluator.ts";
import { isPodLevel, isResizing, podResources } from "./pod-resources.ts";
import type { Rules } from "./rules.ts";
import { matchesClass, type ScopeRequirement } from "./scopes.ts";
import { amountOf, ONE, type Usage } from "./usage.ts";

const COMPUTE = new Map(
  ["cpu", "memory", "ephemeral-storage"].map((bare) => [
    bare,
    { requests: `requests.${bare}`, limits: `limits.${bare}` },
  ]),
);
const FIXED_NAMES = new Set([
  "pods",
  ...[...COMPUTE].flatMap(([bare, both]) => [bare, both.requests, both.limits]),
]);

/** Followed by a device class, this names its devices as an extended resource. */
export const DEVICE_CLASS_REQUESTS = "requests.deviceclass.resource.kubernetes.io/";

export function isExtendedRequest(name: string): boolean {
  if (name.startsWith(DEVICE_CLASS_REQUESTS)) return true;
  return name.startsWith("requests.") && name.includes("/") && !name.includes("kubernetes.io/");
}

function measures(name: string): boolean {
  return FIXED_NAMES.has(name) || /^(requests\.)?hugepages-/.test(name) || isExtendedRequest(name);
}

function usage(pod: Pod, rules: Rules): Usage {
  const charged: Usage = new Map().set("pods", ONE);
  for (const [resource, amount] of podResources(pod, "requests", rules)) {
    const names = COMPUTE.get(resource);
    const hasBareName = names !== undefined || resource.startsWith("hugepages-");
    if (hasBareName) charged.set(resource, amount);
    const name = names?.requests ?? `requests.${resource}`;
    if (hasBareName || isExtendedRequest(name)) charged.set(name, amount);
  }
  for (const [resource, amount] of podResources(pod, "limits", rules)) {
    const names = COMPUTE.get(resource);
    if (names !== undefined) charged.set(names.limits, amount);
  }
  return charged;
}

/** Whether its charge has ended, whatever the time: it has stopped, or was deleted with no grace. */
function isFinished({ metadata, status }: Pod): boolean {
  return (
    status?.phase === "Succeeded" || status?.phase === "Failed" || metadata.deletionGracePeriodSeconds === 0
  );
}

function chargedUntil(pod: Pod): number | undefined {
  if (isFinished(pod)) return 0;
  const { deletionTimestamp, deletionGracePeriodSeconds } = pod.metadata;
  if (deletionTimestamp === undefined || deletionGracePeriodSeconds === undefined) return undefined;
  // The timestamp already lies one grace period after the delete. Upstream adds a second, so we do too.
  return Date.parse(deletionTimestamp) + deletionGracePeriodSeconds * 1000;
}

function hasDeadline({ spec }: Pod): boolean {
  return (spec?.activeDeadlineSeconds ?? -1) >= 0;
}

function isBestEffort({ spec, status }: Pod): boolean {
  if (status?.qosClass) return status.qosClass === "BestEffort";
  const containers = [...(spec?.containers ?? []), ...(spec?.initContainers ?? [])];
  return (spec?.resources === undefined ? containers : [spec])
    .flatMap(({ resources }) => [resources?.requests, resources?.limits])
    .every((list) => !amountOf(list, "cpu")?.nanos && !amountOf(list, "memory")?.nanos);
}

function looksAcrossNamespaces({ spec }: Pod): boolean {
  return [spec?.affinity?.podAffinity, spec?.affinity?.podAntiAffinity]
    .flatMap((affinity) => [
      ...(affinity?.requiredDuringSchedulingIgnoredDuringExecution ?? []),
      ...(affinity?.preferredDuringSchedulingIgnoredDuringExecution ?? []).map(
        (term) => term.podAffinityTerm,
      ),
    ])
    .some(
      ({ namespaces = [], namespaceSelector }) => namespaces.length > 0 || namespaceSelector !== undefined,
    );
}

interface Traits {
  readonly hasDeadline: boolean;
  readonly isBestEffort: boolean;
  readonly looksAcrossNamespaces: boolean;
  readonly priorityClass: string | undefined;
}

function traitsOf(pod: Pod): Traits {
  return {
    hasDeadline: hasDeadline(pod),
    isBestEffort: isBestEffort(pod),
    looksAcrossNamespaces: looksAcrossNamespaces(pod),
    priorityClass: pod.spec?.priorityClassName,
  };
}

function matches(pod: Traits, scope: ScopeRequirement): boolean {
  switch (scope.scopeName) {
    case "Terminating":
      return pod.hasDeadline;
    case "NotTerminating":
      return !pod.hasDeadline;
    case "BestEffort":
      return pod.isBestEffort;
    case "NotBestEffort":
      return !pod.isBestEffort;
    case "PriorityClass":
      return matchesClass(scope, pod.priorityClass ? [pod.priorityClass] : []);
    case "CrossNamespacePodAffinity":
      return pod.looksAcrossNamespaces;
    default:
      return false;
  }
}

/** Only for CPU and memory must each container give its amount. */
function whatIsUnspecified({ spec }: Pod, names: readonly string[]): string | undefined {
  if (Object.keys({ ...spec?.resources?.requests, ...spec?.resources?.limits }).some(isPodLevel))
    return undefined;
  const containers = [...(spec?.containers ?? []), ...(spec?.initContainers ?? [])];
  const missing = names.toSorted().flatMap((name) => {
    const [, side, resource] = /^(?:(requests|limits)\.)?(cpu|memory)$/.exec(name) ?? [];
    if (resource === undefined) return [];
    const lacking = containers
      .filter(({ resources }) => resources?.[side === "limits" ? side : "requests"]?.[resource] === undefined)
      .map((container) => container.name);
    return lacking.length > 0 ? `${name} for: ${lacking.sort().join(",")}` : [];
  });
  return missing.length > 0 ? `must specify ${missing.join("; ")}` : undefined;
}

export const pods: Evaluator<Pod, Traits> = {
  resource: Pod,
  counts: ["count/pods"],
  body: {
    measures,
    usage,
    dependsOnRules: isResizing,
    chargedUntil,
    stillCharged: "status.phase!=Succeeded,status.phase!=Failed",
  },
  checksUpdate: (pod, old, subresource) => subresource === "resize" || hasDeadline(pod) !== hasDeadline(old),
  whatIsUnspecified,
  scopes: { traitsOf, matches },
};
