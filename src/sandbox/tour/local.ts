import { join } from "node:path";
import { toSettings } from "../../config/settings.ts";
import { connectKubeconfig } from "../../kube/auth/kubeconfig.ts";
import { startLocal } from "../../runtime/local/index.ts";
import { serveLocalHooks } from "../../testing/local-hooks.ts";
import type { Runner } from "./runner.ts";

/** The engine as `shardloop run` runs it. */
export const localRunner: Runner = {
  description: "in one process",
  servesAdmission: true,
  async start({ directory, kubeconfig, loaded, log, defer, until }) {
    const cluster = await connectKubeconfig({ kubeconfig });
    defer(() => cluster.close());
    const stateDir = join(directory, "state");
    const local = await startLocal({
      settings: toSettings(loaded.config, loaded.definitions),
      cluster,
      stateDir,
      log,
    });
    defer(() => local.stop());
    await local.ready;
    await until("a first look at every object", async () => local.backlog() === 0);
    if (local.engine.settings.admission !== undefined) {
      const hooks = await serveLocalHooks(local.engine, { name: "shardloop-tour", admin: cluster });
      defer(() => hooks.close());
    }
    return { flags: ["--state-dir", stateDir] };
  },
};
