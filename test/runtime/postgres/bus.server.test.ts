import { beforeAll, describe, expect, it, onTestFinished } from "vitest";
import type { Delivery, DeliveryOutcome } from "../../../src/engine/index.ts";
import { subqueueOf } from "../../../src/runtime/postgres/bus/subqueue.ts";
import type { TicketOptions } from "../../../src/runtime/postgres/bus/tickets.ts";
import { openPostgres } from "../../../src/runtime/postgres/open.ts";
import { gate } from "../../engine/support.ts";
import { numbered } from "../../support/bulk.ts";
import type { Postgres } from "../../support/postgres.ts";
import { sharedPostgres } from "../../support/servers.ts";
import { aName, aRequest, connectionTo, openReplica } from "./support.ts";

let postgres: Postgres;
beforeAll(async () => {
  postgres = await sharedPostgres();
});

const workers = (concurrency: number) => ({ shards: [{ name: "a", concurrency }] });

/** An installation as a command sees it, to which replicas can be added. */
async function anInstallation() {
  const name = aName();
  const { bus, database, close } = await openPostgres(connectionTo(postgres.url), name);
  onTestFinished(close);
  const seen: Delivery[] = [];
  const table = `${database.schema}.messages`;
  return {
    bus,
    seen,
    names: () => seen.map(({ request }) => request.object.name),
    rows: async () => (await database.query(`SELECT FROM ${table}`)).length,
    update: (change: string) => database.query(`UPDATE ${table} SET ${change}`),
    async addReplica(
      options: Partial<TicketOptions>,
      handle = async (_: Delivery): Promise<DeliveryOutcome> => "done",
    ) {
      const consume = (delivery: Delivery) => {
        seen.push(delivery);
        return handle(delivery);
      };
      const replica = await openReplica(postgres.url, name, () => consume, options);
      onTestFinished(replica.close);
      return replica;
    },
  };
}

const many = (prefix: string, count: number, rest = {}) =>
  numbered(prefix, count).map((name) => aRequest(name, rest));

describe("fairness", () => {
  it("lets namespaces take turns, each in order of arrival", async () => {
    const t = await anInstallation();
    await t.bus.publish(many("noisy", 30));
    await t.bus.publish(many("quiet", 3, { namespace: "quiet" }));
    await t.addReplica(workers(1));
    await expect.poll(t.rows).toBe(0);
    expect(t.names().indexOf("quiet-2")).toBeLessThan(7);
    expect(t.names().filter((name) => name.startsWith("noisy"))).toEqual(numbered("noisy", 30));
  });

  it("puts changes before resync, which keeps one turn in five", async () => {
    const t = await anInstallation();
    await t.bus.publish(many("resync", 20, { cause: "resync" }));
    await t.bus.publish(many("change", 30));
    await t.addReplica(workers(1));
    await expect.poll(t.rows).toBe(0);
    expect(
      t
        .names()
        .slice(5, 30)
        .filter((name) => name.startsWith("resync")),
    ).toHaveLength(5);
  });

  it("keeps a handler that hangs from taking the worker that another frees", async () => {
    const t = await anInstallation();
    await t.bus.publish([...many("fine", 20), ...many("hangs", 20, { handler: "hangs" })]);
    let release = () => {};
    const hang = new Promise<DeliveryOutcome>((resolve) => {
      release = () => resolve("done");
    });
    await t.addReplica(workers(2), async ({ request }) => (request.handler === "hangs" ? hang : "done"));
    onTestFinished(release);
    await expect.poll(t.names).toEqual(expect.arrayContaining(numbered("fine", 20)));
  });
});

it("gives each request to one replica, none more than its concurrency, and keeps nothing afterwards", async () => {
  const t = await anInstallation();
  const running = [0, 0, 0];
  let open = () => {};
  const opened = new Promise<void>((resolve) => {
    open = resolve;
  });
  const [first] = await Promise.all(
    running.map((_, n) =>
      t.addReplica(workers(4), async () => {
        running[n]!++;
        await opened;
        return "done";
      }),
    ),
  );
  onTestFinished(open);
  await first!.bus.publish(many("web", 100));
  await expect.poll(() => running).toEqual([4, 4, 4]);
  expect(await t.bus.depth("a")).toEqual({ backlog: 100, deadLetters: 0 });
  open();
  await expect.poll(t.rows).toBe(0);
  expect(t.names().sort()).toEqual(numbered("web", 100).sort());
});

