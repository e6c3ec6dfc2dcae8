import { expect, it } from "vitest";
import {
  allow,
  ConfigMap,
  defineHandler,
  info,
  Secret,
  Service,
  ServiceAccount,
} from "../../src/api/index.ts";
import { runScenario } from "../../src/testing/index.ts";
import { sharedPlane } from "../support/servers.ts";

it("a dry-run create gives the server's answer, stores nothing, and is bound as a create is", async () => {
  const plane = await sharedPlane();
  const handler = defineHandler({
    name: "subject",
    for: ServiceAccount,
    permissions: [allow(Service, "create"), allow(ConfigMap, "create")],
    async reconcile(own, { cluster }) {
      const { namespace } = own.metadata;
      const manifest = (kind: string, metadata: object, rest = {}) => ({
        apiVersion: "v1",
        kind,
        metadata,
        ...rest,
      });
      const web = manifest("Service", { namespace, name: "web" }, { spec: { ports: [{ port: 80 }] } });
      const answers = [
        cluster.dryRunCreate(Service, web).then(({ spec }) => spec?.type ?? ""),
        cluster.dryRunCreate(ConfigMap, manifest("ConfigMap", { namespace, name: "Web" })),
        cluster.dryRunCreate(Secret, manifest("Secret", { namespace, name: "web" })),
        cluster.dryRunCreate(ConfigMap, manifest("ConfigMap", { namespace: "default", name: "web" })),
        cluster.dryRunCreate(ConfigMap, manifest("ConfigMap", { namespace: "..", name: "web" })),
        cluster.dryRunCreate(ConfigMap, web),
      ].map((answer) => answer.then(String, String));
      return { notes: (await Promise.all(answers)).map((answer) => info(own, answer)) };
    },
  });
  await runScenario(plane, { handler, config: { namespaces: { exclude: ["default"] } } }, async (t) => {
    await t.apply({ apiVersion: "v1", kind: "ServiceAccount", metadata: { name: "a" } });
    await t.settle();
    expect(t.reconciles[0]?.entries.map(({ reason }) => reason)).toEqual([
      "ClusterIP",
      expect.stringContaining("a lowercase RFC 1123 subdomain"),
      expect.stringContaining('allow(Secret, "create")'),
      expect.stringContaining("outside the config's namespaces"),
      expect.stringContaining("needs a valid metadata.namespace"),
      expect.stringContaining("needs a manifest with apiVersion v1, kind ConfigMap"),
    ]);
    expect([t.writes, (await plane.cluster.list(Service, { namespace: t.namespace })).items]).toEqual([
      [],
      [],
    ]);
  });
});
