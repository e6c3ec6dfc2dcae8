import { type ObjectMeta, type Pod, z } from "../../../api/index.ts";
import { parseJson } from "../record.ts";

/** On a placed Pod. Its value is the uid of the workload, so that one selector finds a workload's pods. */
export const PLACED_LABEL = "shardloop.dev/placed-for";
export const MARK_ANNOTATION = "shardloop.dev/placed";

const markSchema = z.object({
  /** The workload whose labels chose the rules. */
  kind: z.string(),
  name: z.string(),
  /** The rules that were applied, and the digest of all that selected the workload, halted or not. */
  rules: z.array(z.string()),
  digest: z.string(),
});

export type Mark = z.output<typeof markSchema>;

export function readMark({ annotations }: ObjectMeta): Mark | undefined {
  return markSchema.safeParse(parseJson(annotations?.[MARK_ANNOTATION] ?? "")).data;
}

/** Since when the scheduler has found no node for the Pod, in epoch milliseconds. */
export function unschedulableSince({ metadata, spec, status }: Pod): number | undefined {
  const condition = status?.conditions?.find(({ type }) => type === "PodScheduled");
  if (spec?.nodeName || condition?.reason !== "Unschedulable" || hasEnded({ metadata, status }))
    return undefined;
  const since = Date.parse(condition.lastTransitionTime ?? metadata.creationTimestamp ?? "");
  return Number.isFinite(since) ? since : undefined;
}

export function hasEnded({ metadata, status }: Pick<Pod, "metadata" | "status">): boolean {
  return (
    metadata.deletionTimestamp !== undefined || status?.phase === "Succeeded" || status?.phase === "Failed"
  );
}
