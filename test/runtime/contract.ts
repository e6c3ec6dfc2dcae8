import { randomUUID } from "node:crypto";
import { describe, expect, it } from "vitest";
import type { ReconcileRequest } from "../../events/request.ts";
import { z } from "../../src/api/index.ts";
import { systemClock } from "../../src/base/clock.ts";
import type { Bus } from "../../src/engine/bus.ts";
import { reservationsFor } from "../../src/engine/reservations/reservations.ts";
import { listItems, MAX_VALUE_BYTES, type Store } from "../../src/engine/store.ts";

async function idsIn(store: Store, partition: string, prefix?: string) {
  const ids = [];
  for await (const { id } of listItems(store, partition, prefix)) ids.push(id);
  return ids;
}

/** What the engine relies on in every Store. */
export function storeContract(getStore: () => Store) {
  const aKey = () => ({ partition: `test/${randomUUID()}`, id: "flagger.app/Canary/shop/web" });

  describe("the Store contract", () => {
    it("gives back any JSON value as it was put", async () => {
      const [store, key] = [getStore(), aKey()];
      const value = {
        text: "é😀\u0000",
        empty: "",
        none: null,
        list: [1.5, -0.001, 1e21, {}],
        at: 1798200000123,
      };
      expect(await store.get(key)).toBeUndefined();
      expect(await store.put(key, { value, revision: "a" })).toEqual({ ok: true });
      expect(await store.get(key)).toEqual({ id: key.id, value, revision: "a" });
    });

    it("writes only over the expected revision, and otherwise says what is there", async () => {
      const [store, key] = [getStore(), aKey()];
      expect(await store.put(key, { value: 0, revision: "x", ifRevision: "a" })).toEqual({
        ok: false,
        current: undefined,
      });
      expect(await store.put(key, { value: 1, revision: "a", ifRevision: null })).toEqual({ ok: true });
      const refused = { ok: false, current: { id: key.id, value: 1, revision: "a" } };
      expect(await store.put(key, { value: 2, revision: "b", ifRevision: null })).toEqual(refused);
      expect(await store.put(key, { value: 2, revision: "b", ifRevision: "other" })).toEqual(refused);
      expect(await store.put(key, { value: 2, revision: "b", ifRevision: "a" })).toEqual({ ok: true });
      expect((await store.get(key))?.value).toBe(2);
    });

    it("gives exactly the room that there is to processes that share no memory", async () => {
      const [store, handler] = [getStore(), randomUUID()];
      const aProcess = () =>
        reservationsFor({
          store: { get: (key) => store.get(key), put: (key, write) => store.put(key, write) } as Store,
          clock: systemClock,
          handler,
          signal: new AbortController().signal,
          dryRun: false,
        })({ count: z.number(), value: z.number() }, "room");
      const reserve = (value: number) =>
        aProcess().reserve(value, ({ reservations }) => (reservations.length < 3 ? undefined : "full"));
      const results = await Promise.all([0, 1, 2, 3, 4, 5].map(reserve));
      const held = (await aProcess().read()).reservations.map(({ value }) => value);
      expect(results.flatMap(({ refusal }, value) => (refusal ? [] : value))).toEqual(held.sort());
      expect(held).toHaveLength(3);
    });

    it("accepts a write that is sent a second time", async () => {
      const [store, key] = [getStore(), aKey()];
      for (const write of [
        { value: 1, revision: "a", ifRevision: null },
        { value: 2, revision: "b", ifRevision: "a" },
      ]) {
        expect([await store.put(key, write), await store.put(key, write)]).toEqual([
          { ok: true },
          { ok: true },
        ]);
      }
    });

    it("lets exactly one of many racing writers win", async () => {
      const [store, key] = [getStore(), aKey()];
      const results = await Promise.all(
        Array.from({ length: 8 }, (_, n) =>
          store.put(key, { value: n, revision: `r${n}`, ifRevision: null }),
        ),
      );
      expect(results.filter(({ ok }) => ok)).toHaveLength(1);
      expect((await store.get(key))?.value).toBe(results.findIndex(({ ok }) => ok));
    });

    it("deletes only the expected revision, and accepts a second delete", async () => {
      const [store, key] = [getStore(), aKey()];
      await store.put(key, { value: 1, revision: "a" });
      expect(await store.delete(key, "b")).toEqual({
        ok: false,
        current: { id: key.id, value: 1, revision: "a" },
      });
      expect([await store.delete(key, "a"), await store.delete(key, "a")]).toEqual([
        { ok: true },
        { ok: true },
      ]);
      expect(await store.get(key)).toBeUndefined();
    });

    it("treats an expired item as absent in reads, lists and conditions", async () => {
      const [store, key] = [getStore(), aKey()];
      await store.put(key, { value: 1, revision: "a", expiresAt: Date.now() - 5000 });
      await store.put(
        { ...key, id: "fresh" },
        { value: 1, revision: "a", expiresAt: Date.now() + 3_600_000 },
      );
      expect(await store.get(key)).toBeUndefined();
      expect(await idsIn(store, key.partition)).toEqual(["fresh"]);
      expect(await store.put(key, { value: 2, revision: "b", ifRevision: null })).toEqual({ ok: true });
      expect((await store.get(key))?.value).toBe(2);
    });

    it("lists one partition in byte order, by prefix", async () => {
      const [store, { partition }] = [getStore(), aKey()];
      for (const id of ["b/2", "a/1", "b/10", "b-", "b/é", "B"])
        await store.put({ partition, id }, { value: 1, revision: "a" });
      await store.put({ partition: `${partition}x`, id: "b/3" }, { value: 1, revision: "a" });
      expect(await idsIn(store, partition)).toEqual(["B", "a/1", "b-", "b/10", "b/2", "b/é"]);
      expect(await idsIn(store, partition, "b/")).toEqual(["b/10", "b/2", "b/é"]);
      expect((await store.list(partition, { after: "b/10" })).items.map(({ id }) => id)).toEqual([
        "b/2",
        "b/é",
      ]);
    });

    it("holds values of the largest size under long ids, and lists them all", async () => {
      const [store, { partition }] = [getStore(), aKey()];
      const value = "x".repeat(MAX_VALUE_BYTES - 2);
      const ids = ["1", "2", "3", "4"].map((n) => n.repeat(750));
      for (const id of ids) await store.put({ partition, id }, { value, revision: "a" });
      expect(await idsIn(store, partition)).toEqual(ids);
      expect((await store.get({ partition, id: ids[0]! }))?.value).toBe(value);
    });

    it.each([
      { name: "2,500 letters", stem: "r".repeat(2500) },
      { name: "2,500 characters of several bytes", stem: "é😀".repeat(1250) },
      { name: "30,000 letters", stem: "r".repeat(30_000) },
    ])("keeps apart ids that differ only after $name", async ({ stem }) => {
      const [store, { partition }] = [getStore(), aKey()];
      const [one, two] = [`m/${stem}1/uid`, `m/${stem}2/uid`];
      for (const id of ["z", one, two, "a"])
        await store.put({ partition, id }, { value: id.length, revision: "a", ifRevision: null });
      const item = { id: one, value: one.length, revision: "a" };
      expect(await store.get({ partition, id: one })).toEqual(item);
      expect(await store.put({ partition, id: one }, { value: 0, revision: "b", ifRevision: null })).toEqual({
        ok: false,
        current: item,
      });
      const all = await idsIn(store, partition);
      expect([all[0], ...all.slice(1, -1).sort(), all.at(-1)]).toEqual(["a", one, two, "z"]);
      expect(await idsIn(store, partition, `m/${stem}2/`)).toEqual([two]);
      expect(await store.delete({ partition, id: one }, "a")).toEqual({ ok: true });
      expect(await idsIn(store, partition, "m/")).toEqual([two]);
    });

    it("finds an id by a prefix of any length, at every length where a back end's keys end", async () => {
      const [store, { partition }] = [getStore(), aKey()];
      const ids = [1023, 1024, 1025, 1936, 1937, 1938, 2500].map((length) => "r".repeat(length));
      for (const id of ids) await store.put({ partition, id }, { value: 1, revision: "a" });
      for (const length of [900, 1000, 1024, 1025, 1900, 1937, 2501]) {
        expect((await idsIn(store, partition, "r".repeat(length))).sort()).toEqual(
          ids.filter((id) => id.length >= length),
        );
      }
    });
  });
}

