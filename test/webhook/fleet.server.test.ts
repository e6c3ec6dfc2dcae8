import { afterAll, expect, it, onTestFinished } from "vitest";
import { settingsFor } from "../../src/engine/index.ts";
import { runWebhookAddress } from "../../src/runtime/webhook-address.ts";
import { webhookConfigurations } from "../../src/webhook/hooks.ts";
import { install, newDirectory, removeDirectories } from "../infra/support.ts";
import { startFleetFront } from "../support/fleet-front.ts";
import { sharedPlane } from "../support/servers.ts";
import { create, GUARD, removeHooks, startReplica, startService, trusted, untilEnforced } from "./support.ts";

afterAll(removeDirectories);

it("serves each cluster of a fleet under its own path and in its own mode, while another is out of reach", async () => {
  const [plane, service] = await Promise.all([sharedPlane(), startService()]);
  const shop = await plane.createNamespace("shop");
  const front = await startFleetFront([plane], ["eu", "us", "away"]);
  onTestFinished(() => removeHooks(plane).then(front.stop));
  const [eu, us, away] = front.clusters;
  const installation = await install({
    clusters: front.entries.map((entry) => (entry.name === "us" ? { ...entry, mode: "observe" } : entry)),
    limits: { reconcileTimeout: "6s" },
    handlers: { [GUARD]: {} },
    admission: { url: service.url, failurePolicy: "Fail" },
  });
  const { settings, config } = installation;
  const address = runWebhookAddress(config);
  const hooksOf = (index: number) =>
    webhookConfigurations(settingsFor(settings, settings.fleet!.clusters[index]!), address);
  // One control plane stands for them all, so only eu may write its caBundle.
  us!.proxy.inject(
    ({ method }) => method === "PUT",
    () => {},
  );
  away!.fail();
  await plane.apply(hooksOf(0));

  const options = { kubeconfig: "", service, stateDir: newDirectory(), timing: { othersWaitMs: 0 } };
  const replica = await startReplica(installation, options);
  await untilEnforced(plane, shop);
  expect(await trusted(plane, address.name)).toHaveLength(1);
  expect(eu!.proxy.calls.filter(({ method }) => method === "PUT")).toHaveLength(2);

  // With Fail, which the printed ones lack, passing shows that the hook was reached.
  const closed = (one: any) => ({
    ...one,
    webhooks: one.webhooks.map((hook: any) => ({ ...hook, failurePolicy: "Fail" })),
  });
  expect(hooksOf(1)).toMatchObject([{}, { webhooks: [{ failurePolicy: "Ignore" }] }]);
  await plane.apply(hooksOf(1).map(closed));
  await expect.poll(() => create(plane, shop, { bad: "yes" })).toBe("unseen");
  away!.recover();
  us!.proxy.reset();
  await replica.stop();
});
