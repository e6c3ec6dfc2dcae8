import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { loadInstallation } from "../../../infra/installation.ts";
import { packageStack } from "../../../infra/package.ts";
import { systemClock } from "../../../src/base/clock.ts";
import {
  bindCluster,
  changePauses,
  discoverClusters,
  listMembers,
  silentLogger,
} from "../../../src/engine/index.ts";
import { readReviews } from "../../../src/engine/records/reviews.ts";
import { openAws } from "../../../src/runtime/aws/index.ts";
import { urlEvent } from "../../../src/sandbox/aws/function-url.ts";
import { MOTO_REGION as region } from "../../../src/sandbox/aws/moto.ts";
import { awsFailure } from "../../../src/sandbox/aws/proxy.ts";
import { aReview } from "../../engine/admission/support.ts";
import { runCli } from "../../support/cli.ts";
import { deployHarshly } from "../../support/lambda/index.ts";
import { useMoto } from "./support.ts";

const moto = useMoto();
const POLICY = new URL("../../../examples/handlers/registry/handler.ts", import.meta.url).pathname;
const BARE = "(no cluster)";
const object = {
  apiVersion: "v1",
  kind: "Pod",
  metadata: { name: "web" },
  spec: { containers: [{ name: "a", image: "nginx" }] },
};

it("answers each cluster of a fleet by its own mode and pauses, for policies alone", {
  timeout: 120_000,
}, async () => {
  const listed = (name: string, rest = {}) => ({ name, eks: { name, region }, ...rest });
  const config = join(moto().directory, "fleet-admission.yaml");
  const keys = {
    cluster: { name: "hooks" },
    clusters: [
      listed("eu"),
      listed("us", { mode: "observe" }),
      listed("ap"),
      { name: "found", mode: "apply" },
    ],
    discovery: { eks: { tags: { team: "a" }, regions: [region] } },
    handlers: { [POLICY]: { allowed: ["registry.example.com"] } },
    aws: { region },
  };
  await writeFile(config, JSON.stringify(keys));
  const { templatePath } = await packageStack({ config, outDir: join(moto().directory, "fleet-admission") });
  const stack = await deployHarshly({ moto: moto(), templatePath });
  onTestFinished(() => stack.stop());
  const { names, settings, stage } = await loadInstallation(config);
  const { store, close } = await openAws(settings, { stage, ...moto().options });
  onTestFinished(close);
  const parts = { settings, store, clock: systemClock, log: silentLogger, connect: () => Promise.reject() };
  await discoverClusters(parts, async () => ({ clusters: [listed("found", { labels: {} }) as any] }));
  // The store served one cluster before, which the fleet knows as us.
  const kubeSystem: any = { get: async () => ({ metadata: { uid: "first" } }), close: async () => {} };
  await bindCluster({ ...parts, cluster: kubeSystem });
  await (await listMembers({ ...parts, connect: async () => kubeSystem }))
    .find(({ name }) => name === "us")!
    .connect({ pin: true });
  const stores = new Map((await listMembers(parts)).map((member) => [member.name, member.store]));
  await changePauses({ ...parts, store: stores.get("ap")! }, () => ({ registry: { at: Date.now() } }));
  const admission = stack.function(names.admission);
  async function ask(...clusters: string[]) {
    const answers = [];
    for (const cluster of clusters) {
      const url = `${cluster === BARE ? "" : `/clusters/${cluster}`}/validate/registry?timeout=5s`;
      const request = { method: "POST", url, headers: {}, body: Buffer.from(aReview({ object })) };
      const { statusCode, body } = (await admission.invoke(urlEvent(request))).result as any;
      answers.push(statusCode === 200 ? JSON.parse(body).response.allowed : statusCode);
    }
    return answers;
  }

  expect(await ask("eu", "us", "ap", "found", "other", "")).toEqual([false, true, true, false, 404, 404]);
  const outcomesOf = async (name: string) =>
    (await readReviews(stores.get(name)!, "/validate/registry", Date.now())).recent.map(
      ({ outcome }) => outcome,
    );
  expect([await outcomesOf("eu"), await outcomesOf("us")]).toEqual([["refused"], ["would-refuse"]]);
  expect(await ask(BARE)).toEqual([true]);

  // No cluster is there, so this shows only that each is asked.
  stack.urls.set(names.admission, "https://127.0.0.1:1");
  const flags = ["--aws", "--config", config, "--cluster", "eu", "-o", "json"];
  const { clusters } = JSON.parse((await runCli(["doctor", ...flags], { env: moto().env })).stdout);
  expect(clusters[0].checks).toContainEqual(
    expect.objectContaining({
      name: "webhook configuration",
      detail: expect.stringContaining("Not checked"),
    }),
  );

  await admission.kill();
  onTestFinished(moto().proxy.intercept(() => awsFailure(400, "AccessDeniedException")));
  expect(await ask("eu", "found", BARE)).toEqual([false, 503, 503]);
});
