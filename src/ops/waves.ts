// Says why a handler does nothing in a cluster of a fleet: its clusterSelector leaves the cluster out.
import { UsageError } from "../base/errors.ts";
import { modesOf, type Settings, settingsFor } from "../engine/index.ts";
import type { Labels } from "../kube/objects.ts";
import { sample } from "./doctor/checks.ts";

export interface NotHere {
  readonly handler: string;
  readonly code: "cluster-not-selected";
  readonly message: string;
}

function pairsOf(labels: Labels = {}): string[] {
  return Object.entries(labels).map(([key, value]) => `${key}=${value}`);
}

/** From a cluster's own settings. */
export function notHere({ elsewhere, clusterName, clusterLabels }: Settings): NotHere[] {
  const selectors = new Map([
    ...(elsewhere?.handlers ?? []).map((one) => [one.definition.name, one.clusterSelectorText] as const),
    ...(elsewhere?.hooks ?? []).map((one) => [one.handler, one.clusterSelectorText] as const),
  ]);
  const labels = pairsOf(clusterLabels).join(",") || "a cluster with no labels";
  return [...selectors].map(([handler, selector]) => ({
    handler,
    code: "cluster-not-selected",
    message: `${handler} does not run in ${clusterName}: its clusterSelector "${selector}" does not match ${labels}.`,
  }));
}

/** Throws if the config has this handler, but not for this cluster. */
export function refuseIfElsewhere(
  settings: Settings,
  name: string | undefined,
  remedy = "Widen the selector, or label the cluster.",
): void {
  const found = notHere(settings).find(({ handler }) => handler === name);
  if (found !== undefined) throw new UsageError("UNKNOWN_NAME", `${found.message} ${remedy}`);
}

/** From the installation's settings: a sentence for each handler that runs in none of its clusters. */
export function unmatchedSelectors(
  settings: Settings,
  clusters: readonly { readonly name: string; readonly labels?: Labels }[],
): string[] {
  if (clusters.length === 0) return [];
  const running = new Set(clusters.flatMap((one) => Object.keys(modesOf(settingsFor(settings, one)))));
  const pairs = [...new Set(clusters.flatMap(({ labels }) => pairsOf(labels)))];
  const labels = pairs.length === 0 ? "No cluster has labels" : `The clusters' labels are ${sample(pairs)}`;
  return Object.keys(modesOf(settings))
    .filter((name) => !running.has(name))
    .map(
      (name) =>
        `${name} runs in no cluster, since limits.handlers.${name}.clusterSelector matches none. ${labels}.`,
    );
}
