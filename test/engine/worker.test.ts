import { describe, expect, it, vi } from "vitest";
import { apply, effect, keep, later, patch, remove, TerminalError } from "../../src/api/index.ts";
import { changePauses, newRequest, readBudget, readHistory, readSlots } from "../../src/engine/index.ts";
import { checkpointKey } from "../../src/engine/records/checkpoint.ts";
import { writeRecord } from "../../src/engine/records/record.ts";
import { Slot } from "../../src/engine/worker/slot.ts";
import { ApiError } from "../../src/kube/errors.ts";
import { pause } from "../../src/ops/pause/pause.ts";
import { readStatus } from "../../src/ops/status/status.ts";
import { aHandler, refTo, virtualEngine } from "./virtual.ts";

const MINUTE = 60_000;
const names = (count: number, prefix = "n") => Array.from({ length: count }, (_, n) => `${prefix}${n}`);
const setting = (value: string) => (map: any) => ({ actions: [patch(map, { data: { value } }, "set it")] });
const deleter = aHandler("deleter", (map) => ({ actions: [remove(map, "test")] }));
const spent = async ({ engine }: any, handler?: string) =>
  (await readBudget(engine.store, engine.clock.now(), { handler })).spent;
const failWith = (error: unknown) => {
  throw error;
};

describe("a malformed result", () => {
  it.each<[string, (map: any) => unknown]>([
    ["failure", () => ({ failure: null })],
    ["failure", () => ({ failure: new Error("an object") })],
    ["actions[1]", (map) => ({ actions: [remove(map, "first"), undefined] })],
    ["actions[0].reason", (map) => ({ actions: [(remove as any)(map)] })],
    [
      "actions[0].patch",
      (map) => ({ actions: [patch(map, [{ op: "remove", path: "/data" }], "a JSON Patch")] }),
    ],
    [
      "actions[0].event.message",
      (map) => ({ actions: [remove(map, "x", { event: { reason: "Gone" } as any })] }),
    ],
    ["actions[0].run", () => ({ actions: [effect("x", Promise.resolve() as any)] })],
    ["actions", (map) => [remove(map, "with no result around it")]],
    ["notes[0].type", (map) => ({ notes: [{ ...keep(map, "x"), type: "warn" }] })],
    ["notes[0].object.apiVersion", () => ({ notes: [keep({} as any, "x")] })],
    ["actions[0].patch.data.size", (map) => ({ actions: [patch(map, { data: { size: Number.NaN } }, "x")] })],
    ["actions[0].manifest.at", (map) => ({ actions: [apply({ ...map, at: new Date("never") }, "x")] })],
    ["action", (map) => ({ action: [remove(map, "under a mistyped key")] })],
    ["requeueParts[0]", () => ({ requeueAfter: 1000, requeueParts: [1] })],
    ["state", () => ({ state: { big: 1n } })],
  ])("fails, naming %s, and costs nothing once the handler is mended", async (field, result) => {
    let reconcile = result;
    const t = virtualEngine([aHandler("h", (map) => reconcile(map))]);
    t.put("one");
    await t.runFor(100);
    expect((await t.checkpoint("one"))?.error?.message).toMatch(
      new RegExp(`(at|handler's) ${field.replace(/[[\]]/g, "\\$&")}[, ]`),
    );
    expect([...t.calls("delete"), ...t.calls("patch")]).toEqual([]);
    reconcile = () => ({});
    t.put("one");
    await t.runFor(100);
    expect((await t.checkpoint("one"))?.last?.outcome).toBe("settled");
  });

  it.each([
    undefined,
    null,
    true,
    [1],
    { actions: null, notes: null },
    { actions: new Set() },
    { requeueParts: null },
    { extra: 1 },
  ])("is not %j", async (result) => {
    const t = virtualEngine([aHandler("h", () => result)]);
    t.put("one");
    await t.runFor(100);
    expect(t.reports).toMatchObject([{ outcome: "settled" }]);
  });

  it("is not one with an unknown key, which gets a warning", async () => {
    const t = virtualEngine([aHandler("h", () => ({ requeAfter: 1000 }))]);
    t.put("one");
    await t.runFor(100);
    expect((await t.checkpoint("one"))?.last?.entries).toMatchObject([
      { type: "warning", reason: expect.stringContaining("has requeAfter, which is ignored") },
    ]);
  });
});

