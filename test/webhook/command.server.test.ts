import { copyFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, it, onTestFinished } from "vitest";
import { parseAllDocuments } from "yaml";
import { freePort } from "../../src/testing/servers.ts";
import { newDirectory, removeDirectories, writeConfig } from "../infra/support.ts";
import { runCli, spawnCli } from "../support/cli.ts";
import { sharedPlane } from "../support/servers.ts";
import { GUARD, removeHooks, untilEnforced } from "./support.ts";

afterAll(removeDirectories);

it("is called through its Service's name, with the printed flag and RBAC", async () => {
  const [plane, port] = await Promise.all([sharedPlane(), freePort()]);
  const shop = await plane.createNamespace("shop");
  const cwd = newDirectory();
  copyFileSync(GUARD, join(cwd, "guard.ts"));
  const admission = { failurePolicy: "Fail", allowFrom: ["127.0.0.1/32"] };
  writeConfig({ handlers: { "./guard.ts": {} }, admission }, cwd);
  const printed = await runCli(["manifests", "--run", "--image", "example.com/loops:1"], { cwd });
  const manifests = parseAllDocuments(printed.stdout).map((document) => document.toJS());
  const named = (kind: string) => manifests.findLast((one) => one.kind === kind);
  const [container] = named("Deployment").spec.template.spec.containers;
  const flag = container.args.find((arg: string) => arg.startsWith("--admission"));

  // With no kube-proxy, the Service must lead to this machine before any hook names it.
  named("Service").spec = { type: "ExternalName", externalName: "127.0.0.1" };
  for (const { webhooks = [] } of manifests)
    for (const { clientConfig } of webhooks) clientConfig.service.port = port;
  onTestFinished(() => removeHooks(plane));
  await plane.apply(manifests);
  const kubeconfig = await plane.kubeconfigForServiceAccount("shardloop", "shardloop-prod-run");
  const args = ["run", flag.replace(":9443", `127.0.0.1:${port}`), "--admission-drain=0s"];
  const running = spawnCli(args, { cwd, kubeconfig });
  await expect.poll(() => running.stderr).toContain("serving admission");
  await untilEnforced(plane, shop);
  const { code, stderr } = await running.stop();
  expect(stderr).not.toMatch(/"level":"error"|PRIVATE KEY/);
  expect(code).toBe(0);
});
