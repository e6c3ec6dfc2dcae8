// A message is often written where no cluster is known, as in the client or a handler. In a fleet, the
// commands that it suggests get their cluster on the way out, since pasted without one they would reach another.
import { isRecord } from "./json.ts";

/** Not `resume`: whether that takes --cluster depends on whose pause it is. */
const QUOTED_COMMAND =
  /(["`])(shardloop (?:doctor|explain|manifests|pause|plan|reconcile|redrive|release|restore|status|types)(?: [^"`\n]{1,500})?)\1/g;
const MESSAGE_KEYS = ["message", "error", "clusterError", "reason", "detail", "remedy"];

/** Adds `--cluster` to each of shardloop's commands that the text quotes. Without a cluster it changes nothing. */
export function namingCluster(text: string, cluster: string | undefined): string {
  if (cluster === undefined) return text;
  return text.replace(QUOTED_COMMAND, (whole, quote: string, command: string) =>
    command.includes(" --cluster") ? whole : `${quote}${command} --cluster ${cluster}${quote}`,
  );
}

/** The same for every message in a report of plain data. A saved manifest stays as it was. */
export function withClusterNamed<T>(report: T, cluster: string | undefined): T {
  if (cluster === undefined) return report;
  if (Array.isArray(report)) return report.map((item) => withClusterNamed(item, cluster)) as T;
  if (!isRecord(report)) return report;
  const entries = Object.entries(report).map(([key, value]) => {
    if (typeof value === "string" && MESSAGE_KEYS.includes(key)) return [key, namingCluster(value, cluster)];
    return [key, key === "manifest" ? value : withClusterNamed(value, cluster)];
  });
  return Object.fromEntries(entries) as T;
}
