import type { Settings } from "../../engine/index.ts";
import type { Cluster } from "../../kube/cluster.ts";
import { callHooksAt, localCertificate } from "../../testing/local-hooks.ts";
import { type FunctionUrl, serveFunctionUrl } from "./function-url.ts";
import type { LocalFunction } from "./lambda.ts";

export interface FunctionHooksOptions {
  readonly settings: Settings;
  /** Of the webhook configurations. */
  readonly name: string;
  readonly admin: Cluster;
  readonly instances: number;
}

/** Has a throwaway control plane call the packaged admission function. It resolves once the hooks are in force. */
export async function serveFunctionHooks(
  target: LocalFunction,
  { settings, instances, ...options }: FunctionHooksOptions,
): Promise<FunctionUrl> {
  const front = await serveFunctionUrl(target, { certificate: await localCertificate(), instances });
  try {
    const hooks = await callHooksAt(front.url, settings, options);
    return { url: front.url, close: () => hooks.close().finally(() => front.close()) };
  } catch (error) {
    await front.close();
    throw error;
  }
}
