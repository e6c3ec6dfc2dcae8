import { spawnSync } from "node:child_process";
import { cpSync, mkdtempSync, readFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { open } from "lmdb";
import { expect, it, onTestFinished } from "vitest";
import { silentLogger } from "../../../src/engine/logger.ts";
import { readPauses } from "../../../src/engine/records/pause.ts";
import { listItems } from "../../../src/engine/store.ts";
import { LocalBus } from "../../../src/runtime/local/bus.ts";
import { lockDirectory } from "../../../src/runtime/local/lock.ts";
import { openLocalState } from "../../../src/runtime/local/open.ts";
import { closeAfterTest, collect } from "../../kube/support.ts";
import { projectRoot } from "../../support/cli.ts";

function aDirectory() {
  const directory = mkdtempSync(join(tmpdir(), "shardloop-state-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  return directory;
}

async function aFilledDirectory(count: number) {
  const directory = aDirectory();
  const { store, close } = await openLocalState(directory);
  await Promise.all(
    Array.from({ length: count }, (_, n) =>
      store.put({ partition: "p", id: `${n}` }, { value: "x".repeat(200), revision: "r" }),
    ),
  );
  await close();
  return directory;
}

it("lists across pages", async () => {
  const { store } = closeAfterTest(await openLocalState(await aFilledDirectory(1001)));
  expect(new Set((await collect(listItems(store, "p"))).map(({ id }) => id)).size).toBe(1001);
});

it.each([
  { damage: "is not a database", apply: (file: string) => writeFileSync(file, "nonsense".repeat(5000)) },
  { damage: "was cut short", apply: (file: string) => truncateSync(file, 40_000) },
  {
    damage: "has overwritten pages",
    apply: (file: string) => writeFileSync(file, readFileSync(file).fill(0xab, 40_000)),
  },
])("names the directory and the remedy when its file $damage", async ({ apply }) => {
  const directory = aDirectory();
  cpSync(await aFilledDirectory(1000), directory, { recursive: true });
  apply(join(directory, "store.mdb"));
  await expect(openLocalState(directory)).rejects.toThrow(
    /The store in .* is damaged.*Move the directory aside/,
  );
});

it.each([
  { record: { format: 2, handlers: {} }, message: /written by a newer shardloop.*Upgrade/ },
  { record: { format: 1, handlers: "?" }, message: /control pauses is damaged/ },
])("refuses to guess at the record $record", async ({ record, message }) => {
  const { store } = closeAfterTest(await openLocalState(aDirectory()));
  await store.put({ partition: "control", id: "pauses" }, { value: record, revision: "r" });
  await expect(readPauses(store)).rejects.toThrow(message);
});

it("says that the disk is full, stays alive, and keeps what it had", () => {
  const script = `
    const { openLocalState } = await import(process.argv[1]);
    const { store } = await openLocalState(process.argv[2]);
    try {
      for (let n = 0; ; n++) await store.put({ partition: "p", id: String(n) }, { value: "x".repeat(9000), revision: "r" });
    } catch (error) {
      console.log(error.message, (await store.get({ partition: "p", id: "0" })).value.length);
    }`;
  const module = join(projectRoot, "dist/src/runtime/local/open.js");
  const limited = [
    "-c",
    'ulimit -f 800; exec "$@"',
    "sh",
    process.execPath,
    "--input-type=module",
    "-e",
    script,
    module,
    aDirectory(),
  ];
  expect(spawnSync("sh", limited, { encoding: "utf8" })).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/free some space\. 9000/),
  });
});

it.each(["short", "long".repeat(30)])(
  "lets one of several starters lock a directory with a %s path",
  async (name) => {
    const directory = join(aDirectory(), name);
    const { store } = closeAfterTest(await openLocalState(directory));
    const tries = await Promise.allSettled([1, 2, 3].map(() => lockDirectory(store, directory)));
    const unlocks = tries.flatMap((result) => (result.status === "fulfilled" ? [result.value] : []));
    expect(unlocks).toHaveLength(1);
    await unlocks[0]!();
    await (await lockDirectory(store, directory))();
  },
);

it("keeps a rejected request as a dead letter until it is redriven", async () => {
  const { journal } = closeAfterTest(await openLocalState(aDirectory()));
  const bus = new LocalBus(journal, [{ name: "a", concurrency: 1 }], silentLogger);
  const outcomes = ["retry", "rejected", "done"] as const;
  const redelivered: boolean[] = [];
  await bus.start(() => async (delivery) => outcomes[redelivered.push(delivery.redelivered) - 1]!);
  const object = { group: "", kind: "Node", name: "n" };
  await journal.publish([
    { format: 1, cluster: "c", shard: "a", handler: "h", object, cause: "manual", at: 1 },
  ]);
  await expect.poll(() => journal.depth("a")).toEqual({ backlog: 0, deadLetters: 1 });
  expect(await journal.redrive("a", "another cluster")).toBe(0);
  expect(await journal.redrive("a", "c")).toBe(1);
  await expect.poll(() => journal.depth("a")).toEqual({ backlog: 0, deadLetters: 0 });
  expect(redelivered).toEqual([false, true, false]);
  await bus.drain();
});

it("lists across pages that end on ids too long for LMDB", async () => {
  const { store } = closeAfterTest(await openLocalState(aDirectory()));
  const ids = Array.from({ length: 501 }, (_, n) => "r".repeat(2500) + n).sort();
  await Promise.all(ids.map((id) => store.put({ partition: "p", id }, { value: 1, revision: "r" })));
  expect((await collect(listItems(store, "p"))).map(({ id }) => id).sort()).toEqual(ids);
});

it("reads an item under the longest key that LMDB takes, stored as it is", async () => {
  const [directory, id] = [aDirectory(), "r".repeat(1976)];
  const root = open({ path: join(directory, "store.mdb"), noSubdir: true });
  const rows = root.openDB({ name: "items", keyEncoding: "binary", encoding: "string" });
  expect(() => rows.putSync(Buffer.from(`p\0${id}r`), "")).toThrow(/key size/i);
  rows.putSync(Buffer.from(`p\0${id}`), '{"value":1,"revision":"r"}');
  await root.close();
  const { store } = closeAfterTest(await openLocalState(directory));
  expect(await store.get({ partition: "p", id })).toEqual({ id, value: 1, revision: "r" });
});
