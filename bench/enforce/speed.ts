import { readFileSync } from "node:fs";
import { setTimeout as delay } from "node:timers/promises";
import { Pod, ResourceQuota } from "../../src/api/index.ts";
import type { ControlPlane } from "../../src/testing/control-plane.ts";
import { inParallel, numbered } from "../../test/support/bulk.ts";
import { plainPod, quotaIn } from "../pods.ts";
import { scaled } from "../quota-cluster.ts";
import { until } from "../support.ts";
import { withAdmission } from "./rig.ts";
import { createPod, untilEnforced, withTeam } from "./team.ts";

export const CLIENTS = 32;

export interface Rate {
  readonly perSecond: number;
  /** For each create, the processor time of the API server, and of shardloop or kube-controller-manager. */
  readonly apiServerMs: number;
  readonly controllerMs: number;
}

async function cpuMs(plane: ControlPlane, pid: number): Promise<[apiServer: number, controller: number]> {
  const metrics = await plane.request<string>("GET", "/metrics");
  // From Linux's /proc, whose ticks are 10 ms.
  const ticks = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1]!.split(" ");
  return [
    Number(/^process_cpu_seconds_total (\S+)/m.exec(metrics)![1]) * 1000,
    (Number(ticks[11]) + Number(ticks[12])) * 10,
  ];
}

async function rateIn(plane: ControlPlane, namespace: string, pid: number): Promise<Rate> {
  const createAll = (names: string[]) =>
    inParallel(
      names,
      async (name) => {
        const answer = await createPod(plane, plainPod(namespace, name));
        if (answer !== "admitted") throw new Error(`A create that fits was ${answer}.`);
      },
      CLIENTS,
    );
  await createAll(numbered("warm", scaled(1000)));
  const creates = scaled(2000);
  const before = await cpuMs(plane, pid);
  const start = performance.now();
  await createAll(numbered("pod", creates));
  const perSecond = (creates * 1000) / (performance.now() - start);
  const [apiServerMs = 0, controllerMs = 0] = (await cpuMs(plane, pid)).map(
    (ms, at) => (ms - before[at]!) / creates,
  );
  return { perSecond, apiServerMs, controllerMs };
}

/** With kube-controller-manager's quota controller, and no webhook. */
export async function upstreamRate(plane: ControlPlane): Promise<Rate> {
  const namespace = await plane.createNamespace("upstream");
  const controller = await plane.startControllerManager(["resourcequota-controller"]);
  await plane.cluster.create(ResourceQuota, quotaIn(namespace));
  await untilEnforced(plane, namespace);
  return rateIn(plane, namespace, controller.pid).finally(() => controller.stop());
}

const EMPTY_POLICY = `import { defineAdmission, Pod } from "shardloop";
export default defineAdmission({
  name: "empty",
  for: Pod,
  validate: ({ metadata }) => (metadata.name === "probe" ? { deny: "exceeded quota" } : {}),
});`;

/** With a hook that does no work, which shows what any webhook costs. */
export function emptyHookRate(plane: ControlPlane): Promise<Rate> {
  return withAdmission(plane, { policy: EMPTY_POLICY }, async ([shardloop]) => {
    const namespace = await plane.createNamespace("empty");
    await untilEnforced(plane, namespace);
    return rateIn(plane, namespace, shardloop!.pid);
  });
}

export function enforcedRate(plane: ControlPlane): Promise<Rate> {
  return withAdmission(plane, {}, ([shardloop]) =>
    withTeam(plane, { members: 1, hard: quotaIn("").spec.hard }, ([namespace]) =>
      rateIn(plane, namespace!, shardloop!.pid),
    ),
  );
}

/** In a full quota: milliseconds from sending a pod's delete until a create in another namespace is stored. */
export function timesUntilRoom(plane: ControlPlane): Promise<number[]> {
  return withTeam(plane, { members: 2, hard: { pods: 50 } }, async (namespaces) => {
    const podAt = (n: number) => plainPod(namespaces[n % 2]!, `pod-${n}`);
    for (let n = 0; n < 50; n++) await createPod(plane, podAt(n));
    const times: number[] = [];
    for (let n = 50; n < 50 + scaled(50); n++) {
      // Every other pod is deleted as soon as it exists, while its reservation may still stand.
      if (n % 2 === 0) await delay(100);
      if ((await createPod(plane, podAt(n))) !== "refused") throw new Error("A full quota did not refuse.");
      const start = performance.now();
      await plane.cluster.delete(Pod, podAt(n - 1).metadata);
      await until("there is room", async () => (await createPod(plane, podAt(n))) === "admitted", 120_000, 5);
      times.push(performance.now() - start);
    }
    return times;
  });
}
