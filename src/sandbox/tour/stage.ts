import { createRequire } from "node:module";
import { setTimeout as delay } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { formatDuration } from "../../base/duration.ts";
import { ShardloopError } from "../../base/errors.ts";
import type { KubeObject, Manifest } from "../../kube/objects.ts";
import { readManifests } from "../../testing/control-plane/manifests.ts";
import type { ControlPlane } from "../../testing/control-plane.ts";
import type { Stage } from "./chapter.ts";

const POLL_MS = 5;
const SLOWEST_POLL_MS = 200;
export const EXAMPLES = new URL(
  "examples/",
  pathToFileURL(createRequire(import.meta.url).resolve("shardloop/package.json")),
);

/** Where the tour's story goes. */
export interface Narrator {
  chapter(handler: string, title: string): void;
  say(text: string): void;
  changing(change: string): void;
  repaired(repair: { readonly change: string; readonly outcome: string; readonly ms: number }): void;
}

export interface StageOptions extends Pick<Stage, "signal" | "defer" | "servesAdmission"> {
  readonly plane: ControlPlane;
  readonly narrator: Narrator;
  /** How long anything may take before the tour fails. */
  readonly patienceMs: number;
}

async function create(plane: ControlPlane, manifest: Manifest, fieldManager: string): Promise<KubeObject[]> {
  // Two chapters may bring the same one of these.
  if (["CustomResourceDefinition", "Namespace"].includes(manifest.kind)) return plane.apply(manifest);
  const type = await plane.typeOf(manifest);
  const created = await plane.cluster.create(type, manifest, { fieldManager });
  const { status } = manifest;
  if (status === undefined) return [created];
  return [
    await plane.cluster.patch(type, created.metadata, { status }, { subresource: "status", fieldManager }),
  ];
}

export function createStage({
  plane,
  narrator,
  patienceMs,
  signal,
  defer,
  servesAdmission,
}: StageOptions): Stage {
  async function until(what: string, done: () => Promise<boolean>): Promise<void> {
    const start = performance.now();
    for (;;) {
      signal.throwIfAborted();
      if (await done()) return;
      const waited = performance.now() - start;
      if (waited > patienceMs) {
        const message = `The tour failed. It waited ${formatDuration(patienceMs)} in vain for this: ${what}. Add --log-level debug to see what the engine did.`;
        throw new ShardloopError("TOUR_FAILED", message);
      }
      // Quick at first, for an honest timing, and then out of the way of what it waits for.
      await delay(Math.min(POLL_MS + waited / 20, SLOWEST_POLL_MS));
    }
  }

  return {
    cluster: plane.cluster,
    servesAdmission,
    signal,
    defer,
    until,
    say: (text) => narrator.say(text),

    async load(file, { fieldManager = "tour" } = {}) {
      const created: KubeObject[] = [];
      for (const manifest of await readManifests(new URL(file, EXAMPLES))) {
        signal.throwIfAborted();
        created.push(...(await create(plane, manifest, fieldManager)));
      }
      return created;
    },

    async repair({ change, make, outcome, done }) {
      signal.throwIfAborted();
      narrator.changing(change);
      await make();
      const start = performance.now();
      await until(outcome, done);
      narrator.repaired({ change, outcome, ms: Math.round(performance.now() - start) });
    },
  };
}
