import { expect, it } from "vitest";
import { mergeRequests, requestSchema } from "../../events/request.ts";
import { newRequest } from "../../src/engine/index.ts";
import { aHandler, refTo, virtualEngine } from "./virtual.ts";

const address = { handler: "keeper", object: refTo("web"), shard: "a" };

it("keeps a change's id through a batch, a live claim and a retry", async () => {
  let reconciles = 0;
  const keeper = aHandler("keeper", () => {
    if (++reconciles === 3) throw new Error("not yet");
    return {};
  });
  const virtual = virtualEngine([keeper], { instances: 2 });
  const { engine } = virtual;
  virtual.put("web");
  await virtual.runFor(100);
  const lines: any[] = [];
  const note = (fields: object, msg: string) => lines.push({ ...fields, msg });
  engine.log = { debug: note, info: note, warn: note, error: note };
  const send = (...ids: string[]) =>
    engine.bus.publish(ids.map((id) => ({ ...newRequest(engine, address, "changed"), changes: [id] })));

  await send("a", "b");
  await virtual.runFor(2);
  await send("c");
  await virtual.runFor(1);
  await send("d", "c");
  await virtual.runFor(1000);

  expect(lines.flatMap(({ msg, outcome, changes }) => (outcome ? [[msg, outcome, changes]] : []))).toEqual([
    ["reconciled", "settled", ["a", "b"]],
    ["reconciled", "failed", ["c", "d"]],
    ["not yet", "failed", ["c", "d"]],
    ["reconciled", "settled", ["c", "d"]],
  ]);
  expect(JSON.stringify(await virtual.checkpoint("web"))).not.toContain("changes");
});

it("keeps the first and the last ids of a burst, and reads a request whose ids are damaged", () => {
  const request = newRequest(virtualEngine([]).engine, address, "changed");
  const burst = [..."abcdefghijklmnopqrstuvwxyz"].map((id) => ({ ...request, changes: [id] }));

  expect([request, ...burst, request].reduce(mergeRequests).changes?.join("")).toBe("abcdevwxyz");
  expect(requestSchema.parse({ ...request, changes: 7 })).toEqual(request);
});
