import { deployLocally } from "../../src/sandbox/aws/stack.ts";
import { startAdmittingStack } from "../../test/support/lambda/admission.ts";
import { describeRace, race } from "./race.ts";

const INSTANCES = 4;

const CONFIG = {
  cluster: { name: "bench" },
  shards: [{ name: "all", concurrency: 2 }],
  admission: { failurePolicy: "Fail" },
  aws: { allowPublicSideEffects: true },
  handlers: { "cluster-quota": { enforce: true } },
};

/** It needs `npm run build`. The emulator takes one call at a time, so some reviews may time out. */
export async function raceOnAws(runs: number): Promise<string> {
  const { moto, plane, admission, reconcile, stop } = await startAdmittingStack(
    CONFIG,
    deployLocally,
    INSTANCES,
  );
  try {
    moto.proxy.recording = false;
    await reconcile();
    const result = await race(plane, runs);
    return describeRace(`${admission.instances.size} instances of the packaged function`, result, 1);
  } finally {
    await stop();
  }
}