it.each([
  [{ code: 42, token: "secret" }, "an object was thrown in place of an Error, with the keys [code, token]"],
  [{ message: "no such bucket" }, "no such bucket"],
  [undefined, "undefined was thrown in place of an Error"],
])("says what failed when a handler rejects with %j", async (reason, message) => {
  const t = virtualEngine([aHandler("h", () => Promise.reject(reason))]);
  t.put("one");
  await t.runFor(100);
  expect((await t.checkpoint("one"))?.error?.message).toBe(message);
});

it("points to patchStatus when the server ignores a patch of the status", async () => {
  const t = virtualEngine([aHandler("h", (map) => ({ actions: [patch(map, { status: { a: 1 } }, "x")] }))]);
  const warn = vi.fn();
  t.engine.log = { ...t.engine.log, warn };
  const unchanged = t.put("one");
  t.engine.cluster.patch = async () => unchanged;
  await t.runFor(100);
  expect(warn).toHaveBeenCalledWith(
    expect.objectContaining({ reason: expect.stringContaining("use patchStatus") }),
    "warning ConfigMap/shop/one",
  );
});

describe("a stored record", () => {
  const key = checkpointKey("h", refTo("one"));
  const base = {
    format: 1,
    handler: "h",
    object: refTo("one"),
    uid: "uid-one",
    shard: "a",
    version: 3,
    attempts: 1,
    crashes: 0,
    state: "kept",
  };
  const summary = { at: 1, durationMs: 1, shard: "a", causes: [], outcome: "failed", entries: [] };
  const keepingState = aHandler("h", (map, { state }) => ({ ...setting("x")(map), state }));
  const store = (t: any, at: object, value: object) =>
    t.engine.store.put(at, { value: { format: 1, ...value }, revision: "r" });

  it("that a malformed result damaged is mended, with its state", async () => {
    const t = virtualEngine([keepingState]);
    const last = { ...summary, message: null };
    await store(t, key, {
      ...base,
      last,
      error: { at: 1, message: null },
      due: { at: 1, reason: "requeue", parts: null },
    });
    await store(t, { ...key, partition: "history/h" }, { decisions: [last, summary] });
    t.put("one");
    await t.runFor(100);
    expect(await t.checkpoint("one")).toMatchObject({ state: "kept", last: { outcome: "settled" } });
    expect(await readHistory(t.engine.store, "h", refTo("one"))).toMatchObject([
      { outcome: "applied" },
      summary,
    ]);
  });

  it("keeps a newer version's fields, and tolerates its values", async () => {
    const t = virtualEngine([keepingState]);
    const newer = {
      ...summary,
      outcome: "deferred",
      entries: [{ type: "evict", object: refTo("one"), reason: "", more: 1 }],
      more: 2,
    };
    await store(t, key, { ...base, more: 3, last: newer, due: { at: 1, reason: "sunrise" } });
    await store(t, { ...key, partition: "history/h" }, { decisions: [newer], more: 4 });
    await store(
      t,
      { partition: "control", id: "pauses" },
      { handlers: { other: { at: 1, until: 5 } }, more: 6 },
    );
    expect((await readStatus(t.engine)).failures.count).toBe(0);
    expect((await t.checkpoint("one"))?.last).toEqual(newer);
    t.put("one");
    await t.runFor(100);
    await changePauses(t.engine, (pauses) => pauses);
    const stored = async (at: object) => (await t.engine.store.get(at)).value;
    expect(await stored(key)).toMatchObject({ more: 3, last: { outcome: "settled" } });
    expect(await stored({ ...key, partition: "history/h" })).toMatchObject({
      more: 4,
      decisions: [{}, { more: 2, entries: [{ more: 1 }] }],
    });
    expect((await readHistory(t.engine.store, "h", refTo("one")))[1]).toEqual(newer);
    expect(await stored({ partition: "control", id: "pauses" })).toMatchObject({
      more: 6,
      handlers: { other: { until: 5 } },
    });
  });

  it("has only words that format 1 knows, and reads back exactly", async () => {
    const t = virtualEngine([keepingState]);
    const last = {
      ...summary,
      outcome: "blocked",
      entries: [{ type: "effect", object: refTo("one"), reason: "" }],
    };
    await writeRecord(t.engine, key, { ...base, last } as any);
    expect((await t.engine.store.get(key)).value.last).toMatchObject({
      outcome: "paused",
      entries: [{ type: "info" }],
    });
    expect((await t.checkpoint("one"))?.last).toEqual(last);
  });

  it("is never written if it could not be read", async () => {
    const t = virtualEngine([keepingState]);
    await expect(writeRecord(t.engine, key, { ...base, version: Number.NaN } as any)).rejects.toThrow(
      "its version is not valid",
    );
    expect(await t.engine.store.get(key)).toBeUndefined();
  });
});

