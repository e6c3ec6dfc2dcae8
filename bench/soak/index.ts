// npm run soak [-- --minutes 20 --postgres]
import { setTimeout as delay } from "node:timers/promises";
import { parseArgs } from "node:util";
import { FaultProxy, faults } from "../../test/support/fault-proxy.ts";
import { median, memoryOf, projectWith, socketsOf, until, withPlane } from "../support.ts";
import { rotatingCredentials } from "./credentials.ts";
import { oneProcess, type Trouble, threeReplicas } from "./subjects.ts";
import { type Workload, workloads } from "./workloads.ts";

const { values } = parseArgs({
  options: { minutes: { type: "string", default: "20" }, postgres: { type: "boolean" } },
});
const DURATION_MS = Number(values.minutes) * 60_000;
if (!(DURATION_MS > 0)) throw new Error("--minutes takes a number above 0.");
const CHECKS = 4;
/** Shorter than the resync period, so that resync does not hide a lost change. */
const SETTLE_LIMIT_MS = 150_000;

function quartersOf<T>(all: readonly T[]): T[][] {
  return [0, 1, 2, 3].map((n) => all.slice((n * all.length) / 4, ((n + 1) * all.length) / 4));
}

await withPlane({}, async (plane) => {
  const subject = await (values.postgres ? threeReplicas : oneProcess)(plane, DURATION_MS);
  const loads: Workload[] = [...subject.workloads];
  for (const setUp of workloads) loads.push(await setUp(plane));
  const proxy = await FaultProxy.start(plane);
  const { kubeconfig, rotate } = await rotatingCredentials(plane, proxy.server);
  const project = projectWith(plane, {
    limits: { deletesPerHour: 100_000 },
    shards: [
      { name: "a", selector: "shard=a" },
      { name: "b", selector: "shard=b" },
      { name: "rest", selector: "shard notin (a, b)" },
    ],
    handlers: Object.assign({}, ...loads.map(({ handlers }) => handlers)),
  });
  const counts: Record<string, number> = {};
  const count = (what: string) => Object.assign(counts, { [what]: (counts[what] ?? 0) + 1 });
  const onLog = (line: string) => {
    const write = /"msg":"(deleted|patched) /.exec(line)?.[1];
    if (write !== undefined) count(write);
    else if (line.includes("PostgreSQL at")) count("calls that found the database away");
    else if (!line.startsWith("{") || line.includes('"level":"error"')) console.log(line);
  };
  const startOne = () => {
    // It refuses to start while the API server is unreachable, as a supervisor would find.
    proxy.reset();
    return subject.start(project, kubeconfig, onLog);
  };
  const processes = Array.from({ length: subject.count }, startOne);
  const allReady = () => Promise.all(processes.map(({ ready }) => ready));
  let samples: { own: number; files: number }[] = [];
  let socketCounts: number[] = [];
  let sampledRole: string | undefined;

  async function settle(): Promise<number> {
    const startedAt = Date.now();
    let wrong: string[] = [];
    const isRight = async () => {
      wrong = (await Promise.all(loads.map((load) => load.wrong()))).flat();
      return wrong.length === 0;
    };
    await until("everything is right", isRight, SETTLE_LIMIT_MS, 250).catch((error) => {
      throw new Error(`${error.message} Left wrong: ${wrong.join(", ")}`);
    });
    return (Date.now() - startedAt) / 1000;
  }

  async function kill(): Promise<void> {
    const victim = await subject.kill(processes, churnedMs() / DURATION_MS);
    processes[victim] = startOne();
    if (victim === 0) [samples, socketCounts] = [[], []];
  }

  async function stall(): Promise<void> {
    await allReady();
    proxy.interruptWatches(() => Math.random() < 0.5, faults.hang);
    setTimeout(proxy.inject(() => Math.random() < 0.3, faults.hang).remove, 5000);
  }

  const troubles: Trouble[] = [
    { name: "kill -9", everyMs: subject.killEveryMs, until: subject.killsUntil, strike: kill },
    {
      name: "API server restart",
      everyMs: 170_000,
      strike: () => allReady().then(() => plane.restartApiServer()),
    },
    { name: "compaction", everyMs: 55_000, strike: () => plane.compact() },
    { name: "stall", everyMs: 130_000, strike: stall },
    { name: "token rotation", everyMs: 65_000, strike: () => allReady().then(rotate) },
    ...subject.troubles.map(({ strike, ...rest }) => ({ ...rest, strike: () => allReady().then(strike) })),
  ];

  await settle();
  const startedAt = Date.now();
  const settleSeconds: number[] = [];
  // Settling can wait a minute for a dead replica's claims, which must not use up the time for faults.
  const churnedMs = () => Date.now() - startedAt - 1000 * settleSeconds.reduce((a, b) => a + b, 0);
  for (let round = 0; settleSeconds.length < CHECKS; round++) {
    const elapsed = churnedMs();
    if (!processes.every(({ alive }) => alive)) throw new Error("shardloop ended by itself.");
    await Promise.all([
      delay(subject.roundMs),
      ...loads.map((load) => load.change().then(() => count("changes"))),
    ]);
    for (const { name, everyMs, until = 1, strike } of troubles) {
      if (elapsed < everyMs * ((counts[name] ?? 0) + 1) || elapsed > DURATION_MS * until) continue;
      count(name);
      await strike();
    }
    const { pid } = processes[0]!;
    // A replica does more once it forwards, which is no leak.
    const role = subject.roleOf?.(processes[0]!);
    if (role !== sampledRole) [samples, sampledRole] = [[], role];
    if (round % 10 === 0) {
      samples.push({ own: memoryOf(pid, "RssAnon"), files: memoryOf(pid, "RssFile") });
      socketCounts.push(socketsOf(pid));
    }
    if (elapsed > (DURATION_MS * (settleSeconds.length + 1)) / CHECKS) {
      settleSeconds.push(await settle());
      await subject.settled();
      console.log(
        `minute ${Math.round(elapsed / 60_000)}: everything was right ${settleSeconds.at(-1)} s after the churn paused`,
      );
    }
  }
  await Promise.all(processes.map((one) => one.stop()));
  await proxy.stop();

  const medianMiB = (field: "own" | "files") =>
    quartersOf(samples).map((quarter) => Math.round(median(quarter.map((sample) => sample[field]))));
  const memoryMiB = medianMiB("own");
  // A burst leaves idle connections in the pool for most of a minute. Only a leak raises the lowest count.
  const fewestSockets = quartersOf(socketCounts).map((quarter) => Math.min(...quarter));
  console.log({
    minutes: Number(((Date.now() - startedAt) / 60_000).toFixed(1)),
    ...counts,
    settleSeconds,
    memoryMiB,
    // The store grows with each saved manifest, and the system can take these pages back.
    mappedFilesMiB: medianMiB("files"),
    memorySamples: samples.length,
    fewestSockets,
    medianSockets: quartersOf(socketCounts).map(median),
  });
  await subject.finish();
  // The first quarter is warm-up.
  if (socketCounts.length >= 20 && fewestSockets[3]! > fewestSockets[1]! + 10)
    throw new Error("The socket count grew.");
  if (samples.length < 20)
    return console.log("No wrong deletion, and nothing left wrong. The run was too short to judge memory.");
  if (memoryMiB[3]! > memoryMiB[1]! * 1.15) throw new Error("Memory grew.");
  console.log("No wrong deletion, nothing left wrong, and flat memory and sockets.");
});
