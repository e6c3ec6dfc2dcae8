import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { systemClock } from "../../base/clock.ts";
import { withClusterNamed } from "../../base/suggested-commands.ts";
import { nearest } from "../../config/problems.ts";
import { listMembers, type Member, readHealth, type Settings, silentLogger } from "../../engine/index.ts";
import type { RuntimeState } from "../operator.ts";
import type { Runtime } from "../runtime.ts";
import { type Leg, legOf } from "./legs.ts";
import { CLUSTER_MAY_BE_DOWN, type ProblemCode, problem, safeName } from "./problems.ts";
import { type SmokeOptions, smokeCluster, timed } from "./smoke.ts";

const WAIT_MS = 20_000;

/** Safe to publish: it holds fixed sentences, numbers, and the names of shards and clusters. */
export interface SmokeReport {
  readonly ok: boolean;
  readonly version: string;
  readonly node: string;
  readonly runtime?: Runtime["name"];
  readonly legs: readonly Leg[];
}

function allPassed(legs: readonly Leg[]): boolean {
  return legs.every(({ status }) => status === "ok");
}

function reportOf(legs: readonly Leg[], runtime?: Runtime["name"]): SmokeReport {
  const { version } = createRequire(import.meta.url)("shardloop/package.json");
  return { ok: allPassed(legs), version, node: process.versions.node, runtime, legs };
}

export function brokenConfigReport(configFile: string): SmokeReport {
  return reportOf([legOf("config", 0, problem(existsSync(configFile) ? "CONFIG" : "NO_CONFIG"))]);
}

function withRemedy(leg: Leg, { smokeRemedies }: Runtime["messages"]): Leg {
  if (leg.code === undefined) return leg;
  const remedy = smokeRemedies?.[leg.code] ?? leg.remedy;
  const mayBeDown = leg.code === "NO_FORWARDER" && leg.cluster !== undefined;
  const cluster = leg.cluster?.startsWith("#") ? "NAME" : leg.cluster;
  return withClusterNamed(
    { ...leg, remedy: mayBeDown ? `${CLUSTER_MAY_BE_DOWN} If it is not: ${remedy}` : remedy },
    cluster,
  );
}

export interface SmokeTestOptions {
  /** Only this cluster of a fleet. */
  readonly cluster?: string;
  readonly waitMs?: number;
}

type SmokeRuntime = Pick<Runtime, "name" | "open" | "messages" | "findBreak">;

/** The clusters share each shard's route, so it is looked at once. */
function oncePerShard({ findBreak }: SmokeRuntime): SmokeOptions["findBreak"] {
  const found = new Map<string, Promise<ProblemCode | undefined>>();
  return async (shard) => {
    if (findBreak && !found.has(shard)) found.set(shard, findBreak(shard));
    return found.get(shard);
  };
}

async function membersOf(
  settings: Settings,
  { store, clock = systemClock }: RuntimeState,
): Promise<Member[]> {
  // Only the workers reach a cluster.
  const connect = (): Promise<never> => Promise.reject(new Error("The smoke test opens no client."));
  const members = await listMembers({ settings, store, clock, log: silentLogger, connect });
  return members.filter(({ removed }) => !removed);
}

/** Each cluster's legs, those with a failure first. */
async function smokeMembers(
  state: RuntimeState,
  members: readonly Member[],
  options: SmokeOptions,
): Promise<Leg[]> {
  const { bus, clock = systemClock } = state;
  const all = await Promise.all(
    members.map(async ({ name, settings, store }, index) => {
      const legs = await smokeCluster({ settings, store, bus, clock }, options);
      if (settings.fleet === undefined) return legs;
      const isDown =
        legs.some(({ code }) => code === "NO_FORWARDER") &&
        (await readHealth({ name, store }).catch(() => undefined))?.state === "down";
      return legs.map((leg) => ({
        cluster: safeName(name, index),
        ...leg,
        ...(isDown && leg.code === "NO_FORWARDER" && problem("CLUSTER_DOWN")),
      }));
    }),
  );
  return all.sort((a, b) => Number(allPassed(a)) - Number(allPassed(b))).flat();
}

function noCluster(name: string | undefined, members: readonly Member[]): ReturnType<typeof problem> {
  const names = members.map((one) => one.name).filter((one) => safeName(one, 0) === one);
  const guess = name && nearest(name, names);
  return { ...problem("NO_CLUSTER"), ...(guess && { remedy: `Did you mean "${guess}"?` }) };
}

/** Proves a running installation from end to end. It writes nothing to a cluster, and never rejects. */
export async function smokeTest(
  settings: Settings,
  runtime: SmokeRuntime,
  { cluster, waitMs = WAIT_MS }: SmokeTestOptions = {},
): Promise<SmokeReport> {
  const endsAt = systemClock.monotonic() + waitMs;
  let state: RuntimeState | undefined;
  const opened = await timed(systemClock, endsAt, async () => {
    state = await runtime.open();
    return state && membersOf(settings, state);
  });
  const members = opened.value?.filter(({ name }) => name === (cluster ?? name));
  const legs = [legOf("store", opened.ms, members ? undefined : (opened.problem ?? problem("NO_STATE")))];
  if (members?.length === 0) legs.push(legOf("config", 0, noCluster(cluster, opened.value ?? [])));
  if (state && members) {
    const options = {
      waitMs: endsAt - systemClock.monotonic(),
      clusters: members.length,
      needsForwarder: runtime.messages.notRunning !== undefined,
      isStopped: state.isStopped,
      findBreak: oncePerShard(runtime),
    };
    legs.push(...(await smokeMembers(state, members, options)));
  }
  await timed(systemClock, endsAt, async () => state?.close());
  return reportOf(
    legs.map((leg) => withRemedy(leg, runtime.messages)),
    runtime.name,
  );
}
