import { join } from "node:path";
import { toSettings } from "../../config/settings.ts";
import { connectorFor } from "../../runtime/connect.ts";
import { startLocalFleet } from "../../runtime/local/host.ts";
import type { Runner } from "./runner.ts";

/** The engine as `shardloop run` runs it for a config with `clusters`. */
export const fleetRunner: Runner = {
  description: "in one process, for a fleet of two clusters",
  servesFleet: true,
  async start({ directory, loaded: { config, definitions }, log, defer, until }) {
    const settings = toSettings(config, definitions);
    const stateDir = join(directory, "state");
    const running = await startLocalFleet({
      settings,
      stateDir,
      log,
      connect: connectorFor({}, { config, settings }),
    });
    defer(() => running.stop());
    await running.ready;
    await until("a first look at every object", async () => {
      const depths = await Promise.all(settings.shards.map(({ name }) => running.queues.depth(name)));
      return depths.every(({ backlog }) => backlog === 0);
    });
    return { flags: ["--state-dir", stateDir] };
  },
};
