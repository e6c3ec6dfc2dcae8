import { expect, it } from "vitest";
import { guardAgainstMissingBus } from "../../../src/runtime/aws/bus-guard.ts";
import { MemoryStore } from "../../../src/testing/memory-store.ts";

function aGuard() {
  const aws = { checks: 0, isDown: false, duringCheck: async () => {} };
  const call = async () => {
    if (aws.isDown) throw new Error("Down");
  };
  const assertExists = async () => {
    aws.checks++;
    await aws.duringCheck().then(call);
  };
  const engine = { store: new MemoryStore(), bus: { publish: call, schedule: call } };
  return { aws, ...guardAgainstMissingBus(engine, { assertExists }) };
}

it("does not let a check vouch for what was published while it ran", async () => {
  const { aws, bus, confirm } = aGuard();
  await bus.publish([]);
  aws.duringCheck = () => bus.publish([]);
  expect(await confirm(false)).toBe(true);
  aws.duringCheck = async () => {};

  expect([await confirm(false), await confirm(true), await confirm(false)]).toEqual([false, true, true]);
  expect(aws.checks).toBe(2);
});

it("renews a lease without a check, but not while the bus is out of reach", async () => {
  const { aws, bus, store } = aGuard();
  const renew = () => store.put({ partition: "control", id: "forwarder" }, { value: 1, revision: "r" });
  await bus.publish([]).then(renew);
  expect(aws.checks).toBe(0);

  aws.isDown = true;
  await expect(bus.publish([])).rejects.toThrow("Down");
  await expect(renew()).rejects.toThrow("Down");

  aws.isDown = false;
  expect(await renew()).toEqual({ ok: true });
});
