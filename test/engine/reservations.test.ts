import { expect, it } from "vitest";
import { z } from "../../src/api/index.ts";
import { systemClock } from "../../src/base/clock.ts";
import type { Store } from "../../src/engine/index.ts";
import { reservationsFor } from "../../src/engine/reservations/reservations.ts";
import { MemoryStore } from "../../src/testing/memory-store.ts";

const SEATS = { count: z.number(), value: z.string() };
const yes = () => undefined;
const upTo =
  (limit: number) =>
  ({ count = 0, reservations }: any) =>
    count + reservations.length < limit ? undefined : "full";

function aStore() {
  const time = { wall: 1_800_000_000_000, monotonic: 0 };
  const store = new MemoryStore({ now: () => time.wall });
  const calls = { puts: 0 };
  const put: Store["put"] = (key, write) => {
    calls.puts++;
    return store.put(key, write);
  };
  /** Each has its own view of the store, and so shares no memory with another. */
  function aProcess({ skewMs = 0, ...view }: Partial<Store> & { skewMs?: number } = {}) {
    const own = { get: store.get.bind(store), put, ...view } as Store;
    const clock = { ...systemClock, now: () => time.wall + skewMs, monotonic: () => time.monotonic };
    return (more: object = {}, shapes: any = SEATS) =>
      reservationsFor({
        store: own,
        clock,
        handler: "h",
        signal: new AbortController().signal,
        dryRun: false,
        ...more,
      })<any, any>(shapes, "room");
  }
  const pass = (ms: number) => Object.assign(time, { wall: time.wall + ms, monotonic: time.monotonic + ms });
  return { aProcess, calls, put, pass };
}

const valuesIn = async (seats: any) => (await seats.read()).reservations.map(({ value }: any) => value);

it("admits exactly what fits, with one write for all who wait in a process", async () => {
  const { aProcess, calls } = aStore();
  const open = aProcess();
  const results = await Promise.all(Array.from({ length: 30 }, (_, n) => open().reserve(`${n}`, upTo(20))));
  expect(results.map(({ refusal }) => refusal)).toEqual([
    ...Array(20).fill(undefined),
    ...Array(10).fill("full"),
  ]);
  expect(calls.puts).toBe(1);
});

it("writes nothing for a dry run, a caller that has given up, or a count that changes nothing", async () => {
  const { aProcess, calls } = aStore();
  const open = aProcess();
  await (await open().read()).saveCount(1, () => true);
  await (await open().read()).saveCount(1, () => true);
  const dry = open({ dryRun: true });
  expect(await dry.reserve("a", upTo(1))).toEqual({ refusal: "full" });
  await ((await dry.reserve("a", upTo(2))) as any).cancel();
  await (await dry.read()).saveCount(5, () => true);
  await expect(open({ signal: AbortSignal.abort(new Error("late")) }).reserve("b", yes)).rejects.toThrow(
    "late",
  );
  expect(await open().read()).toMatchObject({ count: 1, reservations: [] });
  expect(calls.puts).toBe(1);
});

it("keeps one caller's mistake from those who share its write", async () => {
  const open = aStore().aProcess();
  const results = await Promise.allSettled([
    open().reserve("a", () => JSON.parse("{")),
    open().reserve(7, yes),
    open().reserve("c", yes),
  ]);
  expect(results.map((one: any) => one.reason?.name ?? "reserved")).toEqual([
    "SyntaxError",
    "TerminalError",
    "reserved",
  ]);
  expect(await valuesIn(open())).toEqual(["c"]);
});

it("recognises its own write when the store reports a conflict for it", async () => {
  const { aProcess, put } = aStore();
  const other = aProcess();
  const seats = aProcess({
    async put(key, write) {
      await put(key, write);
      await other().reserve("other", yes);
      return put(key, write);
    },
  })();
  expect((await seats.reserve("own", upTo(1))).refusal).toBeUndefined();
  expect(await valuesIn(seats)).toEqual(["own", "other"]);
});

it("drops a count that a later one has overtaken", async () => {
  const { aProcess } = aStore();
  const [slow, quick] = [aProcess()(), aProcess()()];
  const early = await slow.read();
  await quick.reserve("a", yes);
  await (await quick.read()).saveCount(1, () => true);
  await expect(early.saveCount(0, () => false)).rejects.toMatchObject({ code: "COUNT_OUTDATED" });
  expect(await slow.read()).toMatchObject({ count: 1, reservations: [] });
});

it("calls a write over only when it has timed the deadline itself, or no clock could be that wrong", async () => {
  const { aProcess, pass } = aStore();
  const left = async (seats: any) => (await seats.read()).reservations[0].inFlightMs;
  const [behind, ahead] = [aProcess({ skewMs: -240_000 })(), aProcess({ skewMs: 240_000 })()];
  await behind.reserve("a", yes);
  pass(30_000);
  const begunInTime = await behind.read();
  expect([await left(behind), await left(ahead)]).toEqual([5000, 35_000]);
  pass(5000);
  await begunInTime.saveCount(0, ({ inFlightMs }) => inFlightMs === 0);
  expect([await left(behind), await left(ahead)]).toEqual([0, 30_000]);
  pass(6 * 60_000);
  expect(await left(aProcess()())).toBe(0);
});

it("refuses past its limits, and always has room for the count", async () => {
  const { aProcess, put } = aStore();
  const open = aProcess();
  const fill = async (count: number, value: string) =>
    (await Promise.all(Array.from({ length: count }, () => open().reserve(value, yes)))).flatMap(
      (one) => one.refusal ?? [],
    );
  expect(await fill(3, "x".repeat(80_000))).toEqual([
    "too many requests are waiting to be counted for room: try again shortly",
  ]);
  const large = await open({}, { ...SEATS, count: z.string() }).read();
  await expect(large.saveCount("x".repeat(190_000), () => false)).rejects.toThrow("larger than 190 kB");
  await large.saveCount("x".repeat(189_000), () => true);
  const reservations = Array.from({ length: 999 }, (_, n) => ({ id: `${n}`, at: 0, value: "x" }));
  await put(
    { partition: "reservations/h", id: "room" },
    { value: { format: 1, reservations }, revision: "a" },
  );
  expect(await fill(2, "x")).toHaveLength(1);
});

it("shows no count to a review while a reservation of other code cannot be read", async () => {
  const { aProcess, pass } = aStore();
  const open = aProcess();
  const needsCount = ({ count }: any) => (count === undefined ? "unknown" : undefined);
  await open({}, { ...SEATS, value: z.number() }).reserve(1, yes);
  await (await open().read()).saveCount(0, () => true);
  expect(await open().reserve("a", needsCount)).toEqual({ refusal: "unknown" });
  pass(35_000);
  await (await open().read()).saveCount(0, () => false);
  expect((await open().reserve("a", needsCount)).refusal).toBeUndefined();
});
