import { mkdtemp, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { type Installation, loadInstallation } from "../../../infra/installation.ts";
import { clusterManifests } from "../../../infra/manifests/index.ts";
import { packageStack } from "../../../infra/package.ts";
import { FORWARDING } from "../../../src/runtime/aws/index.ts";
import { serveFunctionHooks } from "../../../src/sandbox/aws/admission.ts";
import type { EksStandIn } from "../../../src/sandbox/aws/eks.ts";
import type { LocalFunction } from "../../../src/sandbox/aws/lambda.ts";
import { MOTO_REGION, type Moto } from "../../../src/sandbox/aws/moto.ts";
import type { LocalStack, LocalStackOptions } from "../../../src/sandbox/aws/stack.ts";
import type { ControlPlane } from "../../../src/testing/control-plane.ts";

export interface AdmittingStack {
  readonly installation: Installation;
  readonly moto: Moto;
  readonly plane: ControlPlane;
  readonly stack: LocalStack;
  readonly admission: LocalFunction;
  readonly url: string;
  /** Starts the forwarder and the workers, which a quota's count needs. */
  reconcile(): Promise<void>;
  /** Rejects if the stack's own `stop` does. */
  stop(): Promise<void>;
}

/** A packaged stack whose admission function the control plane calls, with the generated access entries and RBAC. */
export async function startAdmittingStack(
  { moto, eks, plane }: { readonly moto: Moto; readonly eks: EksStandIn; readonly plane: ControlPlane },
  config: { readonly aws?: object; readonly [key: string]: unknown },
  deploy: (options: LocalStackOptions) => Promise<LocalStack>,
  instances: number,
): Promise<AdmittingStack> {
  const cleanUps: (() => Promise<unknown>)[] = [];
  const stop = async (): Promise<void> => {
    await cleanUps.pop()?.().finally(stop);
  };
  try {
    const directory = await mkdtemp(join(moto.directory, "admitting-"));
    const path = join(directory, "shardloop.yaml");
    await writeFile(path, JSON.stringify({ ...config, aws: { region: MOTO_REGION, ...config.aws } }));
    const { templatePath } = await packageStack({ config: path, outDir: join(directory, "package") });
    const installation = await loadInstallation(path);
    const { names, settings } = installation;
    await plane.apply(await clusterManifests(installation, { quotaCrd: true }));
    const stack = await deploy({ moto, templatePath });
    cleanUps.push(() => stack.stop());
    eks.serve(plane, stack);
    const admission = stack.function(names.admission);
    const options = { settings, name: names.stack, admin: plane.cluster, instances };
    const { url, close } = await serveFunctionHooks(admission, options);
    cleanUps.push(close);
    stack.urls.set(names.admission, url);

    function reconcile(): Promise<void> {
      const forward = stack.function(names.forward);
      stack.startPolling();
      return new Promise((resolve, reject) => {
        forward.onLine = (line) => line.includes(FORWARDING) && resolve();
        forward.invoke({}).then(({ error }) => reject(new Error(`The forwarder ended: ${error}`)));
      });
    }
    return { installation, moto, plane, stack, admission, url, reconcile, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}
