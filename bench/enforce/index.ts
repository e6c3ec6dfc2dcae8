import { scaled } from "../quota-cluster.ts";
import { withServers } from "../replicas/rig.ts";
import { median, withPlane } from "../support.ts";
import { raceOnAws } from "./on-aws.ts";
import { describeRace, race } from "./race.ts";
import { withAdmission } from "./rig.ts";
import { CLIENTS, emptyHookRate, enforcedRate, type Rate, timesUntilRoom, upstreamRate } from "./speed.ts";

const RUNS = scaled(20);

const described = ({ perSecond, apiServerMs, controllerMs }: Rate) =>
  `${perSecond.toFixed(0)} (each takes ${apiServerMs.toFixed(2)} ms of the API server and ${controllerMs.toFixed(2)} ms of the controller)`;

export const enforceBenchmarks: Record<string, () => Promise<string>> = {
  "enforce-race": () =>
    withPlane({}, (plane) =>
      withAdmission(plane, {}, async () => describeRace("one process", await race(plane, RUNS), 48)),
    ),
  "enforce-race-replicas": () =>
    withServers((plane, { url }) =>
      withAdmission(plane, { storeUrl: url }, async () =>
        describeRace("three replicas", await race(plane, RUNS), 48),
      ),
    ),
  "enforce-race-aws": () => raceOnAws(RUNS),
  async "enforce-rate"() {
    const theirs = await withPlane({}, upstreamRate);
    const empty = await withPlane({}, emptyHookRate);
    const ours = await withPlane({}, enforcedRate);
    const ratio = ours.perSecond / theirs.perSecond;
    return [
      `Creates a second from ${CLIENTS} clients: ${ratio.toFixed(2)} times upstream's (at least 0.5: ${ratio >= 0.5 ? "met" : "MISSED"})`,
      `  Under a ResourceQuota: ${described(theirs)}`,
      `  With a hook that does no work: ${described(empty)}`,
      `  Under a cluster quota: ${described(ours)}`,
    ].join("\n");
  },
  async "enforce-room"() {
    const times = await withPlane({}, (plane) => withAdmission(plane, {}, () => timesUntilRoom(plane)));
    const slowest = Math.max(...times);
    return (
      `A pod deleted, until its room can be used: median ${median(times).toFixed(0)} ms, slowest ${slowest.toFixed(0)} ms ` +
      `of ${times.length} (at most 1000: ${slowest <= 1000 ? "met" : "MISSED"})`
    );
  },
};
