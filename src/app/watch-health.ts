import type { WatchHealth } from "../engine/observer.ts";
import { relativeTime } from "./relative-time.ts";

/** Such as `the watch of pods in shop for resource-quota is stalled, last answered 3m ago: ...`. */
export function describeWatch(watch: WatchHealth, now: number): string {
  const { handler, resource, namespace, state, lastContactAt, error } = watch;
  const place = namespace === undefined ? "" : ` in ${namespace}`;
  const age = lastContactAt === undefined ? "" : `, last answered ${relativeTime(lastContactAt, now)}`;
  return `the watch of ${resource}${place} for ${handler} is ${state}${age}${error ? `: ${error}` : ""}`;
}
