import { fingerprint } from "../base/fingerprint.ts";
import type { ActiveHandler, Settings } from "./settings.ts";

/** What a handler can see of its cluster, where that is not what it would see without a fleet. */
function clusterFacts({ fleet, clusterName, clusterLabels = {} }: Settings): unknown[] {
  const labels = Object.entries(clusterLabels).sort();
  return fleet === undefined || (fleet.name === clusterName && labels.length === 0)
    ? []
    : [clusterName, labels];
}

/** Stands for a handler's code, and all the config that shapes what it watches and decides. */
export function handlerConfig(settings: Settings, handler: ActiveHandler): string {
  return fingerprint([
    handler.codeFingerprint,
    handler.mode,
    handler.rawOptions,
    settings.shards.map(({ name, selectorText }) => [name, selectorText]),
    settings.namespaces,
    settings.watchSelector?.text,
    handler.deletesPerHour ?? settings.deletesPerHour,
    ...clusterFacts(settings),
  ]);
}

/** By the handlers' names. */
export function handlerConfigs(settings: Settings): ReadonlyMap<string, string> {
  return new Map(settings.handlers.map((one) => [one.definition.name, handlerConfig(settings, one)]));
}

export function installationConfig(settings: Settings): string {
  return fingerprint([...handlerConfigs(settings)].sort());
}
