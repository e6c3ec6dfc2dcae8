import { atMost, type Clock, sleep } from "../../base/clock.ts";
import {
  decodeOrSkip,
  type Engine,
  type Lease,
  listItems,
  readLease,
  silentLogger,
  smokeAnswers,
  smokeRequest,
} from "../../engine/index.ts";
import { clockLead } from "./lease.ts";
import { forwarderLeg, type Leg, legOf, type Progress, workerLegs } from "./legs.ts";
import { type Problem, type ProblemCode, problem, problemOf, safeName } from "./problems.ts";

/** A healthy installation has nearly always answered by then, so it is worth looking for a reason. */
const LOOK_FOR_BREAK_MS = 3000;
const POLL_MS = { least: 20, most: 1000 };

export type SmokeTarget = Pick<Engine, "settings" | "store" | "bus" | "clock">;

export interface SmokeOptions {
  readonly waitMs: number;
  /** How many are tested at once. The more, the less often each is polled. */
  readonly clusters?: number;
  /** Where the workers stop with the forwarder, nothing is sent without one: it would only lie in the queue. */
  readonly needsForwarder?: boolean;
  /** Whether the runtime knows that nothing runs, even if a lease remains. */
  isStopped?(): Promise<boolean>;
  /** What keeps any request from reaching the shard's worker, if the runtime can tell. */
  findBreak?(shard: string): Promise<ProblemCode | undefined>;
}

export interface Timed<T> {
  readonly ms: number;
  readonly value?: T;
  readonly problem?: Problem;
}

/** Gives up at `endsAt`, on the monotonic clock, and never rejects. */
export async function timed<T>(clock: Clock, endsAt: number, work: () => Promise<T>): Promise<Timed<T>> {
  const startedAt = clock.monotonic();
  let ending: Omit<Timed<T>, "ms"> = { problem: problem("TIMEOUT") };
  const ended = async (): Promise<void> => {
    try {
      ending = { value: await work() };
    } catch (error) {
      ending = { problem: problemOf(error) };
    }
  };
  await atMost(clock, endsAt - startedAt, ended());
  return { ...ending, ms: clock.monotonic() - startedAt };
}

interface Wait extends Pick<SmokeOptions, "findBreak" | "clusters"> {
  readonly run: string;
  readonly endsAt: number;
  /** Asked at each poll once the answers are late. True ends the wait. */
  isHopeless(): Promise<boolean>;
  /** By the name in the request. */
  readonly sent: ReadonlyMap<string, Progress>;
}

/** Fills in each shard's progress. If the store never answered at the end, it gives the reason. */
async function awaitAnswers(
  { store, clock }: SmokeTarget,
  { run, endsAt, sent, findBreak, isHopeless, clusters = 1 }: Wait,
): Promise<Problem | undefined> {
  const startedAt = clock.monotonic();
  const open = (): Progress[] =>
    [...sent.values()].filter(({ answer, broken }) => !answer?.result && !broken);
  const readAnswers = async (): Promise<void> => {
    const waiting = open();
    for await (const item of listItems(store, smokeAnswers.partition, run)) {
      const progress = sent.get(item.id);
      if (progress) progress.answer = decodeOrSkip(smokeAnswers, item, silentLogger);
    }
    for (const progress of waiting) progress.waitedMs = clock.monotonic() - startedAt;
  };
  // One shard at a time, since AWS's quotas for these calls are low.
  const findBreaks = async (): Promise<void> => {
    for (const progress of open().filter(({ answer }) => answer === undefined)) {
      const code = await findBreak?.(progress.shard).catch(() => undefined);
      if (code !== undefined && progress.answer === undefined) progress.broken = problem(code);
    }
  };
  const cancel = clock.after(LOOK_FOR_BREAK_MS, () => void findBreaks());
  let failure: Problem | undefined;
  let readAt = startedAt;
  while (open().length > 0 && clock.monotonic() < endsAt) {
    const { problem: found } = await timed(clock, endsAt, readAnswers);
    const now = clock.monotonic();
    if (found === undefined) readAt = now;
    // A read that only the deadline cut short says nothing of the store.
    if (found?.code !== "TIMEOUT" || now - readAt > LOOK_FOR_BREAK_MS) failure = found;
    if (open().length > 0 && now - startedAt > LOOK_FOR_BREAK_MS && (await isHopeless())) break;
    const pollMs = Math.max((now - startedAt) / 10, POLL_MS.least * clusters);
    if (open().length > 0) await sleep(clock, Math.min(pollMs, POLL_MS.most, endsAt - clock.monotonic()));
  }
  cancel();
  return open().length > 0 ? failure : undefined;
}

/** Sends a marked request to each shard of one cluster, and waits for the answers. It never rejects. */
export async function smokeCluster(target: SmokeTarget, options: SmokeOptions): Promise<Leg[]> {
  const { settings, store, bus, clock } = target;
  const endsAt = clock.monotonic() + options.waitMs;
  const liveLease = async (): Promise<Lease | undefined> =>
    (await options.isStopped?.()) ? undefined : readLease(store);
  let leadMs = 0;
  const lease = await timed(clock, endsAt, async () => {
    const first = await liveLease();
    leadMs = await clockLead(clock, first, liveLease, options.waitMs / 2);
    return leadMs === 0 ? first : liveLease();
  });
  if (lease.problem) return [legOf("store", lease.ms, lease.problem)];
  let forwarder = forwarderLeg(lease.ms, lease.value, clock.now() - leadMs);
  const hasStopped = (): boolean => forwarder.code === "NO_FORWARDER" && options.needsForwarder === true;
  if (hasStopped()) return [forwarder];
  // The lease of a process that was killed looks alive until it runs out.
  const isHopeless = async (): Promise<boolean> => {
    const again = await timed(clock, endsAt, liveLease);
    if (!again.problem) forwarder = forwarderLeg(again.ms, again.value, clock.now() - leadMs);
    return hasStopped();
  };

  const run = clock.token();
  const sent = new Map<string, Progress>();
  const shards = await Promise.all(
    settings.shards.map(async ({ name: shard }, index) => {
      const name = `${run}-${index}`;
      const published = await timed(clock, endsAt, () => bus.publish([smokeRequest(target, shard, name)]));
      if (!published.problem) sent.set(name, { shard, publishedAt: clock.now(), waitedMs: 0 });
      return {
        name,
        shard: safeName(shard, index),
        publish: legOf("publish", published.ms, published.problem),
      };
    }),
  );
  const waitingFrom = clock.monotonic();
  const unreadable = await awaitAnswers(target, { ...options, run, endsAt, sent, isHopeless });
  if (hasStopped()) return [forwarder];
  return [
    forwarder,
    ...shards.flatMap(({ name, shard, publish }) => {
      const progress = sent.get(name);
      const rest = progress && (progress.answer?.result || !unreadable) ? workerLegs(progress) : [];
      return [publish, ...rest].map((leg) => ({ shard, ...leg }));
    }),
    ...(unreadable ? [legOf("store", clock.monotonic() - waitingFrom, unreadable)] : []),
  ];
}
