import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { createPod, withTeam } from "../../../bench/enforce/team.ts";
import { plainPod } from "../../../bench/pods.ts";
import { Pod } from "../../../src/api/index.ts";
import { readReviews } from "../../../src/engine/records/reviews.ts";
import { openAws } from "../../../src/runtime/aws/index.ts";
import { awsFailure } from "../../../src/sandbox/aws/proxy.ts";
import { startCollector } from "../../monitoring/collector.ts";
import { runCli } from "../../support/cli.ts";
import { type AdmittingStack, startAdmittingStack } from "../../support/lambda/admission.ts";
import { refusalsOf } from "../../support/lambda/iam.ts";
import { deployHarshly } from "../../support/lambda/index.ts";
import { sharedEks, sharedMoto, sharedPlane } from "../../support/servers.ts";

const POLICY = new URL("fixtures/approvals.ts", import.meta.url).pathname;
let rig: AdmittingStack;
let collector: Awaited<ReturnType<typeof startCollector>>;

beforeAll(async () => {
  const config = {
    cluster: { name: "prod" },
    shards: [{ name: "all", concurrency: 2 }],
    admission: { failurePolicy: "Fail" },
    aws: { allowPublicSideEffects: true, tracing: true },
    handlers: { "cluster-quota": { enforce: true }, [POLICY]: {} },
  };
  const [moto, eks, plane] = await Promise.all([sharedMoto(), sharedEks(), sharedPlane()]);
  rig = await startAdmittingStack({ moto, eks, plane }, config, deployHarshly, 3);
  collector = await startCollector();
  Object.assign(rig.admission.spec.env, { OTEL_EXPORTER_OTLP_ENDPOINT: collector.url });
  await rig.plane.apply([{ apiVersion: "v1", kind: "Namespace", metadata: { name: "shop" } }]);
}, 180_000);
// It rejects if IAM would have refused a call.
afterAll(() => Promise.all([rig?.stop(), collector?.close()]));

function create(name: string): Promise<string> {
  const pod = plainPod("shop", name);
  const labelled = { ...pod, metadata: { ...pod.metadata, labels: { approval: "needed" } } };
  return rig.plane.cluster.create(Pod, labelled).then(
    () => "admitted",
    ({ message }) => message,
  );
}

function cli(...args: string[]) {
  const { installation, moto, plane } = rig;
  const flags = ["--aws", "--config", installation.path, "-o", "json"];
  return runCli([...args, ...flags], { env: moto.env, kubeconfig: plane.kubeconfig });
}

it("lets a policy use its own permissions and IAM, and has saved a refusal when it answers", async () => {
  const { plane, moto, installation, admission } = rig;
  const metadata = { namespace: "shop", name: "approved" };
  await plane.apply([{ apiVersion: "v1", kind: "ConfigMap", metadata }]);

  expect(await create("approved")).toBe("admitted");
  expect(await create("other")).toContain("other is not approved in prod");

  const { store, close } = await openAws(installation.settings, { ...installation, ...moto.options });
  onTestFinished(close);
  const { recent } = await readReviews(store, "/validate/approvals", Date.now());
  expect(recent).toMatchObject([{ outcome: "refused", object: { name: "other" } }]);
  expect(moto.proxy.calls).toContainEqual(
    expect.objectContaining({ caller: "AdmissionRole", service: "events" }),
  );
  await expect
    .poll(() => admission.records.filter(({ AdmissionRefusals }) => AdmissionRefusals === 1))
    .toMatchObject([{ AdmissionReviews: 1, AdmissionErrors: 0, AdmissionTime: [expect.any(Number)] }]);
});

it("admits no more than fit when creates race through several instances", { timeout: 120_000 }, async () => {
  const { plane, admission } = rig;
  await rig.reconcile();
  await withTeam(plane, { members: 3, hard: { pods: 4 } }, async (namespaces) => {
    const pods = Array.from({ length: 12 }, (_, n) => plainPod(namespaces[n % 3]!, `pod-${n}`));
    const answers = await Promise.all(pods.map((pod) => createPod(plane, pod)));
    expect(answers.sort()).toEqual([...Array(4).fill("admitted"), ...Array(8).fill("refused")]);
  });
  expect(admission.instances.size).toBe(3);
});

it("has sent its spans", async () => {
  await expect.poll(() => JSON.stringify(collector.requests)).toContain("cluster-quota");
});

it("has a URL that needs no signature, and can be invoked by strangers in no other way", () => {
  const { template } = rig.stack;
  expect(template.all("AWS::Lambda::Url")).toMatchObject([{ AuthType: "NONE" }]);
  expect(
    template.all<any>("AWS::Lambda::Permission").filter(({ Principal }) => Principal === "*"),
  ).toMatchObject([
    { Action: "lambda:InvokeFunctionUrl", FunctionUrlAuthType: "NONE" },
    { Action: "lambda:InvokeFunction", InvokedViaFunctionUrl: true },
  ]);
});

it("may not write a pause, or read a saved manifest", async () => {
  const TableName = rig.installation.names.table;
  const call = (operation: string, input: object) => ({
    ...{ caller: "AdmissionRole", service: "dynamodb", region: rig.installation.region },
    operation,
    input: { TableName, ...input },
  });
  const forbidden = [
    call("PutItem", { Item: { pk: { S: "control" } } }),
    call("GetItem", { Key: { pk: { S: "deletions" } } }),
  ];
  expect(await refusalsOf(rig.stack.template, forbidden)).toHaveLength(2);
});

it("is found by `manifests`, and checked by `doctor`", { timeout: 120_000 }, async () => {
  const [manifests, doctor] = await Promise.all([cli("manifests"), cli("doctor")]);

  const { metadata, webhooks } = JSON.parse(manifests.stdout).items.at(-1);
  expect(metadata.name).toBe("shardloop-prod-dev");
  expect(webhooks.at(-1).clientConfig).toEqual({ url: `${rig.url}/validate/approvals` });
  const checks = JSON.parse(doctor.stdout).checks;
  expect(checks).toEqual(
    expect.arrayContaining([
      { name: "admission function", status: "ok", detail: "Its role reaches the table and the cluster" },
      { name: "admission URL", status: "ok", detail: `${rig.url} takes reviews from anyone` },
      expect.objectContaining({ name: "admission endpoint", status: "ok" }),
      // The rig adds a hook of its own.
      expect.objectContaining({
        detail: expect.stringContaining("still calls probe.local"),
        remedy: expect.stringContaining("manifests --aws"),
      }),
    ]),
  );
  expect(JSON.stringify(checks)).not.toContain("deployed config");
});

it("starts and answers while the table is away", async () => {
  await rig.admission.kill();
  onTestFinished(
    rig.moto.proxy.intercept(({ service }, next) =>
      service === "dynamodb" ? awsFailure(503, "ServiceUnavailable") : next(),
    ),
  );
  await rig.plane.cluster.delete(Pod, { namespace: "shop", name: "approved" });

  expect(await create("approved")).toBe("admitted");
  expect(await create("other")).toContain("other is not approved");
});
