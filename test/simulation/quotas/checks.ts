import { assertion } from "../assertion.ts";
import type { Stage } from "./faults.ts";
import type { Admission } from "./tenants.ts";

const KEEPS_CHARGES = assertion(1, "no write erases a charge");
const RELEASES_FAILED = assertion(1, "a failed create's charge goes within 10 s");
const FEW_LISTS = assertion(1, "a change needs no list");
export const ENDS_RIGHT = assertion(1, "a quota ends right");

const RELEASE_MS = 10_000;
const LOOK_EVERY_MS = 25;

/** After each write of ours, the usage still covers whatever it must, as far as it did before. */
export function expectChargesKept({ scene: { world, server }, storedQuota, tenants }: Stage): void {
  server.on("landed", ({ kind }, before, after) => {
    if (kind !== storedQuota.kind) return;
    for (const namespace of storedQuota.namespaces) {
      const [was, is] = [storedQuota.usedIn(namespace, before), storedQuota.usedIn(namespace, after)];
      const since = storedQuota.rulesSince.get(namespace)!;
      const admissions = [
        ...tenants
          .stored(namespace)
          .map((object) => ({ ...tenants.admissions.get(object.metadata.name)!, object })),
        ...[...tenants.inFlight].filter(({ object }) => object.metadata.namespace === namespace),
      ];
      for (const [name, used] of Object.entries(is ?? {})) {
        const isOwed = ({ at, charged, fate, storedAt = Infinity }: Admission) =>
          storedAt < since || (fate === "prompt" && at > since && charged.includes(name));
        const owed = storedQuota.sum(
          admissions.filter(isOwed).map(({ object }) => object),
          name,
        );
        if (used < Math.min(was?.[name] ?? 0, owed))
          world.violate(
            KEEPS_CHARGES,
            `${name} in ${namespace} went from ${was![name]} to ${used}, below ${owed}`,
          );
      }
    }
  });
}

export function expectFailedCreatesReleased({ scene: { world }, storedQuota, tenants }: Stage): void {
  tenants.onFailed = ({ object: { metadata }, at, charged: [name] }) => {
    const look = () => {
      const mayBeCharged = [...tenants.admissions.values()].filter(
        (other) =>
          other.object.metadata.namespace === metadata.namespace &&
          (tenants.inFlight.has(other) || (other.fate === "failed" && other.at > at)),
      );
      const objects = [...tenants.stored(metadata.namespace), ...mayBeCharged.map(({ object }) => object)];
      if (storedQuota.usedIn(metadata.namespace)![name!]! <= storedQuota.sum(objects, name!)) return;
      if (world.now < at + RELEASE_MS) world.after(LOOK_EVERY_MS, look);
      else world.violate(RELEASES_FAILED, `${metadata.name} is still charged`);
    };
    if (name !== undefined) look();
  };
}

/** Counts from when the first count and its recheck are over. */
export function expectFewLists({ scene: { world }, reads }: Stage, fromMs: number, forMs: number): void {
  world.after(fromMs, () => reads.podLists.clear());
  world.after(fromMs + forMs, () => {
    const lists = Math.max(0, ...reads.podLists.values());
    world.trace(() => `pods were listed ${lists} times`);
    if (lists > forMs / 10_000)
      world.violate(FEW_LISTS, `a namespace's pods were listed ${lists} times in ${forMs} ms`);
  });
}

export function whatIsWrong({ storedQuota, tenants }: Stage): string | undefined {
  for (const namespace of storedQuota.namespaces) {
    const used = storedQuota.usedIn(namespace);
    if (!storedQuota.isMember(namespace)) {
      if (used !== undefined) return `${namespace} has left`;
      continue;
    }
    for (const name of Object.keys(storedQuota.spec.hard)) {
      const count = storedQuota.sum(tenants.stored(namespace), name);
      if (used?.[name] !== count) return `${name} in ${namespace} is ${used?.[name]}, not ${count}`;
    }
  }
  return undefined;
}
