import { relativeTime } from "../base/relative-time.ts";
import type { ClusterHealth } from "../engine/index.ts";

/** Undefined if it answers. */
export function describeOutage(
  name: string,
  health: ClusterHealth | undefined,
  now: number,
): string | undefined {
  if (health === undefined) return `the cluster ${name} has not answered yet`;
  if (health.state !== "down") return undefined;
  return `the cluster ${name} went down ${relativeTime(health.since, now)}: ${health.error ?? "it has not answered yet"}`;
}
