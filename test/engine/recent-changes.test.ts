import { expect, it } from "vitest";
import { systemClock } from "../../src/base/clock.ts";
import { RecentByNamespace } from "../../src/engine/forwarder/recent-changes.ts";

it("says from which version on it is complete, however it came to forget", () => {
  let [now, version] = [0, 0];
  const recent = new RecentByNamespace({ ...systemClock, monotonic: () => now }, 2000);
  const add = (namespace: string, count = 1) => {
    for (let n = 0; n < count; n++)
      recent.add({ metadata: { namespace, uid: "u", resourceVersion: `${++version}` } } as any);
  };
  const of = (namespace: string) =>
    `${recent.of(namespace).changes.length} after ${recent.of(namespace).after}`;
  add("a", 3);
  recent.clear();
  add("a", 2);
  expect([of("a"), of("unseen")]).toEqual(["2 after 3", "0 after 0"]);
  now += 2001;
  expect(of("a")).toBe("0 after 5");
  add("a", 410);
  expect(of("a")).toBe("400 after 15");
  for (let n = 0; n < 1000; n++) add(`other-${n}`);
  expect([of("a"), of("other-0")]).toEqual(["0 after 415", "1 after 0"]);
});
