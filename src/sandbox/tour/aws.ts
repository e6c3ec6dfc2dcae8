import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { CreateSecretCommand, SecretsManagerClient } from "@aws-sdk/client-secrets-manager";
import { packageStack } from "../../../infra/package.ts";
import { ShardloopError } from "../../base/errors.ts";
import { toSettings } from "../../config/settings.ts";
import type { Logger } from "../../engine/index.ts";
import { connectKubeconfig } from "../../kube/auth/kubeconfig.ts";
import { FORWARDING, openAws, stackNames } from "../../runtime/aws/index.ts";
import { serveFunctionHooks } from "../aws/admission.ts";
import type { LocalFunction } from "../aws/lambda.ts";
import { MOTO_REGION, type Moto, startMoto } from "../aws/moto.ts";
import { deployLocally } from "../aws/stack.ts";
import type { Runner } from "./runner.ts";

const TARGET = { stage: "tour", region: MOTO_REGION };
const SECRET = "shardloop/sandbox/kubeconfig";
const SCHEDULE_MS = 60_000;
const ADMISSION_INSTANCES = 2;

async function storeKubeconfig(moto: Moto, path: string): Promise<void> {
  const client = new SecretsManagerClient(moto.options);
  const SecretString = await readFile(path, "utf8");
  await client.send(new CreateSecretCommand({ Name: SECRET, SecretString })).finally(() => client.destroy());
}

function relayLogs(local: LocalFunction, log: Logger): void {
  local.onLine = (line) => {
    if (!line.startsWith('{"level"')) return log.debug({ function: local.spec.name }, line);
    const { level, time: _time, msg, ...fields } = JSON.parse(line);
    log[level as keyof Logger]({ function: local.spec.name, ...fields }, msg);
  };
}

/** The packaged stack, with moto for AWS and a local process for each instance of a function. */
export const awsRunner: Runner = {
  description: "as Lambda bundles behind an emulated EventBridge, SQS and DynamoDB",
  servesAdmission: true,
  config: { aws: { ...TARGET, kubeconfigSecret: SECRET, allowPublicSideEffects: true } },
  async start({ directory, kubeconfig, loaded, log, signal, defer, until }) {
    const packaging = packageStack({ config: loaded.path, outDir: join(directory, "stack"), signal });
    // It is awaited below, once there is something to clean moto up.
    packaging.catch(() => {});
    const moto = await startMoto({ signal });
    defer(() => moto.stop());
    moto.proxy.recording = false;
    await storeKubeconfig(moto, kubeconfig);
    const stack = await deployLocally({ moto, templatePath: (await packaging).templatePath });
    defer(() => stack.stop());
    for (const local of stack.functions) relayLogs(local, log);

    const clusterName = loaded.config.cluster.name;
    const names = stackNames(clusterName, TARGET.stage);
    const [forward, resync] = [stack.function(names.forward), stack.function(names.resync)];
    const schedule = setInterval(
      () => void Promise.all([forward.invoke({}), resync.invoke({})]),
      SCHEDULE_MS,
    );
    defer(() => clearInterval(schedule));
    stack.startPolling();
    void forward.invoke({});
    await until("the forward function to take the lease", async () => {
      const error = forward.invocations[0]?.error;
      if (error) throw new ShardloopError("TOUR_FAILED", `The forward function failed: ${error}`);
      return forward.lines.some((line) => line.includes(FORWARDING));
    });

    const { queues, close } = await openAws({ clusterName }, { ...TARGET, ...moto.options });
    defer(close);
    await until("a first look at every object", async () => {
      const depths = await Promise.all(loaded.config.shards.map(({ name }) => queues.depth(name)));
      return (
        stack.functions.some(({ invocations }) => invocations.length > 0) &&
        depths.every(({ backlog }) => backlog === 0)
      );
    });
    const settings = toSettings(loaded.config, loaded.definitions);
    if (settings.admission !== undefined) {
      const admin = await connectKubeconfig({ kubeconfig });
      defer(() => admin.close());
      const options = { settings, name: names.stack, admin, instances: ADMISSION_INSTANCES };
      const hooks = await serveFunctionHooks(stack.function(names.admission), options);
      defer(() => hooks.close());
      stack.urls.set(names.admission, hooks.url);
    }
    return { flags: ["--aws"], env: moto.env };
  },
};