describe("the rate limit", () => {
  const slow = { settings: { requestsPerSecond: 1, deletesPerHour: 100 } };

  it.each([undefined, 2])("gets 100 objects done at one call a second (instances: %s)", async (instances) => {
    const t = virtualEngine([deleter], { ...slow, instances });
    for (const name of names(100)) t.put(name);
    await t.runFor(205_000);
    expect([t.objects.size, t.reports.filter(({ timedOut }) => timedOut)]).toEqual([0, []]);
    expect(t.calls("delete")[99]!.at).toBeGreaterThan(190_000 / (instances ?? 1));
  });

  it("sends none of the waiting writes after pause has returned, and charges none", async () => {
    const allAtOnce = async (map: any) => {
      await new Promise((go) => waiting.engine.clock.after(20_000 - waiting.time.elapsed, go));
      return { actions: [remove(map, "x")] };
    };
    const waiting = virtualEngine([aHandler("h", allAtOnce)], slow);
    for (const name of names(10)) waiting.put(name);
    await waiting.runFor(20_100);
    let returnedAt = 0;
    void pause(waiting.engine).then(() => (returnedAt = waiting.time.elapsed));
    await waiting.runFor(MINUTE);
    expect(waiting.calls("delete").filter(({ at }) => at >= returnedAt)).toEqual([]);
    expect(waiting.objects.size).toBeGreaterThan(4);
    expect(await spent(waiting)).toBe(10 - waiting.objects.size);
  });

  it("is named when one reconcile needs more calls than its deadline allows", async () => {
    const greedy = aHandler("h", async (map, { cluster }) => {
      for (const _ of names(40)) await cluster.get(greedy.for, map.metadata);
    });
    const t = virtualEngine([greedy], slow);
    t.put("one");
    await t.runFor(30_100);
    expect((await t.checkpoint("one"))?.error?.message).toContain("limits.requestsPerSecond");
  });
});

