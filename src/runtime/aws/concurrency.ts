import type { Config } from "../../config/schema.ts";

/** Lambda refuses a lower cap on an event source. */
const LEAST_INSTANCES = 2;
/** Below the default of one process, because each instance takes a whole batch at once. */
const DEFAULT_INSTANCES = 10;

type Limits = Pick<Config, "shards" | "limits">;

/** The most instances of a shard's function. */
export function instancesOf({ shards, limits }: Limits, shard: string): number {
  const wanted = shards.find(({ name }) => name === shard)?.concurrency ?? DEFAULT_INSTANCES;
  // With a far smaller share than a call a second, an instance could finish no reconcile in time.
  return Math.max(Math.min(wanted, Math.floor(limits.requestsPerSecond)), LEAST_INSTANCES);
}

/** One instance's part of the shard's cap. Instances cannot see each other, so each assumes that all are busy. */
export function requestsPerSecondOf(config: Limits, shard: string): number {
  return config.limits.requestsPerSecond / instancesOf(config, shard);
}
