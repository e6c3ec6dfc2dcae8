import { existsSync, mkdirSync, readdirSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, expect, it } from "vitest";
import { ConfigMap } from "../../src/api/index.ts";
import type { ControlPlane } from "../../src/testing/index.ts";
import { sharedPlane } from "../support/servers.ts";
import { aProject } from "./project.ts";

let plane: ControlPlane;
beforeAll(async () => {
  plane = await sharedPlane();
});

const HANDLER = `
  import { allow, ConfigMap, defineHandler, patch } from "shardloop";
  import { mark } from "./mark.ts";
  export default defineHandler({
    name: "marker", for: ConfigMap, permissions: [allow(ConfigMap, "patch")],
    reconcile: (map) => ({ actions: [patch(map, { data: { mark: mark(map) } }, "it needs a mark")] }),
  });`;
const marking = (body: string) => `export const mark = (map) => { ${body} };`;

async function aMarker(mode: string) {
  const config = { mode, handlers: { "./marker.ts": {} } };
  const project = await aProject(plane, config);
  const write = (name: string, text: string) => writeFileSync(join(project.cwd, name), text);
  write("marker.ts", HANDLER);
  write("mark.ts", marking('return "one"'));
  await project.add("ConfigMap", { name: "web" });
  return { ...project, write, config };
}

it("observes, and follows each save through errors", async () => {
  const { cwd, namespace, write, spawn, markOf, config } = await aMarker("apply");
  const dev = spawn(["dev"]);
  const prints = (text: string) => expect.poll(() => dev.stdout).toContain(text);
  await prints(`~ patch ConfigMap/${namespace}/web  (marker)  [observe mode: not written]
      it needs a mark
      + data.mark: "one"`);

  // As many editors save.
  write("mark.ts.tmp", marking("return map.metadata.name"));
  renameSync(join(cwd, "mark.ts.tmp"), join(cwd, "mark.ts"));
  await prints('+ data.mark: "web"');

  write("mark.ts", 'export { mark } from "./lib/mark";');
  await expect
    .poll(() => dev.stderr)
    .toMatch(/mark.ts:1:\d+: Could not resolve.*\nThe last good build is still running/);
  await plane.cluster.create(ConfigMap, {
    apiVersion: "v1",
    kind: "ConfigMap",
    metadata: { namespace, name: "late" },
  });
  await prints('+ data.mark: "late"');

  mkdirSync(join(cwd, "lib"));
  write("lib/mark.ts", marking('console.log("spinning"); for (;;);'));
  await prints("spinning");
  write("lib/mark.ts", marking('throw new Error("no mark")'));
  await expect.poll(() => dev.stdout).toMatch(/x ConfigMap\/.*\/web .*\n +lib\/mark.ts:1:\d+: no mark/);

  write("shardloop.yaml", JSON.stringify({ ...config, namespaces: { include: ["default"] }, shard: [] }));
  await expect.poll(() => dev.stderr).toMatch(/error: shardloop.yaml:1:\d+: shard: /);

  expect(await dev.stop("SIGINT")).toMatchObject({ code: 0 });
  expect(await markOf("web")).toBeUndefined();
  expect(readdirSync(cwd)).not.toContain(".shardloop");
  expect(existsSync(/--state-dir (.*)/.exec(dev.stderr)![1]!)).toBe(false);
});

it("applies when told to, beside a run in the same folder", async () => {
  const { write, run, spawn, markOf } = await aMarker("observe");
  const real = await run();
  const dev = spawn(["dev", "--apply", "-o", "json"]);
  await expect.poll(() => dev.stdout).toContain("\n");
  expect(JSON.parse(dev.stdout.split("\n")[0]!).changes).toMatchObject([{ verb: "patch", done: true }]);
  write("mark.ts", marking('return "two"'));
  await expect.poll(() => markOf("web")).toBe("two");
  expect(await Promise.all([dev.stop(), real.stop()])).toMatchObject([{ code: 0 }, { code: 0 }]);
});

it("ends if no edit could make it start", async () => {
  const { cli } = await aMarker("observe");
  expect(await cli(["dev"], { kubeconfig: plane.kubeconfigFor("nobody") })).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("403"),
  });
});

it("runs a policy over what exists, and installs no webhook in a real cluster", async () => {
  const { cwd, namespace, spawn, add } = await aProject(plane, { handlers: { "./named.ts": {} } });
  const policy = `import { ConfigMap, defineAdmission } from "shardloop";
    export default defineAdmission({ name: "named", for: ConfigMap, validate: () => ({ deny: "too short" }) });`;
  writeFileSync(join(cwd, "named.ts"), policy);
  await add("ConfigMap", { name: "a" });
  const dev = spawn(["dev", "--apply"]);

  await expect
    .poll(() => dev.stdout)
    .toContain(`Refused at admission\n  ! ConfigMap/${namespace}/a  (named)\n      too short`);
  const path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
  expect(await plane.request("GET", path)).toMatchObject({ items: [] });
  expect(await dev.stop("SIGINT")).toMatchObject({ code: 0 });
});
