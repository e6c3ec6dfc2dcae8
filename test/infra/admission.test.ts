import { fileURLToPath } from "node:url";
import { afterAll, expect, it } from "vitest";
import { clusterManifests } from "../../infra/manifests/index.ts";
import { functionDefinition, stackFunctions } from "../../infra/template/functions.ts";
import { stackTemplate } from "../../infra/template/index.ts";
import { install, ofType, removeDirectories } from "./support.ts";

afterAll(removeDirectories);

const approvals = fileURLToPath(new URL("../runtime/aws/fixtures/approvals.ts", import.meta.url));
const policyOnly = { handlers: { [approvals]: {} } };
const enforcing = { handlers: { "cluster-quota": { enforce: true } } };

async function definitionFor(config: object): Promise<any> {
  const installation = await install(config);
  return functionDefinition(installation, stackFunctions(installation).at(-1)!);
}

async function writablePartitions(config: object): Promise<string[]> {
  const { Policies } = ofType(stackTemplate(await install(config)), "AWS::IAM::Role").AdmissionRole;
  const put = Policies[0].PolicyDocument.Statement.find(({ Action }: any) => Action === "dynamodb:PutItem");
  return put.Condition["ForAllValues:StringLike"]["dynamodb:LeadingKeys"];
}

it("adds nothing to a stack with no hooks", async () => {
  const installation = await install({ aws: { dashboard: true } });
  const made = [
    stackTemplate(installation),
    stackFunctions(installation),
    await clusterManifests(installation),
  ];
  expect(JSON.stringify(made)).not.toMatch(/admission|review/i);
});

it("gives policies a function with a URL, a group and alarms, and reserves no concurrency", async () => {
  const [definition, installation] = await Promise.all([definitionFor(policyOnly), install(policyOnly)]);
  const template = stackTemplate(installation);

  expect(definition).toMatchObject({ name: "shardloop-prod-dev_admission", url: true, timeout: 30 });
  expect(definition).not.toHaveProperty("reservedConcurrency");
  expect(ofType(template, "AWS::EKS::AccessEntry").AdmissionAccessEntry.KubernetesGroups).toEqual([
    "shardloop-prod-dev:review",
  ]);
  const alarms = Object.entries(ofType(template, "AWS::CloudWatch::Alarm"));
  expect(alarms.filter(([, one]) => /admission/i.test(JSON.stringify(one))).map(([id]) => id)).toEqual([
    "FailingAdmissionAlarm",
    "FunctionErrorsAlarm",
    "FunctionThrottlesAlarm",
  ]);
});

it("serves side effects in public only when told to, and lets them reserve only in apply mode", async () => {
  await expect(definitionFor(enforcing)).rejects.toThrow(/cluster-quota.*public URL.*allowPublicSideEffects/);

  const allowed = { ...enforcing, aws: { allowPublicSideEffects: true } };
  expect(await definitionFor(allowed)).toMatchObject({ url: true });
  expect(await writablePartitions(allowed)).toEqual(["admission", "reservations/cluster-quota"]);
  expect(await writablePartitions({ ...allowed, mode: "observe" })).toEqual(["admission"]);
});

it("prints a stack's webhook configurations for a function's URL, with a path for each cluster of a fleet", async () => {
  const url = "https://abc123.lambda-url.eu-west-1.on.aws";
  const cluster = { name: "eu", eks: { name: "main", region: "eu-west-1" } };
  const admission = { url: `${url}/` };
  const one = await clusterManifests(await install({ ...policyOnly, admission }));
  const fleet = await clusterManifests(await install({ ...policyOnly, admission, clusters: [cluster] }), {
    cluster,
  });

  const hooks = [one, fleet].map((all): any => all.at(-1));
  expect(hooks.map(({ metadata, webhooks }) => [metadata.name, webhooks[0].clientConfig])).toEqual([
    ["shardloop-prod-dev", { url: `${url}/validate/approvals` }],
    ["shardloop-prod-dev", { url: `${url}/clusters/eu/validate/approvals` }],
  ]);
  await expect(clusterManifests(await install({ ...enforcing, admission }))).rejects.toThrow("public URL");
});
