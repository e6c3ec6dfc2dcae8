import { execFile } from "node:child_process";
import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { promisify } from "node:util";
import { ConfigMap } from "../src/api/index.ts";
import { openStateDir } from "../src/runtime/local/index.ts";
import { writeKubeconfig } from "../src/testing/control-plane/credentials.ts";
import type { ControlPlane } from "../src/testing/control-plane.ts";
import { numbered } from "../test/support/bulk.ts";
import { startFleetFront } from "../test/support/fleet-front.ts";
import { startPostgres } from "../test/support/postgres.ts";
import { echo } from "./replicas/echo.ts";
import { BIN, follow, median, memoryOf, projectWith, startShardloop, until, withPlane } from "./support.ts";

const SCALE = Number(process.env.BENCH_SCALE ?? 1);
const OBJECTS_FOR_STATUS = 100;
const NAMESPACE = "fleet";
const ROUNDS = 2;
/** As long as a check takes to find the cluster down, and half as long again. */
const ROUND_MS = 12_000 * Math.min(SCALE, 1);
const IDLE_MS = 20_000 * Math.min(SCALE, 1);

function withThreePlanes<T>(work: (planes: ControlPlane[]) => Promise<T>): Promise<T> {
  const more = (planes: ControlPlane[]): Promise<T> =>
    planes.length === 3
      ? work(planes)
      : withPlane({}, async (plane) => {
          await plane.apply({ apiVersion: "v1", kind: "Namespace", metadata: { name: NAMESPACE } });
          return more([...planes, plane]);
        });
  return more([]);
}

/** A TCP relay. While it drops, it passes on no byte in either direction and closes nothing, on old connections and new. */
async function relayTo(plane: ControlPlane) {
  const sockets = new Set<Socket>();
  let isDropping = false;
  const server = createServer({ noDelay: true }, (client) => {
    const upstream = connect({ host: "127.0.0.1", port: Number(new URL(plane.server).port), noDelay: true });
    for (const [from, to] of [
      [client, upstream],
      [upstream, client],
    ] as const) {
      sockets.add(from);
      from.on("data", (bytes) => isDropping || to.write(bytes)).on("error", () => {});
      from.on("close", () => isDropping || (sockets.delete(from) && to.destroy()));
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const url = `https://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const cut = () => {
    for (const socket of sockets) socket.destroy();
    sockets.clear();
  };
  return {
    kubeconfig: writeKubeconfig(plane.directory, {
      server: url,
      ca: plane.ca,
      user: "relayed",
      token: plane.tokenFor("admin"),
    }),
    drop() {
      isDropping = true;
    },
    recover() {
      cut();
      isDropping = false;
    },
    stop() {
      cut();
      server.close();
    },
  };
}

function p99(times: readonly number[]): number {
  return times.toSorted((a, b) => a - b)[Math.ceil(times.length * 0.99) - 1]!;
}

/**
 * From a change to the handler's write, in two clusters of three. Rounds with and without the outage take turns.
 * Each outage begins when the third cluster has more requests waiting than there are workers.
 */
async function whileOneDrops(): Promise<string> {
  return withThreePlanes(async (planes) => {
    const handlers = planes.map((plane) => echo(plane, 0));
    const [few, many] = [numbered("map", 10), numbered("map", 200)];
    await Promise.all(handlers.map((handler, index) => handler.create(NAMESPACE, index === 2 ? many : few)));
    const relay = await relayTo(planes[2]!);
    const clusters = [planes[0]!, planes[1]!, relay].map(({ kubeconfig }, index) => ({
      name: `c${index}`,
      kubeconfig,
    }));
    const project = projectWith(planes[0]!, {
      clusters,
      namespaces: { include: [NAMESPACE] },
      resync: { period: "12h" },
      handlers: handlers[0]!.handlers,
    });
    let isDown = false;
    const shardloop = startShardloop(project, planes[0]!.kubeconfig, (line) => {
      if (/"the cluster is (down|back)/.test(line)) isDown = line.includes("is down");
    });
    await shardloop.ready;
    const state = (await openStateDir(join(project, ".shardloop")))!;
    const watched = await Promise.all(planes.slice(0, 2).map((plane) => follow(plane, ConfigMap, NAMESPACE)));
    let wishes = 0;
    async function measure(forMs: number): Promise<number[]> {
      const times = [];
      for (const end = Date.now() + forMs; Date.now() < end; await delay(10)) {
        const [side, name, want] = [wishes % 2, few[(wishes >> 1) % few.length]!, `wish ${wishes++}`];
        const { time, objects } = watched[side]!;
        times.push(
          await time(
            () => handlers[side]!.change(NAMESPACE, name, want),
            () => objects.get(`${NAMESPACE}/${name}`).data?.have === want,
          ),
        );
      }
      return times;
    }
    const [usual, during]: [number[], number[]] = [[], []];
    try {
      await measure(ROUND_MS / 2);
      for (let round = 0; round < ROUNDS; round++) {
        usual.push(...(await measure(ROUND_MS)));
        relay.drop();
        const request = {
          format: 1,
          cluster: "c2",
          fleet: "default",
          shard: "default",
          handler: "echo",
          cause: "changed",
          at: Date.now(),
        } as const;
        await state.bus.publish(
          many.map((name) => ({
            ...request,
            object: { group: "", kind: "ConfigMap", namespace: NAMESPACE, name },
          })),
        );
        during.push(...(await measure(ROUND_MS)));
        await until("the cluster is found down", () => isDown, 60_000);
        relay.recover();
        await until("the cluster is back", () => !isDown, 60_000);
        // Catching up takes 6 s.
        if (round < ROUNDS - 1) await delay(7000);
      }
    } finally {
      for (const { stop } of watched) stop();
      await Promise.all([shardloop.stop(), state.close()]);
      relay.stop();
    }
    const ratio = p99(during) / p99(usual);
    return (
      `The others' p99 while one cluster of three drops all packets: ${p99(during).toFixed(1)} ms of ${during.length} changes, against ` +
      `${p99(usual).toFixed(1)} ms of ${usual.length}; ${ratio.toFixed(2)} times (at most 1.5: ${ratio <= 1.5 ? "met" : "MISSED"})`
    );
  });
}