describe("the deletion budget", () => {
  it.each([400, 403, 429, 500])(
    "is not spent by 60 deletions that the server answers with %i",
    async (status) => {
      const t = virtualEngine([deleter]);
      t.intercept = (verb, name) =>
        verb === "delete" && name.startsWith("n") && failWith(new ApiError(status, "the webhook"));
      for (const name of names(60)) t.put(name);
      await t.runFor(10_000);
      t.put("other");
      await t.runFor(100);
      expect([t.objects.has("other"), await spent(t)]).toEqual([false, 1]);
    },
  );

  it("keeps one charge for a deletion that may have happened, even if the next try is refused", async () => {
    const t = virtualEngine([deleter]);
    t.intercept = (verb) =>
      verb === "delete" &&
      failWith(t.calls("delete").length < 4 ? new Error("no reply") : new ApiError(403, "no"));
    t.put("one");
    await t.runFor(MINUTE);
    expect([t.calls("delete").length > 5, await spent(t)]).toEqual([true, 1]);
  });

  it("is a handler's own where it has a limit", async () => {
    const only = (name: string) =>
      aHandler(name, deleter.reconcile, { concerns: ({ metadata }: any) => metadata.name.startsWith(name) });
    const t = virtualEngine([only("own"), only("shared")], {
      settings: { deletesPerHour: 2 },
      limits: { own: { deletesPerHour: 4 } },
    });
    for (const name of [...names(6, "own"), ...names(6, "shared")]) t.put(name);
    await t.runFor(1000);
    expect([await spent(t, "own"), await spent(t), t.objects.size]).toEqual([4, 2, 6]);
    expect((await t.checkpoint("own5"))?.last?.message).toContain("limits.handlers.own.deletesPerHour");
    expect(await readStatus(t.engine)).toMatchObject({
      budget: { limit: 2, spent: 2 },
      handlers: [{ budget: { limit: 4, spent: 4 } }, { budget: undefined }],
    });
  });
});

describe("a slot", () => {
  const roller = aHandler(
    "h",
    (map, { slots }) => ({
      ...setting("new")(map),
      slot: map.data?.value !== "new" || slots.own ? {} : undefined,
    }),
    { slots: () => 1 },
  );
  const holders = async (t: any) =>
    (await readSlots(t.engine.store, "h")).holders.map(({ object }: any) => object.name);

  it.each([
    { first: new ApiError(504, "timed out"), keptAfter: 30_000 },
    { first: new Error("no reply"), keptAfter: 30_000 },
    { first: new ApiError(500, "the webhook timed out"), keptAfter: 0 },
  ])(
    "is freed once a patch that ended in $first.message is known not to have landed",
    async ({ first, keptAfter }) => {
      const t = virtualEngine([roller]);
      t.intercept = (verb, name) =>
        verb === "patch" &&
        name === "denied" &&
        failWith(t.calls("patch").length === 1 ? first : new ApiError(403, "no"));
      t.put("denied");
      await t.runFor(100);
      t.put("next");
      await t.runFor(keptAfter);
      if (keptAfter > 0) expect(await holders(t)).toEqual(["denied"]);
      await t.runFor(MINUTE);
      expect([await holders(t), t.objects.get("next").data]).toEqual([["next"], { value: "new" }]);
    },
  );

  it("is freed although the clock steps back while its patch may be in flight", async () => {
    const t = virtualEngine([roller]);
    t.intercept = (verb) =>
      verb === "patch" &&
      failWith(t.calls("patch").length === 1 ? new Error("no reply") : new ApiError(403, "no"));
    t.put("denied");
    await t.runFor(100);
    t.time.offset -= 60 * MINUTE;
    await t.runFor(10 * MINUTE);
    expect(await holders(t)).toEqual([]);
  });

  it.each([
    { write: "was refused", mayHaveLanded: false },
    { write: "may have landed", mayHaveLanded: true },
  ])("is left to the next reconcile by one that timed out, and whose write $write", async (row) => {
    const t = virtualEngine([roller]);
    const decision: any = {
      slot: {},
      actions: [{ verb: "patch", ref: refTo("one"), reason: "roll", patch: {} }],
    };
    const begin = async () => {
      const slot = new Slot(t.engine, t.engine.settings.handlers[0], {
        handler: "h",
        object: refTo("one"),
        shard: "a",
      });
      await slot.readPool();
      await slot.takeFor(decision, false);
      return slot;
    };
    const timedOut = await begin();
    await begin();
    const before = await readSlots(t.engine.store, "h");
    await timedOut.afterFailedFirstWrite(decision, row.mayHaveLanded);
    expect(await holders(t)).toEqual(["one"]);
    expect(await readSlots(t.engine.store, "h")).toEqual(before);
  });

  it("comes back from an object that is ours for nothing else, after a terminal error", async () => {
    const reconcile = ({ data }: any) => {
      if (data.step === "broken") throw new TerminalError("beyond repair");
      return data.step === "rolling" ? { slot: {} } : {};
    };
    const concerns = ({ metadata }: any) => metadata.labels?.wanted !== "no";
    const t = virtualEngine([aHandler("h", reconcile, { slots: () => 1, concerns })]);
    t.put("one", { data: { step: "rolling" } });
    await t.runFor(100);
    t.put("one", { data: { step: "broken" }, metadata: { labels: { wanted: "no" } } });
    await t.runFor(MINUTE);
    expect(await holders(t)).toEqual(["one"]);
    // The forwarder knows nothing of slots, and so would not request it.
    t.objects.get("one").data.step = "done";
    await t.runFor(10 * MINUTE);
    expect(await holders(t)).toEqual([]);
  });

  it("is kept when the patch landed after all", async () => {
    const t = virtualEngine([roller]);
    t.intercept = (verb) =>
      verb === "patch" &&
      t.put("one", { data: { value: "new" } }) &&
      failWith(new ApiError(500, "stored, though"));
    t.put("one");
    await t.runFor(5 * MINUTE);
    expect(await holders(t)).toEqual(["one"]);
  });
});

