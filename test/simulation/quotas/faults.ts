import { ApiError } from "../../../src/kube/errors.ts";
import { processFaults } from "../faults/processes.ts";
import type { Scene } from "../scene.ts";
import type { Reads } from "./reads.ts";
import type { StoredQuota } from "./stored-quota.ts";
import type { Tenants } from "./tenants.ts";

/** How long tenants work and faults strike. */
export const BUSY_MS = 50_000;
export const SPEC = { hard: { pods: "1000", cpu: "1000", services: "1000" } };
const RESTORE_MS = 60_000;

export interface Stage {
  readonly scene: Scene;
  readonly storedQuota: StoredQuota;
  readonly tenants: Tenants;
  readonly reads: Reads;
  /** Runs it while tenants are at work, and counts it. */
  whileBusy(fault: string, run: () => void): void;
}

export interface QuotaFault {
  name: string;
  share: number;
  /** It may put off a release, so that the time limits do not hold. */
  delays?: true;
  inject(stage: Stage): void;
}

function laggingWatch(name: string, kindOf: (storedQuota: StoredQuota) => string): QuotaFault {
  return {
    name,
    share: 0.3,
    delays: true,
    inject({ scene: { world }, storedQuota, reads, whileBusy }) {
      for (let stalls = 0; stalls < 4; stalls++)
        whileBusy(name, () =>
          reads[world.pick(["stall", "lag"] as const)](
            kindOf(storedQuota),
            world.pick([300, 1500, 4000, 9000]),
          ),
        );
    },
  };
}

function scopedTo(priorityClass: string): object {
  const matchExpressions = [{ scopeName: "PriorityClass", operator: "In", values: [priorityClass] }];
  return { hard: { pods: "1000", cpu: "1000" }, scopeSelector: { matchExpressions } };
}

export const quotaFaults: QuotaFault[] = [
  // A forwarder makes a call for each change, and there are many more of those here.
  ...processFaults.map(
    ({ name, inject }): QuotaFault => ({
      name,
      share: 0.25,
      delays: true,
      inject: ({ scene }) => inject(scene, ["crashes", "freezes"].includes(name) ? 0.1 : 0.7),
    }),
  ),
  laggingWatch("lagging pods", () => "Pod"),
  laggingWatch("lagging services", () => "Service"),
  laggingWatch("lagging quota", ({ kind }) => kind),
  {
    name: "crash after the write",
    share: 0.15,
    delays: true,
    inject({ scene: { world, server } }) {
      server.on("landed", ({ process }) => world.strikes("crash after the write", 0.1) && process.kill());
    },
  },
  {
    name: "restart",
    share: 0.2,
    delays: true,
    inject: ({ scene, whileBusy }) => whileBusy("restart", () => scene.emit("redeployed")),
  },
  {
    name: "relist",
    share: 0.3,
    delays: true,
    inject({ scene: { world, server }, storedQuota, reads, whileBusy }) {
      for (let times = 0; times < 3; times++)
        whileBusy("relist", () => {
          reads.stall(world.pick(["Pod", storedQuota.kind, storedQuota.kind]), 800);
          world.after(790, () => server.compact());
        });
    },
  },
  {
    name: "restore",
    share: 0.1,
    delays: true,
    inject({ scene: { world, server, config }, storedQuota, tenants, whileBusy }) {
      config.watchTimeoutMs = 40_000;
      server.interferers.push(() =>
        tenants.isApiDown ? { error: new ApiError(503, "restoring") } : undefined,
      );
      whileBusy("snapshot", () => {
        const goBack = server.snapshot();
        world.after(world.between(50, 3000), () => {
          world.count("restore");
          tenants.isApiDown = true;
          tenants.inFlight.clear();
          goBack();
          storedQuota.changeRules();
          world.after(RESTORE_MS, () => (tenants.isApiDown = false));
        });
      });
    },
  },
  {
    name: "edited quota",
    share: 0.25,
    delays: true,
    inject({ scene: { world }, storedQuota, reads, whileBusy }) {
      const specs = [SPEC, { hard: { pods: "1000" } }, scopedTo("high"), scopedTo("low")];
      for (let edits = 0; edits < 4; edits++)
        whileBusy("edited quota", () => {
          if (world.random() < 0.5) reads.lag(world.pick(["Pod", storedQuota.kind]), 4000);
          storedQuota.setSpec(world.pick(specs));
        });
    },
  },
  {
    name: "recreated quota",
    share: 0.2,
    delays: true,
    inject({ scene: { server }, storedQuota, whileBusy }) {
      for (let times = 0; times < 3; times++)
        whileBusy("recreated quota", () => {
          server.remove(storedQuota.quota);
          storedQuota.setSpec(SPEC);
        });
    },
  },
  {
    name: "changing members",
    share: 0.3,
    delays: true,
    inject({ scene: { world }, storedQuota, reads, whileBusy }) {
      for (let times = 0; times < 3 && storedQuota.namespaces.includes("b"); times++)
        whileBusy("changed member", () => {
          if (world.random() < 0.5) reads.lag("Pod", 3000);
          storedQuota.setMember("b", false);
          world.after(world.between(0, 3000), () => storedQuota.setMember("b", world.random() < 0.8));
        });
    },
  },
  { name: "failed creates", share: 0.5, inject: ({ tenants }) => (tenants.chances.failed = 0.05) },
  { name: "never quiet", share: 0.4, inject: ({ tenants }) => (tenants.leastStoringMs = 450) },
  { name: "slow creates", share: 0.2, delays: true, inject: ({ tenants }) => (tenants.chances.slow = 0.1) },
  { name: "stuck pods", share: 0.3, inject: ({ tenants }) => (tenants.chances.stuck = 0.1) },
  {
    // It writes what its cache holds after each deletion, whatever is in flight.
    name: "upstream",
    share: 0.3,
    inject({ scene: { world, server }, storedQuota, tenants }) {
      server.on("changed", ({ type, object: { metadata } }) => {
        if (type !== "DELETED" || metadata.name === "q") return;
        world.after(world.between(1, 40), () => {
          const names = Object.keys(storedQuota.usedIn(metadata.namespace) ?? {});
          if (names.length === 0 || tenants.isApiDown) return;
          const counted = names.map((name) => [
            name,
            storedQuota.sum(tenants.stored(metadata.namespace), name),
          ]);
          storedQuota.setUsed("kube-controller-manager", metadata.namespace, Object.fromEntries(counted));
        });
      });
    },
  },
];
