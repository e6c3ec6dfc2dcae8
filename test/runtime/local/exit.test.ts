import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { openLocalState } from "../../../src/runtime/local/open.ts";
import { projectRoot } from "../../support/cli.ts";

const WRITES = {
  "a record": 'store.put({ partition: "p", id: "late" }, { value: 1, revision: "r" })',
  "the journal": 'journal.write([[journal.newKey("default", "dead"), {}]])',
  "a clean-up": "store.discardExpired()",
};

it.each(
  Object.entries(WRITES).flatMap(([what, write]) => [
    { what, write, exit: "exitSoon", ends: { status: 3, signal: null } },
    { what, write, exit: "process.exit", ends: { status: null, signal: "SIGKILL" } },
  ]),
)("ends at $exit while $what is being written, and loses nothing earlier", async ({ write, exit, ends }) => {
  const directory = mkdtempSync(join(tmpdir(), "shardloop-exit-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const script = `
    const { exitSoon } = await import("./dist/src/base/exit.js");
    const { openLocalState } = await import("./dist/src/runtime/local/open.js");
    const { store, journal } = await openLocalState(process.argv[1]);
    await store.put({ partition: "p", id: "early" }, { value: 1, revision: "r" });
    (async () => { for (;;) await ${write}; })();
    setImmediate(() => {
      // Meanwhile the writer thread begins, and waits for this one.
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 100);
      ${exit}(3);
    });`;

  const { status, signal } = spawnSync(process.execPath, ["--input-type=module", "-e", script, directory], {
    cwd: projectRoot,
    timeout: 20_000,
  });

  expect({ status, signal }).toEqual(ends);
  const { store, close } = await openLocalState(directory);
  onTestFinished(close);
  expect(await store.get({ partition: "p", id: "early" })).toMatchObject({ value: 1 });
});
