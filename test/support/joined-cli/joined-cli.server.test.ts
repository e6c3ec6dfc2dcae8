import { mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it } from "vitest";
import { spawnCli } from "../cli.ts";
import { sharedPlane } from "../servers.ts";

const BAD_SELECTOR = {
  apiVersion: "quota.openshift.io/v1",
  kind: "ClusterResourceQuota",
  metadata: { name: "team" },
  spec: {
    selector: { labels: { matchExpressions: [{ key: "team", operator: "In" }] } },
    quota: { hard: { pods: "1" } },
  },
};

// The engine knows a TerminalError by its class.
it.each([
  { asShipped: false, program: "joined-cli/shardloop.js" },
  { asShipped: true, program: "bin/shardloop.js" },
])("gives a built-in handler the engine's copy of the API in $program", async ({ asShipped, program }) => {
  const plane = await sharedPlane();
  await plane.apply([
    new URL("../../../examples/crds/clusterresourcequotas.yaml", import.meta.url),
    BAD_SELECTOR,
  ]);
  const cwd = mkdtempSync(join(plane.directory, "project-"));
  writeFileSync(join(cwd, "shardloop.yaml"), "handlers: { cluster-quota: {} }");

  const running = spawnCli(["run"], { cwd, kubeconfig: plane.kubeconfig, asShipped });

  expect(running.child.spawnargs.join(" ")).toContain(program);
  await expect.poll(() => running.stderr).toContain("needs at least one value");
  expect(running.stderr).toContain('"outcome":"terminal"');
});
