import { expect, onTestFinished } from "vitest";
import { Pod } from "../../../src/api/index.ts";
import { type Engine, Reviewer, webhookEntries } from "../../../src/engine/index.ts";
import type { ControlPlane } from "../../../src/testing/index.ts";
import { encodeBundle } from "../../../src/webhook/ca-bundle.ts";
import { makeCertificate } from "../../../src/webhook/certificate.ts";
import { listen } from "../../../src/webhook/listener.ts";

const CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations";

/** The spec that a Pod of this workload would get now. */
export async function dryRunFor(
  plane: ControlPlane,
  { apiVersion, kind, metadata, spec }: any,
): Promise<any> {
  const { namespace, name, uid } = metadata;
  const ownerReferences = [{ apiVersion, kind, name, uid, controller: true }];
  const pod = {
    apiVersion: "v1",
    kind: "Pod",
    metadata: { namespace, name, ownerReferences },
    spec: spec.template.spec,
  };
  return (await plane.cluster.create(Pod, pod, { dryRun: true })).spec;
}

/**
 * Serves the engine's hook until the test ends, and waits until the API server calls it for this workload.
 * The hook is registered twice, so that each Pod meets it again, as it would when it is reinvoked.
 */
export async function serveWebhook(plane: ControlPlane, engine: Engine, workload: any) {
  let reviewer = new Reviewer(engine);
  let calls = 0;
  const certificate = await makeCertificate(["127.0.0.1"]);
  const listener = await listen({
    host: "127.0.0.1",
    port: 0,
    certificate,
    log: engine.log,
    route: (path) => (call) => {
      calls++;
      return reviewer.answer({ ...call, path });
    },
  });
  const webhooks = webhookEntries(engine.settings).flatMap(({ hook, webhook }) => {
    const clientConfig = { url: listener.url + hook.path, caBundle: encodeBundle([certificate.cert]) };
    return [webhook.name, `again.${webhook.name}`].map((name) => ({ ...webhook, name, clientConfig }));
  });
  const { namespace: name } = workload.metadata;
  await plane.request("POST", CONFIGURATIONS, { metadata: { name }, webhooks });
  onTestFinished(async () => {
    await plane.request("DELETE", `${CONFIGURATIONS}/${name}`);
    await listener.close();
  });
  await expect.poll(() => dryRunFor(plane, workload).then(() => calls)).toBeGreaterThan(0);
  return {
    /** As after a restart. */
    handOverTo(next: Engine) {
      reviewer = new Reviewer(next);
    },
  };
}