export interface BusUnderTest {
  /** The cluster's name. The back end has the shards "a" and "b". */
  cluster: string;
  /** As a worker of shard "a" has it. */
  bus: Bus;
  /** Acknowledges and returns whatever has reached the shard's queue since the last call. */
  receive(shard: string): Promise<ReconcileRequest[]>;
}

/** What the engine relies on in every Bus. */
export function busContract(getBus: () => BusUnderTest) {
  const aRequest = (shard: string, name: string, rest = {}): ReconcileRequest => ({
    format: 1,
    cluster: getBus().cluster,
    shard,
    handler: "test",
    object: { group: "", kind: "ConfigMap", namespace: "shop", name },
    cause: "changed",
    at: 1,
    ...rest,
  });

  async function expectArrival(shard: string, requests: ReconcileRequest[]) {
    const arrived = new Map<string, ReconcileRequest>();
    const receive = async () => {
      for (const request of await getBus().receive(shard)) arrived.set(request.object.name, request);
      return arrived;
    };
    await expect.poll(receive).toEqual(new Map(requests.map((request) => [request.object.name, request])));
  }

  describe("the Bus contract", () => {
    it("carries each request, whole, to its own shard, however many there are", async () => {
      const forA = Array.from({ length: 11 }, (_, n) => aRequest("a", `a${n}`, { parts: [`"é${n}`] }));
      const forB = [aRequest("b", "b0", { hops: 2, parts: [] }), aRequest("b", "é".repeat(2500))];
      await getBus().bus.publish([]);
      await getBus().bus.publish([...forA, ...forB]);
      await expectArrival("a", forA);
      await expectArrival("b", forB);
    });

    it("delivers timers with their version, and keeps back a distant one", async () => {
      const [distant, soon, now] = ["distant", "soon", "now"].map((name) =>
        aRequest("a", name, { cause: "timer", version: 7 }),
      );
      await getBus().bus.schedule(distant!, 40 * 86_400_000);
      await getBus().bus.schedule(soon!, 300);
      await getBus().bus.schedule(now!, 0);
      await expectArrival("a", [soon!, now!]);
    });
  });
}
