import type { Clock } from "../base/clock.ts";
import type { Logger } from "../engine/index.ts";

const HOOK_PATH = /(?:\/clusters\/[a-z0-9-]{1,63})?\/(?:mutate|validate)\/[\w.-]{1,253}$/;
const LOG_EVERY_MS = 60_000;

export const FIRST_UNKNOWN =
  "This path names no cluster, and the one that the fleet grew from is not known yet.";

/** The end of a URL or a path that names a hook, and in a fleet its cluster. */
export function hookPathIn(text: string): string | undefined {
  return HOOK_PATH.exec(text)?.[0];
}

/** Strangers choose the paths, so it logs only what could be a hook's, and one line a minute. */
export function unknownPathLog(log: Logger, clock: Pick<Clock, "now">): (path: string) => void {
  let loggedAt = Number.NEGATIVE_INFINITY;
  return (whole) => {
    const path = hookPathIn(whole);
    if (path === undefined || Math.abs(clock.now() - loggedAt) < LOG_EVERY_MS) return;
    loggedAt = clock.now();
    log.warn(
      { path },
      'no hook has this path, so failurePolicy decides; run "shardloop doctor", and apply what "shardloop manifests" prints for the config that is running (in a fleet, with --cluster)',
    );
  };
}
