// The one cluster that a build runs on.
import { type Engine, settingsFor } from "../../engine/index.ts";
import { connectKubeconfig } from "../../kube/auth/kubeconfig.ts";
import { configuredEntry } from "../../ops/fleet/members.ts";
import type { RunningEngine, Setup } from "../../ops/runtime.ts";
import { connectorFor } from "../../runtime/connect.ts";
import { startLocal, startLocalFleet } from "../../runtime/local/host.ts";
import type { BuildOptions } from "./messages.ts";

type Host = Pick<Engine, "log" | "observer"> & { readonly stateDir: string };

export interface Target extends Pick<Engine, "settings" | "cluster"> {
  start(host: Host): Promise<Pick<RunningEngine, "done" | "stop"> & { readonly engine: Engine }>;
}

const ONE_AT_A_TIME = "dev runs on one cluster at a time.";

function alone(parts: Pick<Engine, "settings" | "cluster">): Target {
  return { ...parts, start: (host) => startLocal({ ...parts, ...host }) };
}

export async function targetOf(setup: Setup, options: BuildOptions): Promise<Target> {
  const { settings: whole } = setup;
  const { sandbox, kubeconfig, cluster: name } = options;
  const entry = sandbox && name === undefined ? undefined : configuredEntry(whole, name, ONE_AT_A_TIME);
  const settings = entry === undefined ? whole : settingsFor(whole, entry);
  // Only its name, labels and mode are borrowed. Without `fleet` no engine knows how to reach the real one.
  if (sandbox)
    return alone({
      settings: { ...settings, fleet: undefined },
      cluster: await connectKubeconfig({ kubeconfig }),
    });
  const connect = connectorFor(options, setup);
  const cluster = await connect(entry);
  if (whole.fleet === undefined || entry === undefined) return alone({ settings, cluster });
  // As a fleet of one, so that explain and restore find its records with the same config.
  const fleet = { ...whole.fleet, clusters: [entry], discovers: false };
  return {
    settings,
    cluster,
    async start(host) {
      const running = await startLocalFleet({ ...host, settings: { ...whole, fleet }, connect });
      const served = (await running.fleet.clusters()).get(entry.name);
      if (served === undefined) throw new Error(`The fleet of one lacks ${entry.name}.`);
      return { done: running.done, stop: () => running.stop(), engine: served.engine };
    },
  };
}