describe("a hot loop", () => {
  it.each([
    {
      loop: "two handlers that fight",
      handlers: [aHandler("a", setting("a")), aHandler("b", setting("b"))],
      why: "undone",
      writers: ["a", "b"],
    },
    {
      loop: "a write of the time",
      handlers: [aHandler("a", (map, { now }) => setting(String(now))(map))],
      why: "echo",
      writers: ["a"],
    },
    {
      loop: "a requeueAfter in the past",
      handlers: [aHandler("a", () => ({ requeueAfter: -5 }))],
      why: "requeue",
      writers: ["a"],
    },
    {
      loop: "a later() in the past",
      handlers: [aHandler("a", (map) => ({ notes: [later(remove(map, "x"), 0)] }))],
      why: "requeue",
      writers: ["a"],
    },
  ])("is slowed and named: $loop", async ({ handlers, why, writers }) => {
    const t = virtualEngine(handlers);
    t.put("one");
    await t.runFor(2 * MINUTE);
    const before = t.reports.length;
    await t.runFor(2 * MINUTE);
    expect(t.reports.length - before).toBeGreaterThan(0);
    expect(t.reports.length - before).toBeLessThan(30);
    const [example] = (await readStatus(t.engine)).hotLoops.examples;
    expect({ ...example, writers: example?.writers.toSorted() }).toMatchObject({
      object: refTo("one"),
      why,
      writers,
    });
  });

  it("names another program, and ends when that stops", async () => {
    const t = virtualEngine([aHandler("a", setting("a"))]);
    for (let n = 0; n < 100; n++) {
      t.put("one", { data: { value: "theirs" } }, "argocd-controller");
      await t.runFor(100);
    }
    expect((await readStatus(t.engine)).hotLoops.examples).toMatchObject([
      { writers: ["a", "argocd-controller"] },
    ]);
    await t.runFor(MINUTE);
    expect([t.objects.get("one").data.value, (await readStatus(t.engine)).hotLoops.count]).toEqual(["a", 0]);
  });

  it.each([
    {
      work: "an object that changes quickly",
      manager: "user",
      reconcile: (map: any) => setting(map.data.input)(map),
      change: (n: number) => ({ input: `${n}` }),
    },
    {
      work: "usage that admission raises",
      manager: "kube-apiserver",
      reconcile: setting("49"),
      change: () => ({ value: "50" }),
    },
  ])("is not $work", async ({ manager, reconcile, change }) => {
    const t = virtualEngine([aHandler("a", reconcile)]);
    for (let n = 0; n < 60; n++) {
      t.put("one", { data: change(n) }, manager);
      await t.runFor(100);
    }
    expect(t.calls("patch")).toHaveLength(60);
  });

  it("is not a long job done in steps", async () => {
    const t = virtualEngine([
      aHandler("a", (_, { state = 0 }) => ({ state: state + 1, requeueAfter: state < 299 ? 0 : undefined })),
    ]);
    t.put("one");
    await t.runFor(5000);
    expect((await t.checkpoint("one"))?.state).toBe(300);
  });
});

