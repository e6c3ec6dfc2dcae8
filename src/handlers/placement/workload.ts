import {
  type CronJob,
  type DaemonSet,
  type Deployment,
  isRecord,
  type OwnerReference,
  type StatefulSet,
} from "../../api/index.ts";
import type { Scheduling } from "./scheduling.ts";

export const WORKLOAD_KINDS = ["Deployment", "StatefulSet", "DaemonSet", "CronJob"] as const;

export type Workload = Deployment | StatefulSet | DaemonSet | CronJob;

export interface PodSpec extends Scheduling {
  nodeName?: string;
  volumes?: { name?: string; persistentVolumeClaim?: { claimName: string } }[];
}

export function podSpecPath(kind: string): string[] {
  return kind === "CronJob"
    ? ["spec", "jobTemplate", "spec", "template", "spec"]
    : ["spec", "template", "spec"];
}

export function valueAt(root: unknown, path: readonly string[]): unknown {
  return path.reduce((value, key) => (isRecord(value) ? value[key] : undefined), root);
}

export function podSpecOf(workload: Workload): PodSpec {
  return valueAt(workload, podSpecPath(workload.kind)) ?? {};
}

/** Such as a Flagger Canary, which overwrites its primary's pod spec at each promotion. */
export function controllerOf<Owner extends Partial<OwnerReference>>(metadata: {
  ownerReferences?: Owner[] | null;
}): Owner | undefined {
  return metadata.ownerReferences?.find((reference) => reference.controller);
}
