import { setImmediate } from "node:timers/promises";
import { expect, it } from "vitest";
import { systemClock } from "../../src/base/clock.ts";
import { SharedGets } from "../../src/engine/decide/shared-gets.ts";

function aServer() {
  const reads: { resolve(object: any): void; reject(error: Error): void }[] = [];
  const timers: (() => void)[] = [];
  const after = (_: number, callback: () => void) => {
    timers.push(callback);
    return () => {};
  };
  const gets = new SharedGets({ ...systemClock, after });
  const get = () => gets.get("a", () => new Promise((resolve, reject) => reads.push({ resolve, reject })));
  return { reads, timers, get };
}

it("answers from a read that began after the question, and gives each caller a copy", async () => {
  const { reads, get } = aServer();
  const answers = Promise.all([get(), get(), get()]);
  reads[0]!.resolve({ version: 1 });
  await setImmediate();
  reads[1]!.resolve({ version: 2 });
  const [first, second, third] = await answers;
  expect([first, second, third, reads.length]).toEqual([{ version: 1 }, { version: 2 }, { version: 2 }, 2]);
  expect(second).not.toBe(third);
});

it("is not held up by a read that hangs, nor failed by another's failure", async () => {
  const { reads, timers, get } = aServer();
  void get();
  const answers = Promise.allSettled([get(), get()]);
  timers[0]!();
  await setImmediate();
  reads[1]!.reject(new Error("out of time"));
  await setImmediate();
  reads[2]!.resolve({ version: 3 });
  expect(await answers).toMatchObject([{ status: "rejected" }, { value: { version: 3 } }]);
});
