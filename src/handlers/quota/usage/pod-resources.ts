import { isDeepStrictEqual } from "node:util";
import type { Pod } from "../../../api/index.ts";
import type { Rules } from "./rules.ts";
import { addAmount, addUsage, type ResourceList, raiseUsage, readUsage, type Usage } from "./usage.ts";

type Container = NonNullable<Pod["spec"]>["containers"][number];
type ContainerStatus = NonNullable<NonNullable<Pod["status"]>["containerStatuses"]>[number];
type Side = "requests" | "limits";

function isResizeInfeasible({ status }: Pod): boolean {
  return status?.conditions?.find(({ type }) => type === "PodResizePending")?.reason === "Infeasible";
}

function statusOf(container: Container, { status }: Pod): ContainerStatus | undefined {
  const isIts = ({ name }: { name: string }): boolean => name === container.name;
  return status?.containerStatuses?.find(isIts) ?? status?.initContainerStatuses?.find(isIts);
}

/** Whether the status of a container shows other resources than its spec. */
export function isResizing(pod: Pod): boolean {
  const differs = (has: ResourceList | undefined, asked: ResourceList | undefined): boolean =>
    has !== undefined && !isDeepStrictEqual(has, asked);
  return (
    isResizeInfeasible(pod) ||
    [...(pod.spec?.containers ?? []), ...(pod.spec?.initContainers ?? [])].some((container) => {
      const [status, asked] = [statusOf(container, pod), container.resources];
      return (
        differs(status?.allocatedResources, asked?.requests) ||
        differs(status?.resources?.requests, asked?.requests) ||
        differs(status?.resources?.limits, asked?.limits)
      );
    })
  );
}

/** The larger of what runs together in the end, and of what runs together during start-up. */
function containersNeed(pod: Pod, usageOf: (container: Container, keepsRunning: boolean) => Usage): Usage {
  const running: Usage = new Map();
  for (const container of pod.spec?.containers ?? []) addUsage(running, usageOf(container, true));
  if (pod.spec?.initContainers === undefined) return running;

  const sidecars: Usage = new Map();
  const startUp: Usage = new Map();
  for (const container of pod.spec.initContainers) {
    if (container.restartPolicy === "Always") {
      const usage = usageOf(container, true);
      addUsage(running, usage);
      raiseUsage(startUp, addUsage(sidecars, usage));
    } else {
      raiseUsage(startUp, addUsage(usageOf(container, false), sidecars));
    }
  }
  return raiseUsage(running, startUp);
}

/** Each container that can be resized in place costs the most of what it asks for and what it still has. */
function sumOfLargest(pod: Pod, side: Side): Usage {
  return containersNeed(pod, (container, keepsRunning) => {
    const status = keepsRunning ? statusOf(container, pod) : undefined;
    if (status?.resources === undefined) return readUsage(container.resources?.[side]);

    const usage = readUsage(isResizeInfeasible(pod) ? undefined : container.resources?.[side]);
    raiseUsage(usage, readUsage(status.resources[side]));
    return side === "requests" ? raiseUsage(usage, readUsage(status.allocatedResources)) : usage;
  });
}

/** The most of what the containers together ask for, have, and were granted by the node. */
function largestSum(pod: Pod, side: Side): Usage {
  type Amounts = (container: Container) => ResourceList | undefined;
  const asked: Amounts = ({ resources }) => (isResizeInfeasible(pod) ? undefined : resources?.[side]);
  const granted: Amounts = (container) =>
    (side === "requests" ? statusOf(container, pod)?.allocatedResources : undefined) ?? asked(container);
  const has: Amounts = (container) => statusOf(container, pod)?.resources?.[side] ?? granted(container);
  return [asked, has, granted]
    .map((amounts) => containersNeed(pod, (container) => readUsage(amounts(container))))
    .reduce(raiseUsage);
}

/** Whether `spec.resources` can give this resource for the whole pod. */
export function isPodLevel(resource: string): boolean {
  return resource === "cpu" || resource === "memory" || resource.startsWith("hugepages-");
}

/** A pod's effective requests or limits, by resource. */
export function podResources(pod: Pod, side: Side, { takesLargestSum }: Rules): Usage {
  const total = takesLargestSum ? largestSum(pod, side) : sumOfLargest(pod, side);
  for (const [resource, amount] of readUsage(pod.spec?.resources?.[side])) {
    if (isPodLevel(resource)) total.set(resource, amount);
  }
  for (const [resource, amount] of readUsage(pod.spec?.overhead)) {
    // No limit means unlimited, and overhead must not turn that into a small limit.
    if (side === "requests" || total.get(resource)?.nanos) addAmount(total, resource, amount);
  }
  return total;
}
