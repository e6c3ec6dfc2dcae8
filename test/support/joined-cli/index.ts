import { execFile } from "node:child_process";
import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { SHORT_LIVED } from "../node-flags.ts";

/** Makes the script that `spawnCli` starts, afresh for each run. Gives a function that removes it. */
export async function joinCli(): Promise<() => Promise<void>> {
  const directory = await mkdtemp(join(tmpdir(), "shardloop-joined-"));
  const script = join(directory, "cli.js");
  // V8 takes bytecode only under the flags that made it.
  await promisify(execFile)(process.execPath, [
    ...SHORT_LIVED,
    join(import.meta.dirname, "build.js"),
    script,
  ]);
  process.env.TEST_JOINED_CLI = script;
  return () => rm(directory, { recursive: true });
}
