import { expect, it } from "vitest";
import { handlerAccess } from "../../infra/template/handler-access.ts";
import { relativeTime } from "../../src/base/relative-time.ts";
import { namingCluster, withClusterNamed } from "../../src/base/suggested-commands.ts";
import { logFor } from "../../src/engine/fleet/fleet.ts";
import { kubectlFlags } from "../../src/ops/fleet/kubectl.ts";
import { describeDiscovery } from "../../src/ops/fleet/shared.ts";
import { fleetSettings, recordingLog } from "./support.ts";

it.each([
  ['Apply "shardloop manifests".', 'Apply "shardloop manifests --cluster eu".'],
  [
    "`shardloop plan`, then `shardloop reconcile --all`",
    "`shardloop plan --cluster eu`, then `shardloop reconcile --all --cluster eu`",
  ],
  ['"shardloop status --cluster us"'],
  ['"shardloop run", "shardloop resume" and "shardloop planet"'],
])("names the cluster in %s", (text, named = text) => {
  expect([namingCluster(text, "eu"), namingCluster(text, undefined)]).toEqual([named, text]);
});

it("names it in a cluster's log lines and reports, and leaves a saved manifest alone", () => {
  const [text, named] = ["`shardloop plan`", "`shardloop plan --cluster eu`"];
  const { log, lines } = recordingLog();
  logFor(log, "eu").warn({ error: text }, text);
  expect(lines).toEqual([{ cluster: "eu", error: named, message: named }]);
  expect(withClusterNamed([{ last: { message: text }, manifest: { message: text } }], "eu")).toEqual([
    { last: { message: named }, manifest: { message: text } },
  ]);
});

it.each([
  [{ context: "it's" }, undefined, "--context 'it'\\''s'"],
  [{ context: "c" }, "/flagged", "--kubeconfig /flagged --context c"],
  [{ kubeconfig: "/own file" }, "/flagged", "--kubeconfig '/own file'"],
  [{ inCluster: true as const }, "/flagged", "--context CONTEXT_OF_eu"],
  [{ eks: { name: "main", region: "eu-west-1" } }, undefined, "--context CONTEXT_OF_eu"],
])("never leaves kubectl to its current context for %j", (entry, flagged, flags) => {
  expect(kubectlFlags({ name: "eu", ...entry }, flagged)).toBe(flags);
});

it("names the handler whose iam function throws", () => {
  const settings = fleetSettings("prod", [{ name: "eu", context: "eu" }]);
  const [echo] = settings.handlers;
  const definition = { ...echo!.definition, iam: (options: any) => options.statements };
  expect(() => handlerAccess({ ...settings, handlers: [{ ...echo!, definition }] }, "reconcile")).toThrow(
    /^The iam function of echo threw: .* no options schema\.$/,
  );
});

it("words times and a failing discovery so that they cannot be misread", () => {
  expect([3637, 3697, 37].map((seconds) => relativeTime(0, seconds * 1000))).toEqual([
    "1h0m37s ago",
    "1h1m37s ago",
    "37s ago",
  ]);
  expect([0, 2].map((found) => describeDiscovery({ state: "failing", found, error: "denied" }))).toEqual([
    "is failing: denied",
    "is failing, so its last list of 2 is kept: denied",
  ]);
});
