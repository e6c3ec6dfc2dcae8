import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { type Installation, loadInstallation } from "../../infra/installation.ts";
import { rbacManifests } from "../../infra/manifests/rbac.ts";
import { packageStack } from "../../infra/package.ts";
import { startEksStandIn } from "../../src/sandbox/aws/eks.ts";
import type { LocalFunction } from "../../src/sandbox/aws/lambda.ts";
import { type Moto, startMoto } from "../../src/sandbox/aws/moto.ts";
import { deployLocally, type LocalStack } from "../../src/sandbox/aws/stack.ts";
import type { ControlPlane } from "../../src/testing/control-plane.ts";
import { CANARY_CRD } from "../../test/handlers/hpa-cleanup/many-canaries.ts";
import { FaultProxy, faults } from "../../test/support/fault-proxy.ts";
import { median, withPlane } from "../support.ts";
import { DELAYS, Recorder } from "./recorder.ts";
import { coresAt } from "./throttle.ts";

export const CONFIG = {
  // Samples come back to back, and would time an instance's wait for its share of the default.
  limits: { requestsPerSecond: 5000 },
  handlers: { "hpa-cleanup": { gracePeriod: "0s" }, "resource-quota": {} },
};

export const SCHEDULED = { source: "aws.events", "detail-type": "Scheduled Event" };

/** What one invocation took: the recorder's counts, and times, log bytes and `clusterCalls`. */
export type Sample = Readonly<Record<string, number>>;

export function medianOf(samples: readonly Sample[]): Sample {
  const names = new Set(samples.flatMap((sample) => Object.keys(sample)));
  return Object.fromEntries([...names].map((name) => [name, median(samples.map((one) => one[name] ?? 0))]));
}

export interface Rig {
  readonly installation: Installation;
  readonly moto: Moto;
  readonly plane: ControlPlane;
  /** In front of the API server. */
  readonly front: FaultProxy;
  readonly stack: LocalStack;
  readonly recorder: Recorder;
  invoke(target: LocalFunction, event: unknown): Promise<Sample>;
}

/** The packaged stack under Node 24 and a real API server, with a delay on every call. */
export async function withRig<T>(work: (rig: Rig) => Promise<T>, keys: object = CONFIG): Promise<T> {
  const moto = await startMoto();
  const eks = await startEksStandIn(moto.directory);
  try {
    const config = join(moto.directory, "shardloop.yaml");
    await writeFile(config, JSON.stringify(keys));
    const installation = await loadInstallation(config);
    const { templatePath } = await packageStack({ config, outDir: join(moto.directory, "package") });
    const stack = await deployLocally({ moto, templatePath });
    return await withPlane({ apiServerFlags: eks.apiServerFlags }, async (plane) => {
      await plane.apply(CANARY_CRD);
      await plane.apply(new URL("../../examples/crds/scaledobjects.yaml", import.meta.url));
      await plane.apply(rbacManifests(installation));
      const front = await FaultProxy.start(plane);
      front.inject(() => true, faults.delay(DELAYS.cluster));
      eks.serve({ server: front.server, ca: plane.ca }, stack);
      const recorder = new Recorder();
      moto.proxy.intercept(recorder.intercept);

      async function invoke(target: LocalFunction, event: unknown): Promise<Sample> {
        const slowdown = 1 / coresAt(target.spec.memoryMb);
        recorder.counts = {};
        front.calls.length = 0;
        const firstLine = target.lines.length;
        const {
          error,
          durationMs = 0,
          cpuMs = 0,
          maxMemoryMb = 0,
          importMs = 0,
        } = await target.invoke(event);
        // The output comes by another pipe than the result.
        await delay(20);
        const output = target.lines.slice(firstLine).join("\n");
        if (error !== undefined || /"level":"(warn|error)"/.test(output)) throw new Error(error ?? output);
        return {
          ...recorder.counts,
          clusterCalls: front.calls.length,
          logBytes: Buffer.byteLength(output),
          importMs,
          durationMs,
          throttledCpuMs: cpuMs * slowdown,
          billedMs: importMs + durationMs + cpuMs * (slowdown - 1),
          maxMemoryMb,
        };
      }

      try {
        return await work({ installation, moto, plane, front, stack, recorder, invoke });
      } finally {
        await Promise.all([stack.stop(), front.stop()]);
      }
    });
  } finally {
    await Promise.all([eks.close(), moto.stop()]);
  }
}
