import { type ClusterReader, Deployment } from "../../api/index.ts";
import { type Autoscaler, isScaledObject } from "./kinds.ts";

function replicas(count: number): string {
  return count === 1 ? "1 replica" : `${count} replicas`;
}

/** What the primary runs at once this autoscaler is gone. It may be the count of a passing peak. */
export async function describeReplicasLeft(autoscaler: Autoscaler, cluster: ClusterReader): Promise<string> {
  const { kind = Deployment.kind, name } = autoscaler.spec?.scaleTargetRef ?? {};
  if (!name) return "it scales nothing";
  if (kind !== Deployment.kind) return `${kind} ${name} keeps its present size`;
  const primary = await cluster.get(Deployment, { namespace: autoscaler.metadata.namespace, name });
  if (primary === undefined) return `Deployment ${name} does not exist`;
  const restored =
    isScaledObject(autoscaler) && autoscaler.spec?.advanced?.restoreToOriginalReplicaCount
      ? autoscaler.status?.originalReplicaCount
      : undefined;
  return restored === undefined
    ? `Deployment ${name} is left with ${replicas(primary.spec?.replicas ?? 1)}`
    : `Deployment ${name} is left with ${replicas(restored)}, the original count that KEDA restores`;
}
