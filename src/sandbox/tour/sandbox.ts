import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { stringify } from "yaml";
import { messageOf } from "../../base/errors.ts";
import { loadConfig } from "../../config/load.ts";
import type { Logger } from "../../engine/index.ts";
import { type ControlPlane, startControlPlane } from "../../testing/control-plane.ts";
import { type Chapter, type Scene, SHARD_LABEL, type Stage } from "./chapter.ts";
import type { EngineAccess, Runner } from "./runner.ts";
import { createStage, EXAMPLES, type Narrator } from "./stage.ts";

const PATIENCE_MS = 60_000;

const SHARDS = [
  { name: "shard1", selector: `${SHARD_LABEL}=shard1` },
  { name: "shard2", selector: `${SHARD_LABEL}=shard2` },
  { name: "default", selector: `${SHARD_LABEL} notin (shard1, shard2)` },
];

export interface SandboxOptions {
  readonly chapters: readonly Chapter[];
  readonly runner: Runner;
  readonly narrator: Narrator;
  /** For the engine. */
  readonly log: Logger;
  readonly signal: AbortSignal;
  readonly patienceMs?: number;
  /** Wraps the slow steps, to show progress. */
  readonly during: <T>(label: string, work: () => Promise<T>) => Promise<T>;
}

/** How to reach a sandbox from another terminal. */
export interface Access extends EngineAccess {
  readonly kubeconfig: string;
  readonly config: string;
  /** With `--fleet`. */
  readonly second?: SecondCluster;
}

export interface SecondCluster {
  readonly name: string;
  readonly kubeconfig: string;
  readonly apiServerPid: number;
}

type CleanUp = Parameters<Stage["defer"]>[0];

/** It has the same examples and is only observed, so that `plan` has something to show there. */
async function startSecond(
  options: SandboxOptions,
  chapters: readonly Chapter[],
  defer: Stage["defer"],
): Promise<SecondCluster> {
  const { narrator, signal, patienceMs = PATIENCE_MS } = options;
  const plane = await startControlPlane({ signal });
  defer(() => plane.stop());
  const stage = createStage({ plane, narrator, patienceMs, signal, defer, servesAdmission: false });
  for (const chapter of chapters) await chapter.prepare(stage);
  return { name: "second", kubeconfig: plane.kubeconfig, apiServerPid: plane.apiServerPid };
}

async function playOn(plane: ControlPlane, options: SandboxOptions, defer: Stage["defer"]): Promise<Access> {
  const { chapters, runner, narrator, log, signal, during, patienceMs = PATIENCE_MS } = options;
  const { directory, kubeconfig } = plane;
  const { servesAdmission = false } = runner;
  const stage = createStage({ plane, narrator, patienceMs, signal, defer, servesAdmission });

  const scenes = new Map<Chapter, Scene>();
  await during("Loading the examples", async () => {
    for (const chapter of chapters) {
      if (servesAdmission || !chapter.policy) scenes.set(chapter, await chapter.prepare(stage));
    }
  });
  const handlers = Object.fromEntries(
    [...scenes].map(([{ handler, policy }, scene]) => [
      policy ? fileURLToPath(new URL(policy, EXAMPLES)) : handler,
      scene.options,
    ]),
  );
  const second = runner.servesFleet
    ? await during("Starting a second cluster", () => startSecond(options, [...scenes.keys()], defer))
    : undefined;
  const clusters = second && [
    { name: "first", kubeconfig, labels: { wave: "1" } },
    { name: second.name, kubeconfig: second.kubeconfig, labels: { wave: "2" }, mode: "observe" },
  ];
  const config = join(directory, "shardloop.yaml");
  await writeFile(
    config,
    stringify({ cluster: { name: "sandbox" }, clusters, shards: SHARDS, handlers, ...runner.config }),
  );
  const loaded = await loadConfig(config);
  const engine = await during("Starting shardloop", () =>
    runner.start({ ...stage, directory, kubeconfig, loaded, log }),
  );
  narrator.say(`shardloop is running ${runner.description}, with three shards by the label ${SHARD_LABEL}.`);

  for (const [{ handler, title }, scene] of scenes) {
    narrator.chapter(handler, title);
    await scene.play();
  }
  return { kubeconfig, config, second, ...engine };
}

/** Plays the tour on a control plane of its own, calls `afterwards` while that is still up, and removes it. */
export async function runSandbox(
  options: SandboxOptions,
  afterwards: (access: Access) => Promise<void>,
): Promise<void> {
  const { narrator, log, signal, during } = options;
  const plane = await during("Starting etcd and kube-apiserver", () => startControlPlane({ signal }));
  const cleanUps: CleanUp[] = [() => plane.stop()];
  try {
    const { gitVersion } = await plane.request<{ gitVersion: string }>("GET", "/version");
    narrator.say(
      `A throwaway Kubernetes ${gitVersion} is up at ${plane.server}. Your kubeconfig is not used.`,
    );
    await afterwards(await playOn(plane, options, (cleanUp) => void cleanUps.unshift(cleanUp)));
  } finally {
    for (const cleanUp of cleanUps) {
      try {
        await cleanUp();
      } catch (error) {
        log.warn({ error: messageOf(error) }, "A part of the sandbox did not stop cleanly");
      }
    }
  }
}
