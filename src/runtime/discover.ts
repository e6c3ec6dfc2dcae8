import type { Config } from "../config/schema.ts";
import type { Discover } from "../engine/index.ts";

/** How this machine looks for the config's clusters. Undefined without `discovery`. */
export function discoveryFor(config: Config): Discover | undefined {
  if (config.discovery === undefined) return undefined;
  return async (last, signal) => {
    const [{ eksDiscovery }, { roles }] = await Promise.all([
      import("./aws/fleet/discover.ts"),
      import("./aws/fleet/connect.ts"),
    ]);
    return eksDiscovery(config, roles)(last, signal);
  };
}
