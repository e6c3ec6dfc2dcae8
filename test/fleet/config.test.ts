import { dirname, isAbsolute } from "node:path";
import { expect, it, onTestFinished, vi } from "vitest";
import { installationConfig } from "../../src/engine/config-fingerprint.ts";
import { newRequest, settingsFor } from "../../src/engine/index.ts";
import { connectKubeconfig } from "../../src/kube/auth/kubeconfig.ts";
import { connectorFor } from "../../src/runtime/connect.ts";
import { project, refusalOf, settingsOf } from "../config/support.ts";

const HANDLERS = "handlers: { hpa-cleanup: {} }\n";
const EKS = "eks: { name: main, region: ap-south-1 }";

it.each([
  ["clusters: []", "The list is empty"],
  [
    "clusters: [{ name: a, context: a }, { name: a, context: b }]",
    'clusters[1].name: Two clusters are named "a"',
  ],
  ["clusters: [{ name: a/b, context: a }]", "cannot name a cluster"],
  ["clusters: [{ name: a }]", "clusters[0]: Say how to reach this cluster"],
  [`clusters: [{ name: a, context: a, ${EKS} }]`, "says twice how to reach"],
  ['clusters: [{ name: a, context: a, labels: { wave: "1,2" } }]', "cannot be the value of a label"],
  [
    'clusters: [{ name: a, eks: { name: m, region: eu-west-1, roleArn: "arn:aws:iam::111122223333:role/*" } }]',
    "Write it like arn:aws:iam",
  ],
  ["cluster: { context: a }\nclusters: [{ name: a, context: a }]", "cluster.context: In a fleet"],
  ["limits: { fleetDeletesPerHour: 5 }", "limits.fleetDeletesPerHour: This is for a fleet"],
  [
    "limits: { handlers: { hpa-cleanup: { clusterSelector: wave=1 } } }",
    "clusterSelector: This is for a fleet",
  ],
  ["discovery: { eks: { tags: {}, regions: [eu-west-1] } }", "Give a tag"],
  [
    `clusters: ${JSON.stringify(Array.from({ length: 501 }, (_, n) => ({ name: `c${n}`, context: "c" })))}`,
    "at most 500 clusters",
  ],
])("refuses mistake %#", async (text, said) => {
  expect((await refusalOf(HANDLERS + text)).join("\n")).toContain(said);
});

it("takes a kubeconfig's path from the config file, and gives the fleet five clusters' budget", async () => {
  const { fleet } = await settingsOf(
    `${HANDLERS}clusters: [{ name: us, kubeconfig: ./us.yaml }]\nlimits: { deletesPerHour: 7 }`,
  );
  const path = fleet!.clusters[0]!.kubeconfig!;
  expect([isAbsolute(path), path]).toEqual([true, expect.stringMatching(/shardloop config #\w+\/us\.yaml$/)]);
  expect(fleet!.deletesPerHour).toBe(35);
});

it("lets a cluster's mode lower a handler's, and never raise it", async () => {
  const [applying, observing] = await Promise.all(
    ["apply", "observe"].map((mode) => settingsOf(`${HANDLERS}mode: ${mode}`)),
  );
  expect(settingsFor(applying!, { name: "a", mode: "observe" }).handlers[0]!.mode).toBe("observe");
  expect(settingsFor(observing!, { name: "a", mode: "apply" }).handlers[0]!.mode).toBe("observe");
});

it("asks for every object again only if a handler can see that its cluster has changed", async () => {
  const alone = await settingsOf(HANDLERS);
  const fleet = await settingsOf(`${HANDLERS}clusters: [{ name: default, context: a }]`);
  const entries = [{ name: "default" }, { name: "eu" }, { name: "default", labels: { wave: "1" } }];
  const isSame = entries.map(
    (entry) => installationConfig(settingsFor(fleet, entry)) === installationConfig(alone),
  );
  expect(isSame).toEqual([true, false, false]);
  const address = { handler: "h", shard: "s", object: { group: "", kind: "K", name: "n" } };
  expect(
    newRequest({ settings: alone, clock: { now: () => 1 } as any }, address, "changed"),
  ).not.toHaveProperty("fleet");
});

it("chooses a context by the flag, then the config, and never guesses one for a fleet", async () => {
  const contexts = ["current", "configured", "flagged"];
  const kubeconfig = project(
    JSON.stringify({
      "current-context": "current",
      contexts: contexts.map((name) => ({ name, context: { cluster: "c" } })),
      clusters: [{ name: "c", cluster: { server: "https://127.0.0.1:1" } }],
    }),
  );
  const alone: any = { config: { cluster: { context: "configured" } }, settings: {} };
  const fleet: any = { config: { cluster: {} }, settings: { fleet: {} } };
  expect((await connectorFor({ kubeconfig }, alone)(undefined)).context).toBe("configured");
  expect((await connectorFor({ kubeconfig, context: "flagged" }, alone)(undefined)).context).toBe("flagged");
  expect(() => connectorFor({ context: "flagged" }, fleet)).toThrow("--context cannot choose for a fleet");
  await expect(connectorFor({ kubeconfig }, fleet)({ name: "undiscovered" })).rejects.toMatchObject({
    code: "CLUSTER_NOT_FOUND",
  });
});

it("takes inCluster to mean the pod's own account, and never a kubeconfig", async () => {
  const kubeconfig = project('{ "current-context": "other" }');
  const options = {
    inCluster: true,
    serviceAccountDirectory: dirname(kubeconfig),
    env: { KUBECONFIG: kubeconfig },
  };
  await expect(connectKubeconfig(options)).rejects.toThrow("inCluster works only in a pod");
  const env = { ...options.env, KUBERNETES_SERVICE_HOST: "127.0.0.1", KUBERNETES_SERVICE_PORT: "1" };
  await expect(connectKubeconfig({ ...options, env })).rejects.toThrow(/service account.*ca\.crt/);
});

it("never lets --kubeconfig stand in for an inCluster entry", async () => {
  vi.stubEnv("KUBERNETES_SERVICE_HOST", undefined);
  onTestFinished(() => void vi.unstubAllEnvs());
  const fleet: any = { config: { cluster: {} }, settings: { fleet: {} } };
  const connect = connectorFor({ kubeconfig: project('{ "current-context": "other" }') }, fleet);
  await expect(connect({ name: "home", inCluster: true })).rejects.toThrow("inCluster works only in a pod");
});
