import type { DaemonSet, Deployment, StatefulSet } from "../../api/index.ts";
import type { Workload } from "./workload.ts";

export interface Rollout {
  readonly done: boolean;
  /** Pods that have the current template, of the `wanted` that should. */
  readonly updated: number;
  readonly wanted: number;
  /** The Deployment controller's own judgement. */
  readonly pastDeadline?: boolean;
  /** The template did roll out. If it is not `done`, that is because pods have failed or been added since. */
  readonly endedEarlier: boolean;
}

function ofDeployment({ spec, status = {} }: Deployment): Rollout | undefined {
  if (spec?.paused) return undefined;
  const { replicas = 0, updatedReplicas: updated = 0, availableReplicas = 0, conditions = [] } = status;
  const wanted = spec?.replicas ?? 1;
  return {
    done: updated >= wanted && replicas <= updated && availableReplicas >= updated,
    updated,
    wanted,
    pastDeadline: conditions.some(({ reason }) => reason === "ProgressDeadlineExceeded"),
    endedEarlier: conditions.some(({ reason }) => reason === "NewReplicaSetAvailable"),
  };
}

function ofStatefulSet({ spec, status }: StatefulSet): Rollout | undefined {
  if (spec?.updateStrategy?.type === "OnDelete") return undefined;
  const replicas = spec?.replicas ?? 1;
  const wanted = Math.max(replicas - (spec?.updateStrategy?.rollingUpdate?.partition ?? 0), 0);
  const updated = status?.updatedReplicas ?? 0;
  const ready = (spec?.minReadySeconds ? status?.availableReplicas : status?.readyReplicas) ?? 0;
  const isCurrent = status?.currentRevision !== undefined && status.currentRevision === status.updateRevision;
  const endedEarlier = isCurrent && updated >= (status.replicas ?? 0);
  return { done: updated >= wanted && ready >= replicas, updated, wanted, endedEarlier };
}

function ofDaemonSet({ spec, status }: DaemonSet): Rollout | undefined {
  if (spec?.updateStrategy?.type === "OnDelete") return undefined;
  const wanted = status?.desiredNumberScheduled ?? 0;
  const updated = status?.updatedNumberScheduled ?? 0;
  const available = status?.numberAvailable ?? 0;
  // Its controller does not say, but it would not have reached every node with pods that cannot run.
  const endedEarlier = updated >= wanted && available > 0;
  return { done: updated >= wanted && available >= wanted, updated, wanted, endedEarlier };
}

function asReported(workload: Workload): Rollout | undefined {
  if (workload.kind === "Deployment") return ofDeployment(workload as Deployment);
  if (workload.kind === "StatefulSet") return ofStatefulSet(workload as StatefulSet);
  return workload.kind === "DaemonSet" ? ofDaemonSet(workload as DaemonSet) : undefined;
}

/** Undefined where a new template restarts nothing: CronJobs, and paused or OnDelete workloads. */
export function rolloutOf(workload: Workload): Rollout | undefined {
  const rollout = asReported(workload);
  const { observedGeneration = 0 } = (workload as Deployment).status ?? {};
  // Until its controller has seen the spec, the status is about the template before.
  const stale = observedGeneration < (workload.metadata.generation ?? 0);
  return rollout && stale
    ? { done: false, updated: 0, wanted: rollout.wanted, endedEarlier: false }
    : rollout;
}

export function describeRestart(workload: Workload): string {
  return rolloutOf(workload) === undefined ? "restarts no pod" : "restarts its pods once";
}