describe("Retry-After", () => {
  it.each([
    { status: 429, verb: "get" },
    { status: 503, verb: "patch" },
  ])("on a $status to a $verb is waited out, however often the object changes", async ({ status, verb }) => {
    const t = virtualEngine([aHandler("h", setting("x"))]);
    t.intercept = (called, name) =>
      called === verb && name === "one" && failWith(new ApiError(status, "later", MINUTE));
    for (let second = 0; second < 130; second++) {
      t.put("one");
      await t.runFor(1000);
    }
    expect(t.calls(verb).map(({ at }) => Math.floor(at / 1000))).toEqual([0, 60, 120]);
    expect((await t.checkpoint("one"))?.claim).toBeUndefined();
  });

  it("is followed by a retry although the store's reply was lost, and the claim taken for lost", async () => {
    const t = virtualEngine([aHandler("h", setting("x"))]);
    t.intercept = (verb) =>
      verb === "patch" && t.calls("patch").length === 1 && failWith(new ApiError(429, "later", MINUTE));
    const { schedule } = t.engine.bus;
    t.engine.bus.schedule = async () => {};
    t.put("one");
    await t.runFor(1000);
    t.engine.bus.schedule = schedule;
    await t.engine.bus.publish([
      newRequest(t.engine, { handler: "h", object: refTo("one"), shard: "a" }, "lost-claim"),
    ]);
    await t.runFor(2 * MINUTE);
    expect(t.objects.get("one").data).toEqual({ value: "x" });
  });

  it("counts when the handler turns it into a failure of its own", async () => {
    const wrapping = aHandler("h", (_, { cluster }) =>
      cluster.get(wrapping.for, refTo("other")).catch(() => ({ failure: "could not count" })),
    );
    const t = virtualEngine([wrapping]);
    t.intercept = (_, name) => name === "other" && failWith(new ApiError(429, "later", MINUTE));
    t.put("one");
    await t.runFor(59_000);
    expect(t.reports).toHaveLength(1);
  });
});

it("comes back to a later() whose object was paused, though it does not watch that object", async () => {
  const due = aHandler("h", async (_, { cluster, now }) => {
    const other = await cluster.get(due.for, refTo("other"));
    const at = 1_800_000_010_000;
    if (other === undefined) return {};
    return now < at ? { notes: [later(remove(other, "old"), at)] } : { actions: [remove(other, "old")] };
  });
  const t = virtualEngine([due]);
  const metadata = { ...refTo("other"), uid: "other", resourceVersion: "1" };
  const other = { apiVersion: "v1", kind: "ConfigMap", metadata };
  t.objects.set("other", {
    ...other,
    metadata: { ...metadata, annotations: { "shardloop.dev/paused": "true" } },
  });
  t.put("one");
  await t.runFor(1000);
  t.objects.set("other", other);
  await t.runFor(2 * MINUTE);
  expect(t.objects.has("other")).toBe(false);
});

it("goes on with calls and timers when the clock steps back an hour", async () => {
  const t = virtualEngine([aHandler("h", () => ({ requeueAfter: 10_000 }))], {
    settings: { requestsPerSecond: 5 },
  });
  for (const name of names(20)) t.put(name);
  await t.runFor(2000);
  t.time.offset -= 60 * MINUTE;
  await t.runFor(33_000);
  expect(t.reports).toHaveLength(80);
});

