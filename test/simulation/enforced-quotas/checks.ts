import { shortId } from "../../../src/handlers/quota/cluster/enforce/record.ts";
import { assertion } from "../assertion.ts";
import type { Scene } from "../scene.ts";
import { QUOTAS, type Teams } from "./teams.ts";

const WITHIN_LIMIT = assertion(12, "no admitted request takes a quota past its limit");
const COVERS_ALL = assertion(12, "a count and its reservations cover every stored pod");
const RESERVES_NOTHING = assertion(12, "a refusal and a dry run reserve nothing");
const ROOM_SOON = assertion(12, "a deleted pod's reservation ends at once");
export const ALL_COUNTED = assertion(12, "every reservation ends");

const SOON_MS = 3000;

function recordOf({ records }: Scene, quota: string): any {
  return records.get(`reservations/cluster-quota ${quota}`);
}

function isCreationReserved(scene: Scene, { metadata }: any): boolean {
  const id = shortId(metadata.uid);
  return QUOTAS.some(({ name }) =>
    recordOf(scene, name)?.reservations.some(({ value }: any) => value.object === id && !value.from),
  );
}

export function expectLimitsKept({ world, server }: Scene, teams: Teams): void {
  server.on("changed", ({ object }) => {
    if (object.kind !== "Pod") return;
    for (const { name, members, hard } of QUOTAS) {
      const used = teams.usedBy(members);
      if (Object.entries(hard).some(([resource, limit]) => used[resource]! > limit))
        world.violate(WITHIN_LIMIT, `${name} has ${JSON.stringify(used)}`);
    }
  });
}

/** What keeps the limit. A gap shows here even if no request happens to come through it. */
export function expectPodsCovered(scene: Scene, teams: Teams): void {
  const check = () => {
    for (const { name, members } of QUOTAS) {
      const { count, reservations = [] } = recordOf(scene, name) ?? {};
      const counted = new Map<string, any>(count?.value.members);
      for (const namespace of members) {
        const covered = reservations
          .filter(({ value }: any) => value.namespace === namespace)
          .reduce(
            (sum: number, { value }: any) => sum + Number(value.amounts.cpu ?? 0),
            Number(counted.get(namespace)?.used.cpu ?? 0),
          );
        const { cpu } = teams.usedBy([namespace]);
        if (covered < cpu!)
          scene.world.violate(COVERS_ALL, `${name} has ${covered} of the ${cpu} CPUs in ${namespace}`);
      }
    }
  };
  scene.server.on("changed", check);
  scene.on("stored", (_, { partition }) => partition.startsWith("reservations") && check());
}

/** Only where nothing is lost or late. */
export function expectNoRoomWasted(scene: Scene, teams: Teams): void {
  const { world, server } = scene;
  teams.on("answered", ({ object, oldObject, dryRun }, refusal) => {
    if (oldObject === undefined && (dryRun || refusal !== undefined) && isCreationReserved(scene, object))
      world.violate(RESERVES_NOTHING, `${object.metadata.uid} has a reservation`);
  });
  server.on("changed", ({ type, object }) => {
    if (type !== "DELETED") return;
    world.after(SOON_MS, () => {
      if (isCreationReserved(scene, object)) world.violate(ROOM_SOON, `${object.metadata.uid} still has it`);
    });
  });
}

export function whatIsWrong(scene: Scene, teams: Teams): string | undefined {
  for (const { name, members, hard } of QUOTAS) {
    const { count, reservations = [] } = recordOf(scene, name) ?? {};
    if (reservations.length > 0) return `${name} has ${reservations.length} reservations`;
    const used = teams.usedBy(members);
    const totals = [
      count?.value.total,
      scene.server.find("ClusterResourceQuota", { name }).status?.total.used,
    ];
    for (const total of totals) {
      if (Object.keys(hard).some((resource) => Number(total?.[resource]) !== used[resource]))
        return `${name} has ${JSON.stringify(total)}, not ${JSON.stringify(used)}`;
    }
  }
  return undefined;
}
