import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { connect } from "node:net";
import { expect, it, onTestFinished } from "vitest";
import { freePort, ServerGroup } from "../../src/testing/servers.ts";

// A port tells whether a server lives: an orphan's pid can linger where nothing reaps it.
const isListening = (port: number) =>
  new Promise<boolean>((resolve) => {
    const socket = connect(port, "127.0.0.1", () => resolve(true)).on("error", () => resolve(false));
    socket.end();
  });

it.each([
  { how: "Ctrl-C", end: (pid: number) => process.kill(-pid, "SIGINT") },
  { how: "kill -9", end: (pid: number) => process.kill(pid, "SIGKILL") },
  { how: "running out of work", end: undefined },
])("cleans up when its process ends by $how", async ({ end }) => {
  const port = await freePort();
  const program = `
    import { ServerGroup } from ${JSON.stringify(new URL("../../dist/src/testing/servers.js", import.meta.url))};
    const group = new ServerGroup();
    group.start("web", process.execPath, ["-e", "net.createServer().listen(${port}, '127.0.0.1')"]);
    console.log(group.directory);
    process.stdin.resume();`;
  const parent = spawn(process.execPath, ["--input-type=module", "-e", program], { detached: true });
  onTestFinished(() => void parent.kill("SIGKILL"));
  const directory = String(await once(parent.stdout, "data")).trim();
  await expect.poll(() => isListening(port)).toBe(true);
  expect(existsSync(directory)).toBe(true);

  if (end) end(parent.pid!);
  else parent.stdin.end();

  await expect.poll(() => isListening(port)).toBe(false);
  await expect.poll(() => existsSync(directory)).toBe(false);
});

it("stops waiting when it is aborted, and starts nothing after stop", async () => {
  const group = new ServerGroup();
  const aborted = AbortSignal.abort(new Error("enough"));

  await expect(group.waitUntil("nothing", async () => false, aborted)).rejects.toThrow("enough");
  expect(() => group.start("ghost", "/nonexistent", [])).toThrow("/nonexistent could not be run");
  await group.stop();
  expect(() => group.start("late", process.execPath, [])).toThrow("after stop()");
});
