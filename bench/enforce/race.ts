import { setTimeout as delay } from "node:timers/promises";
import { Pod } from "../../src/api/index.ts";
import type { ControlPlane } from "../../src/testing/control-plane.ts";
import { plainPod } from "../pods.ts";
import { createPod, withTeam } from "./team.ts";

export const [CREATES, MEMBERS, LIMIT] = [200, 10, 50];

export interface RaceResult {
  /** In each run. Nothing is deleted, so that is also the most there ever were. */
  readonly stored: number[];
  /** The creates that were neither admitted nor refused by the quota. */
  readonly failed: number;
}

/** It needs only the CRD, and something that serves `cluster-quota: { enforce: true }` to this plane. */
export async function race(plane: ControlPlane, runs: number): Promise<RaceResult> {
  const stored: number[] = [];
  let failed = 0;
  for (let run = 0; run < runs; run++) {
    await withTeam(plane, { members: MEMBERS, hard: { pods: LIMIT } }, async (namespaces) => {
      const pods = Array.from({ length: CREATES }, (_, n) => plainPod(namespaces[n % MEMBERS]!, `pod-${n}`));
      const answers = await Promise.all(pods.map((pod) => createPod(plane, pod)));
      const failures = answers.filter((answer) => answer === "failed").length;
      failed += failures;
      // A create that timed out may still be stored.
      if (failures > 0) await delay(1000);
      const lists = await Promise.all(namespaces.map((namespace) => plane.cluster.list(Pod, { namespace })));
      stored.push(lists.reduce((sum, { items }) => sum + items.length, 0));
    });
  }
  return { stored, failed };
}

export function describeRace(where: string, { stored, failed }: RaceResult, fewest: number): string {
  const [least, most] = [Math.min(...stored), Math.max(...stored)];
  const target = `never ${LIMIT + 1}, at least ${fewest}: ${most <= LIMIT && least >= fewest ? "met" : "MISSED"}`;
  return (
    `${CREATES} creates at once in ${MEMBERS} namespaces where ${LIMIT} fit, ${where}: ${least} to ${most} stored ` +
    `in ${stored.length} runs, ${failed} errors (${target})`
  );
}
