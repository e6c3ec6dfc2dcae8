import { startEksStandIn } from "../../src/sandbox/aws/eks.ts";
import { startMoto } from "../../src/sandbox/aws/moto.ts";
import { deployLocally } from "../../src/sandbox/aws/stack.ts";
import { startAdmittingStack } from "../../test/support/lambda/admission.ts";
import { withPlane } from "../support.ts";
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
  const moto = await startMoto();
  const eks = await startEksStandIn(moto.directory);
  moto.proxy.recording = false;
  return withPlane({ apiServerFlags: eks.apiServerFlags }, async (plane) => {
    const rig = await startAdmittingStack({ moto, eks, plane }, CONFIG, deployLocally, INSTANCES);
    try {
      await rig.reconcile();
      const result = await race(plane, runs);
      return describeRace(`${rig.admission.instances.size} instances of the packaged function`, result, 1);
    } finally {
      await rig.stop();
    }
  }).finally(() => Promise.all([eks.close(), moto.stop()]));
}
