import { afterAll, expect, it, onTestFinished } from "vitest";
import { settingsFor } from "../../src/engine/index.ts";
import { checkAdmission } from "../../src/ops/doctor/admission.ts";
import { probeUrl } from "../../src/ops/doctor/admission-probe.ts";
import { runWebhookAddress } from "../../src/runtime/webhook-address.ts";
import { isFor } from "../../src/webhook/ca-bundle.ts";
import { hostOf } from "../../src/webhook/configurations.ts";
import { webhookConfigurations } from "../../src/webhook/hooks.ts";
import { install, removeDirectories } from "../infra/support.ts";
import { startFleetFront } from "../support/fleet-front.ts";
import { sharedPlane, sharedPostgres } from "../support/servers.ts";
import {
  create,
  GUARD,
  outcomesDuring,
  removeHooks,
  startReplica,
  startService,
  untilEnforced,
} from "./support.ts";

afterAll(removeDirectories);

it("fails no review while one cluster grows into a fleet: first the replicas, then the webhooks", async () => {
  const [plane, postgres, service] = await Promise.all([sharedPlane(), sharedPostgres(), startService()]);
  const shop = await plane.createNamespace("shop");
  // The entry that has the installation's name is another cluster, and there the hooks only observe.
  const front = await startFleetFront([plane], ["renamed", "grown"]);
  onTestFinished(() => removeHooks(plane).then(front.stop));
  const keys = {
    cluster: { name: "grown" },
    handlers: { [GUARD]: {} },
    admission: { url: service.url, failurePolicy: "Fail" },
  };
  const clusters = [front.entries[0], { ...front.entries[1], mode: "observe" }];
  const [single, fleet] = await Promise.all([install(keys), install({ ...keys, clusters })]);
  const address = runWebhookAddress(single.config);
  const there = settingsFor(fleet.settings, fleet.settings.fleet!.clusters[0]!);
  const problems = async (settings = there, isFirst = true) =>
    (await checkAdmission(settings, address, plane.cluster, { isFirst }))
      .filter(({ status }) => status === "failed")
      .map(({ detail }) => detail);
  const options = { kubeconfig: plane.kubeconfig, service, store: postgres.url, drainMs: 200 };

  await plane.apply(webhookConfigurations(single.settings, address));
  const old = await startReplica(single, options);
  await untilEnforced(plane, shop);

  // The wrong order: the replica and doctor both say so.
  await plane.apply(webhookConfigurations(there, address));
  await expect.poll(() => create(plane, shop)).toContain("could not find the requested resource");
  expect(await problems()).toEqual([expect.stringContaining("where what is running has no hook")]);
  expect((await problems(single.settings))[0]).toContain("which this config does not answer");
  expect(old.logged("no hook has this path")).toMatchObject([
    { path: expect.stringContaining("/clusters/renamed/") },
  ]);
  await plane.apply(webhookConfigurations(single.settings, address));
  await untilEnforced(plane, shop);

  const outcomes = await outcomesDuring(plane, shop, async () => {
    const replica = await startReplica(fleet, options);
    await old.stop();
    await untilEnforced(plane, shop);
    expect(await problems()).toEqual([]);
    // Configurations that were printed without admission.url call the Service.
    const { chain } = await probeUrl(service.url);
    expect(isFor(chain[0]!, hostOf({ service: address.service }))).toBe(true);
    expect(await problems(there, false)).toHaveLength(2);
    await plane.apply(webhookConfigurations(there, address));
    expect(await problems(there, false)).toEqual([]);
    expect(replica.logged("no hook has this path")).toEqual([]);
  });
  expect(outcomes).toEqual(["seen"]);
  await untilEnforced(plane, shop);
});
