import { relativeTime } from "../../../base/relative-time.ts";
import { ALL_HANDLERS } from "../../../engine/index.ts";
import { type DiscoveryStatus, describeDiscovery } from "../../../ops/fleet/shared.ts";
import type { ClusterState, ClusterStatus, FleetStatus, SharedShard } from "../../../ops/fleet/status.ts";
import { describeStalledShard } from "../../../ops/replicas.ts";
import type { Status } from "../../../ops/status/status.ts";
import { bold, count, dim, green, header, red, section, type Text, yellow } from "../output.ts";
import { table } from "../table.ts";
import { budgetText, statusLines } from "./status.ts";

const STATES: Readonly<Record<ClusterState, { word: string; style(text: Text): Text; meaning?: string }>> = {
  down: { word: "down", style: red },
  refused: { word: "refused", style: red },
  unknown: { word: "unknown", style: red },
  "never-reached": {
    word: "never reached",
    style: red,
    meaning: "no engine has tried it: restart or deploy with this config",
  },
  stopped: { word: "stopped", style: red, meaning: "no forwarder is watching it" },
  "catching-up": { word: "catching up", style: yellow },
  up: { word: "up", style: green },
  removed: {
    word: "removed",
    style: yellow,
    meaning: "no longer served; its saved manifests can be restored",
  },
};

function stateText({ state, problems }: ClusterStatus): Text {
  const { word, style } = STATES[state];
  return (problems.length > 0 ? yellow : style)(word);
}

function problemsOf({ state, error, problems }: ClusterStatus): string[] {
  const why = error ?? STATES[state].meaning;
  return why === undefined ? [...problems] : [why];
}

function modeText({ handlers }: Status): Text {
  const modes = [...new Set(handlers.flatMap(({ mode }) => mode ?? []))];
  const mode = modes.length > 1 ? "mixed" : (modes[0] ?? "none");
  const paused = handlers.filter((handler) => handler.paused !== undefined).length;
  if (paused === 0) return mode === "apply" ? mode : yellow(mode);
  return yellow(paused === handlers.length ? "paused" : `${mode}, ${paused} paused`);
}

function figures(status: Status | undefined): Text[] {
  if (status === undefined) return ["?", "?", "?", "?", "?"];
  const total = (key: "objects" | "failing" | "held"): number =>
    status.shards.reduce((sum, shard) => sum + shard[key], 0);
  // The figures of a cluster that nothing watches are old, and its "0 failing" is no good news.
  const stale = status.forwarder.state !== "running";
  const figure = (amount: number, alarm: (text: Text) => Text = (text) => text): Text =>
    stale ? "-" : amount === 0 ? "0" : alarm(String(amount));
  const { spent, limit } = status.budget;
  return [
    modeText(status),
    figure(total("objects")),
    figure(total("failing"), red),
    figure(total("held"), yellow),
    `${spent} of ${limit}`,
  ];
}

function clusterRow(cluster: ClusterStatus, now: number): Text[] {
  const { name, since, status, state } = cluster;
  const [mode = "", ...counts] = figures(status);
  return [
    name,
    stateText(cluster),
    since === undefined ? "" : relativeTime(since, now),
    state === "removed" ? "-" : mode,
    ...counts,
    problemsOf(cluster).join("; "),
  ];
}

export function discoveryText(discovery: DiscoveryStatus, now: number): Text {
  const { state, since } = discovery;
  const began = since === undefined ? "" : ` (it began ${relativeTime(since, now)})`;
  return state === "ok" ? describeDiscovery(discovery) : red(describeDiscovery(discovery), began);
}

function shardRow({ name, backlog, deadLetters, stalledMs, error }: SharedShard): Text[] {
  const trouble = error ?? (stalledMs ? describeStalledShard(name, stalledMs) : "");
  return [
    name,
    String(backlog ?? "?"),
    deadLetters === 0 ? "0" : red(String(deadLetters ?? "?")),
    red(trouble),
  ];
}

function headline({ fleet, clusters }: FleetStatus): Text {
  const states = [...new Set(clusters.map(({ state }) => state))];
  const parts = states.map((state) => {
    const { word, style } = STATES[state];
    return [", ", style(`${clusters.filter((one) => one.state === state).length} ${word}`)];
  });
  return [`${fleet}: ${count(clusters.length, "cluster")}`, parts];
}

/** Until an engine has started with `clusters`, the store cannot tell which entry is the cluster that it served. */
function growthLines({ fleet, clusters }: FleetStatus): Text[] {
  const isUnclaimed = clusters.some(({ name, state }) => name === fleet && state === "removed");
  if (!isUnclaimed || !clusters.some(({ state }) => state === "never-reached")) return [];
  return [
    `If ${fleet} is now listed under another name, its records pass to that once shardloop reaches it with this config.`,
    "",
  ];
}

export function fleetStatusLines(status: FleetStatus): Text[] {
  const { budget, discovery, pauses, clusters, shards, at } = status;
  const paused = Object.entries(pauses).map(([name, { at: since, reason }]) => [
    bold("Paused"),
    yellow(
      `${name === ALL_HANDLERS ? "every handler" : name}, ${relativeTime(since, at)}`,
      reason ? `: ${reason}` : "",
    ),
  ]);
  const titles = header("CLUSTER", "STATE", "SINCE", "MODE", "OBJECTS", "FAILING", "HELD", "DELETIONS");
  return [
    ...table([
      [bold("Fleet"), headline(status)],
      ...(discovery ? [[bold("Discovery"), discoveryText(discovery, at)]] : []),
      [bold("Deletions"), budgetText(budget, at)],
      ...paused,
    ]),
    "",
    ...section(
      "Clusters",
      clusters.length === 0 ? [] : table([titles, ...clusters.map((one) => clusterRow(one, at))]),
    ),
    ...growthLines(status),
    ...section("Shards", table([header("SHARD", "BACKLOG", "DEAD LETTERS"), ...shards.map(shardRow)])),
    dim("For one cluster in full, add --cluster NAME."),
  ];
}

/** For a status that `--cluster` has narrowed. */
export function memberStatusLines({ fleet, budget, clusters, at }: FleetStatus): Text[] {
  return clusters.flatMap((cluster) => {
    const { name, since, status } = cluster;
    const state = [
      stateText(cluster),
      since === undefined ? "" : `, since ${relativeTime(since, at)}`,
      problemsOf(cluster).map((one) => `; ${one}`),
    ];
    const rows = [
      [bold("State"), state],
      [
        bold("Fleet"),
        [`${fleet}, which shares the backlog and dead letters. Its deletions: `, budgetText(budget, at)],
      ],
    ];
    return status === undefined ? table([[bold("Cluster"), name], ...rows]) : statusLines(status, rows);
  });
}
