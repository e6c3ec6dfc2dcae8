import type { Config } from "../config/schema.ts";
import type { WebhookAddress } from "../webhook/hooks.ts";
import { stackNames } from "./aws/names.ts";

/** Stands where a stack's name has its stage, so that `run` shares no object with a stack on AWS. */
export const RUN_STAGE = "run";

/** Where the admission of `run` is, which `run`, `manifests` and `doctor` must agree on. */
export function runWebhookAddress({ cluster, run, admission }: Config): WebhookAddress {
  const name = stackNames(cluster.name, RUN_STAGE).stack;
  const service = { namespace: run.namespace, name: `${name}-admission` };
  return { name, service, keepCaBundle: admission.keepCaBundle };
}

/** Time for every node and load balancer to learn that a replica is going. */
export const DRAIN_MS = 5000;
