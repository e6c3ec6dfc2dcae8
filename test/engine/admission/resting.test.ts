import { afterEach, expect, it, vi } from "vitest";
import { systemClock } from "../../../src/base/clock.ts";
import { changePauses } from "../../../src/engine/index.ts";
import { aPolicy, aReviewer } from "./support.ts";

const FLEET = { clusters: [{ name: "eu", context: "eu" }] };

afterEach(() => vi.useRealTimers());

function started(config: object) {
  vi.useFakeTimers();
  const clock = {
    ...systemClock,
    now: () => Date.now(),
    monotonic: () => Date.now(),
    after(ms: number, run: () => void) {
      const timer = setTimeout(run, ms);
      return () => clearTimeout(timer);
    },
  };
  const served = aReviewer(aPolicy(), config, { clock });
  const get = vi.spyOn(served.engine.store, "get");
  served.reviewer.start();
  const readsIn = async (ms: number) => {
    get.mockClear();
    await vi.advanceTimersByTimeAsync(ms);
    return get.mock.calls.filter(([key]: any) => key.id === "pauses").length;
  };
  return { ...served, get, readsIn };
}

it("reads the pauses each second for one cluster, and in a fleet only while there are reviews", async () => {
  expect(await started({}).readsIn(60_000)).toBe(60);
  const { ask, readsIn } = started(FLEET);
  expect(await readsIn(60_000)).toBe(2);
  await ask();
  expect(await readsIn(10_000)).toBe(10);
  await readsIn(20_000);
  expect(await readsIn(60_000)).toBe(2);
});

it("holds every review that ends a rest to a pause that began during it", async () => {
  const { engine, ask, readsIn } = started(FLEET);
  await readsIn(5000);
  await changePauses(engine, () => ({ p: { at: 1 } }));
  await readsIn(2000);
  expect(await Promise.all([ask(), ask()])).toMatchObject([{ allowed: true }, { allowed: true }]);
});

it("waits a quarter of a second for a store that hangs, and only once", async () => {
  const { ask, get, readsIn } = started(FLEET);
  await readsIn(5000);
  get.mockImplementation(() => new Promise(() => {}));
  const first = ask();
  await readsIn(250);
  expect([await first, await ask()]).toMatchObject([{ allowed: false }, { allowed: false }]);
});
