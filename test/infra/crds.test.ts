import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, it } from "vitest";
import { parse } from "yaml";
import { Website } from "../../examples/handlers/website/handler.ts";
import { clusterManifests, toYaml } from "../../infra/manifests/index.ts";
import { crdOf } from "../../src/testing/index.ts";
import { install, newDirectory, removeDirectories } from "./support.ts";

afterAll(removeDirectories);

const example = (path: string) =>
  parse(readFileSync(new URL(`../../examples/${path}`, import.meta.url), "utf8"));
const website = crdOf(Website) as any;

/** The path of a user's handler for Websites. */
function aHandler(name: string, crd: unknown, schema?: string): string {
  const path = join(newDirectory(), `${name}.ts`);
  const names = { group: website.spec.group, version: "v1", kind: "Website", plural: "websites", crd };
  writeFileSync(
    path,
    `import { defineHandler, defineKind, z } from "shardloop";
     export default defineHandler({ name: "${name}", for: defineKind({ ...${JSON.stringify(names)}, schema: ${schema} }), reconcile: () => ({}) });`,
  );
  return path;
}

async function crdsOf(keys: string[], options = {}) {
  const installation = await install({ handlers: Object.fromEntries(keys.map((key) => [key, {}])) });
  const manifests = await clusterManifests(installation, options);
  return manifests.filter(({ kind }) => kind === "CustomResourceDefinition");
}

it("prints the CRD that a user's kind declares, once and unchanged", async () => {
  const handlers = ["one", "two"].map((name) => aHandler(name, { manifest: website }));
  expect(await crdsOf(handlers)).toEqual([website]);
});

it("prints the CRD that a schema generates, and passes on its warnings", async () => {
  const warnings: string[] = [];
  const schema = "z.object({ spec: z.object({ host: z.string().refine(Boolean) }) })";
  const [crd]: any[] = await crdsOf([aHandler("one", {}, schema)], {
    warn: (text: string) => warnings.push(text),
  });
  expect(crd.spec.versions[0].schema.openAPIV3Schema.properties.spec.required).toEqual(["host"]);
  expect(warnings).toEqual([expect.stringMatching(/^Website spec.host: .* a refinement/)]);
});

it("prints the CRD of a kind that only a hook is for, and leaves out the webhooks if asked", async () => {
  const path = join(newDirectory(), "policy.ts");
  const names = {
    group: website.spec.group,
    version: "v1",
    kind: "Website",
    plural: "websites",
    crd: { manifest: website },
  };
  writeFileSync(
    path,
    `import { defineAdmission, defineKind } from "shardloop";
     export default defineAdmission({ name: "policy", for: defineKind(${JSON.stringify(names)}), validate: () => ({}) });`,
  );
  const installation = await install({ handlers: { [path]: {} }, admission: { url: "https://127.0.0.1:1" } });
  const all = await clusterManifests(installation);
  expect([all[0], all.at(-1)?.kind]).toEqual([website, "ValidatingWebhookConfiguration"]);
  expect(await clusterManifests(installation, { webhooks: false })).toEqual(all.slice(0, -1));
});

it("refuses two different CRDs for one kind", async () => {
  const handlers = ["a", "b"].map((name) => aHandler(name, {}, `z.object({ ${name}: z.string() })`));
  await expect(crdsOf(handlers)).rejects.toThrow("Two kinds give different CRDs for websites.example.com");
});

it.each([
  { given: "null", crd: { manifest: null } },
  { given: "a path", crd: { manifest: "./crd.yaml" } },
  { given: "another kind's CRD", crd: { manifest: example("crds/canaries.yaml") } },
])("refuses $given", async ({ crd }) => {
  await expect(crdsOf([aHandler("one", crd)])).rejects.toThrow(
    `the CustomResourceDefinition named ${website.metadata.name}`,
  );
});

it("prints the ClusterResourceQuota CRD only when asked, and then the example's", async () => {
  expect(await crdsOf(["cluster-quota"])).toEqual([]);
  expect(toYaml(await crdsOf(["cluster-quota"], { quotaCrd: true }))).toBe(
    toYaml([example("crds/clusterresourcequotas.yaml")]),
  );
});