it("keeps a wait as long as it was when the clock steps back and the bus cuts long delays short", async () => {
  const t = virtualEngine([aHandler("h", () => ({ requeueAfter: 5 * MINUTE }))]);
  const { schedule } = t.engine.bus;
  t.engine.bus.longestDelayMs = MINUTE;
  t.engine.bus.schedule = (timer: unknown, delayMs: number) => schedule(timer, Math.min(delayMs, MINUTE));
  t.put("a");
  await t.runFor(2000);
  t.time.offset -= 60 * MINUTE;
  await t.runFor(7 * MINUTE);
  expect(t.reports).toHaveLength(2);
});

it("lets another handler through a function's queue within two timeouts, behind 320 objects that hang", async () => {
  const t = virtualEngine([aHandler("hangs", () => new Promise(() => {})), aHandler("other", () => ({}))], {
    instances: 2,
  });
  for (const name of names(320))
    t.objects.set(name, { apiVersion: "v1", kind: "ConfigMap", metadata: { ...refTo(name), uid: name } });
  for (const name of names(320)) t.request("hangs", name);
  t.request("other", "n0");
  await t.runFor(MINUTE);
  expect(t.reports.filter(({ handler }) => handler === "other")).toMatchObject([{ outcome: "settled" }]);
  expect((await t.checkpoint("n319"))?.taken?.causes).toEqual(["changed"]);
});

it("runs no more of a batch at once than the handler's concurrency", async () => {
  const t = virtualEngine([aHandler("h", () => new Promise((go) => t.engine.clock.after(1000, go)))], {
    instances: 1,
    limits: { h: { concurrency: 3 } },
  });
  for (const name of names(9)) t.put(name);
  await t.runFor(2500);
  expect(t.reports).toHaveLength(6);
});

describe("an effect", () => {
  const withEffect = (run: (context: any) => unknown, options?: object) =>
    aHandler("h", (map) =>
      map.data ? {} : { actions: [effect("tell them", run, options), ...setting("told")(map).actions] },
    );

  it("runs in its place in the list, and is in the history", async () => {
    const patchesBefore: number[] = [];
    const t = virtualEngine([withEffect(() => patchesBefore.push(t.calls("patch").length))]);
    t.put("one");
    await t.runFor(100);
    expect(patchesBefore).toEqual([0]);
    expect(await readHistory(t.engine.store, "h", refTo("one"))).toMatchObject([
      { entries: [{ type: "effect", reason: "tell them", done: true }, { type: "patch" }] },
    ]);
  });

  it.each(["observe", "pause", "annotation"])("does not run under %s", async (how) => {
    let runs = 0;
    const t = virtualEngine([withEffect(() => runs++)], {
      limits: { h: { mode: how === "observe" ? how : "apply" } },
    });
    if (how === "pause") await changePauses(t.engine, () => ({ h: { at: 0 } }));
    t.put(
      "one",
      how === "annotation" ? { metadata: { annotations: { "shardloop.dev/paused": "true" } } } : {},
    );
    await t.runFor(100);
    expect([runs, (await t.checkpoint("one"))?.last?.entries[0]]).toEqual([
      0,
      { type: "effect", object: refTo("one"), reason: "tell them" },
    ]);
  });

  it("is aborted at the deadline, and nothing after it is made", async () => {
    const t = virtualEngine([
      withEffect(({ signal }) => new Promise((go) => signal.addEventListener("abort", go))),
    ]);
    t.put("one");
    await t.runFor(30_100);
    expect([t.reports[0].timedOut, t.calls("patch")]).toEqual([true, []]);
  });

  it("is charged each time that it deletes, but once for all the tries at one", async () => {
    let runs = 0;
    const drop = effect("drop a snapshot", () => ++runs < 5 && failWith(new Error("denied")), {
      deletes: true,
    });
    const t = virtualEngine([aHandler("h", () => ({ actions: [drop, drop, drop, drop] }))], {
      settings: { deletesPerHour: 3 },
    });
    t.put("one");
    await t.runFor(10_000);
    expect([runs, await spent(t), t.reports.at(-1).outcome]).toEqual([7, 3, "over-budget"]);
  });
});