it("merges what waits for one object, which keeps its place", async () => {
  const t = await anInstallation();
  await t.bus.publish([
    aRequest("web", { parts: ["a"] }),
    aRequest("other"),
    aRequest("late", { cause: "resync" }),
  ]);
  await t.bus.publish([aRequest("web", { parts: ["b"], at: 2 }), aRequest("web", { parts: ["c"], at: 3 })]);
  await t.bus.publish([aRequest("late", { at: 4 })]);
  expect(await t.rows()).toBe(3);
  await t.addReplica(workers(1));
  await expect.poll(t.names).toEqual(["web", "other", "late"]);
  expect(t.seen.map(({ request }) => request)).toMatchObject([
    { parts: ["a", "b", "c"], at: 1, latestAt: 3 },
    {},
    { cause: "changed" },
  ]);
});

it("counts as a change what a change has joined, in either order", async () => {
  const t = await anInstallation();
  for (const causes of [
    ["listed", "changed"],
    ["overdue", "resync"],
  ]) {
    await t.bus.publish(causes.map((cause) => aRequest(`together-${causes[0]}`, { cause })));
    for (const cause of causes) await t.bus.publish([aRequest(`apart-${causes[0]}`, { cause })]);
  }
  await t.bus.publish([aRequest("apart-listed", { cause: "resync" })]);
  expect(await t.rows()).toBe(4);
  expect(await t.bus.subqueuesReadyIn(0)).toMatchObject([{ subqueue: subqueueOf(aRequest("any")) }]);
});

it("loses no part when publishers race for one object", async () => {
  const t = await anInstallation();
  await t.bus.publish([aRequest("web", { parts: [] })]);
  await Promise.all(numbered("part", 12).map((part) => t.bus.publish([aRequest("web", { parts: [part] })])));
  await t.addReplica(workers(1));
  await expect.poll(t.rows).toBe(0);
  expect(new Set(t.seen.flatMap(({ request }) => request.parts))).toEqual(new Set(numbered("part", 12)));
});

it("keeps one timer for an object, and lets no older one replace it", async () => {
  const t = await anInstallation();
  const timer = (version: number) => t.bus.schedule(aRequest("web", { cause: "timer", version }), 3_600_000);
  for (const version of [1, 2, 2, 3]) await timer(version);
  expect([await t.rows(), (await t.bus.depth("a")).backlog]).toEqual([1, 0]);
  expect(await t.bus.subqueuesReadyIn(15 * 60_000)).toHaveLength(1);
  await timer(2);
  await t.update("ready_at = now()");
  await t.addReplica(workers(1));
  await expect.poll(() => t.seen.map(({ request }) => request.version)).toContain(3);
});

it("offers again, marked, what a dead replica had taken, and holds on to what a live one has", async () => {
  const t = await anInstallation();
  await t.bus.publish([aRequest("web")]);
  await t.bus.take(subqueueOf(aRequest("web")), 1);
  expect((await t.bus.take(subqueueOf(aRequest("web")), 1)).taken).toBeUndefined();
  await t.update("ready_at = now()");
  const replica = await t.addReplica(workers(1), () => working.opened.then(() => "done"));
  const working = gate();
  await expect.poll(() => t.seen).toMatchObject([{ redelivered: true }]);

  await t.update("ready_at = now()");
  await expect.poll(() => replica.queues.subqueuesReadyIn(0)).toEqual([]);
});

it("retries, sets aside what is rejected or unreadable, and redrives", async () => {
  const t = await anInstallation();
  await t.bus.publish([aRequest("unreadable", { format: 2 }), aRequest("web")]);
  const outcomes: DeliveryOutcome[] = ["retry", "rejected", "done"];
  await t.addReplica(workers(1), async () => outcomes.shift()!);
  await expect.poll(() => t.bus.depth("a")).toEqual({ backlog: 0, deadLetters: 2 });
  expect(await t.bus.redrive("a", "another cluster")).toBe(0);
  expect(await t.bus.redrive("a", aRequest("web").cluster)).toBe(1);
  expect(await t.bus.redrive("a")).toBe(1);
  await expect.poll(t.rows).toBe(1);
  expect(t.seen.map(({ redelivered }) => redelivered)).toEqual([false, true, true]);
});

it("leaves other replicas their shards, and for a minute what its config lacks", async () => {
  const t = await anInstallation();
  await t.bus.publish([
    aRequest("theirs", { shard: "b" }),
    aRequest("new-shard", { shard: "c" }),
    aRequest("new-handler", { handler: "new" }),
    aRequest("new-namespace", { namespace: "new" }),
    aRequest("theirs-too", { shard: "b", namespace: "new" }),
    aRequest("ours"),
  ]);
  const namespaces = { include: ["shop"] };
  await t.addReplica({ only: ["a"], handlers: [{ definition: { name: "test" } }], namespaces });
  await expect.poll(t.rows).toBeLessThan(6);
  expect(t.names()).toEqual(["ours"]);
  await t.update("ready_at = ready_at - interval '61 s'");
  await expect.poll(t.rows).toBeLessThan(3);
  expect(t.names().sort()).toEqual(["new-handler", "new-namespace", "new-shard", "ours"]);
});
