import { scaled } from "../quota-cluster.ts";
import { withServers } from "../replicas/rig.ts";
import { median, withPlane } from "../support.ts";
import { describeRace, race } from "./race.ts";
import { withEnforcement } from "./rig.ts";
import { CLIENTS, enforcedRate, type Rate, timesUntilRoom, upstreamRate } from "./speed.ts";

const RUNS = scaled(20);

const described = ({ perSecond, machineMs, controllerMs }: Rate) =>
  `${perSecond.toFixed(0)} (${machineMs.toFixed(1)} ms of processor time each, ${controllerMs.toFixed(1)} of them in the controller)`;

export const enforceBenchmarks: Record<string, () => Promise<string>> = {
  "enforce-race": () =>
    withPlane({}, (plane) =>
      withEnforcement(plane, undefined, async () => describeRace("one process", await race(plane, RUNS), 48)),
    ),
  "enforce-race-replicas": () =>
    withServers((plane, { url }) =>
      withEnforcement(plane, url, async () => describeRace("three replicas", await race(plane, RUNS), 48)),
    ),
  async "enforce-rate"() {
    const [theirs, ours] = [await withPlane({}, upstreamRate), await withPlane({}, enforcedRate)];
    const ratio = ours.perSecond / theirs.perSecond;
    return (
      `Creates a second from ${CLIENTS} clients: under a ResourceQuota ${described(theirs)}; under a cluster quota ` +
      `${described(ours)}; ${ratio.toFixed(2)} times (at least 0.5: ${ratio >= 0.5 ? "met" : "MISSED"})`
    );
  },
  async "enforce-room"() {
    const times = await withPlane({}, (plane) =>
      withEnforcement(plane, undefined, () => timesUntilRoom(plane)),
    );
    const slowest = Math.max(...times);
    return (
      `A pod deleted, until its room can be used: median ${median(times).toFixed(0)} ms, slowest ${slowest.toFixed(0)} ms ` +
      `of ${times.length} (at most 1000: ${slowest <= 1000 ? "met" : "MISSED"})`
    );
  },
};