/** Resident memory of `run` with 3 clusters and with 100, served by three real ones behind a loopback front. */
async function idleMemory(): Promise<string> {
  return withThreePlanes(async (planes) => {
    const handlers = planes.map((plane) => echo(plane, 0));
    await Promise.all(handlers.map((handler) => handler.create(NAMESPACE, numbered("map", 10))));
    const counts = [3, Math.max(Math.round(100 * SCALE), 4)] as const;
    const front = await startFleetFront(planes, counts[1]);
    const mebibytes: number[] = [];
    try {
      for (const count of counts) {
        const config = {
          clusters: front.entries.slice(0, count),
          namespaces: { include: [NAMESPACE] },
          handlers: handlers[0]!.handlers,
        };
        const before = handlers[0]!.read().calls.length;
        const shardloop = startShardloop(projectWith(planes[0]!, config), planes[0]!.kubeconfig);
        await shardloop.ready;
        await until(
          "every object is reconciled",
          () => handlers[0]!.read().calls.length >= before + 10 * count,
          120_000,
          250,
        );
        await delay(IDLE_MS);
        mebibytes.push(memoryOf(shardloop.pid, "RssAnon") + memoryOf(shardloop.pid, "RssFile"));
        await shardloop.stop();
      }
    } finally {
      await front.stop();
    }
    const [few = 0, many = 0] = mebibytes;
    const each = (many - few) / (counts[1] - counts[0]);
    return (
      `Memory for each added idle cluster: ${each.toFixed(2)} MiB, from ${few.toFixed(0)} MiB with ${counts[0]} to ${many.toFixed(0)} with ` +
      `${counts[1]} (at most 2: ${each <= 2 ? "met" : "MISSED"})`
    );
  });
}

/** The built `status`, from its start to its exit, beside a `run` that serves 100 clusters from three real ones. */
async function statusTime(): Promise<string> {
  return withThreePlanes(async (planes) => {
    const handlers = planes.map((plane) => echo(plane, 0));
    await Promise.all(
      handlers.map((handler) => handler.create(NAMESPACE, numbered("map", OBJECTS_FOR_STATUS))),
    );
    const count = Math.max(Math.round(100 * SCALE), 4);
    const front = await startFleetFront(planes, count);
    const postgres = await startPostgres();
    const config = {
      clusters: front.entries,
      namespaces: { include: [NAMESPACE] },
      handlers: handlers[0]!.handlers,
    };
    async function secondsWith(flags: string[]): Promise<number> {
      const cwd = projectWith(planes[0]!, config);
      const before = handlers[0]!.read().calls.length;
      const shardloop = startShardloop(cwd, planes[0]!.kubeconfig, undefined, flags);
      try {
        await shardloop.ready;
        const isDone = () => handlers[0]!.read().calls.length >= before + OBJECTS_FOR_STATUS * count;
        await until("every object is reconciled", isDone, 240_000, 500);
        await delay(3000 * Math.min(SCALE, 1));
        const seconds = [];
        for (let run = 0; run < 5; run++) {
          const startedAt = performance.now();
          // It rejects unless every cluster is being served.
          const { stdout } = await promisify(execFile)(process.execPath, [BIN, "status", ...flags], { cwd });
          seconds.push((performance.now() - startedAt) / 1000);
          if (!stdout.includes(`${count} clusters`)) throw new Error(`status left clusters out:\n${stdout}`);
        }
        return median(seconds);
      } finally {
        await shardloop.stop();
      }
    }
    try {
      const [local, shared] = [
        await secondsWith(["--state-dir", "state"]),
        await secondsWith(["--store", postgres.url]),
      ];
      const isMet = Math.max(local, shared) <= 3;
      return `status for ${count} clusters: ${local.toFixed(2)} s on a state directory, ${shared.toFixed(2)} s on PostgreSQL (at most 3 s: ${isMet ? "met" : "MISSED"})`;
    } finally {
      await Promise.all([front.stop(), postgres.stop()]);
    }
  });
}

export const fleetBenchmarks = {
  "fleet-outage": whileOneDrops,
  "fleet-memory": idleMemory,
  "fleet-status": statusTime,
};
