import { UsageError } from "../base/errors.ts";
import type { Config } from "../config/schema.ts";
import type { Setup } from "../ops/runtime.ts";
import type { WebhookAddress } from "../webhook/hooks.ts";
import { type StackNames, stackNames } from "./aws/names.ts";

/** Stands where a stack's name has its stage, so that `run` shares no object with a stack on AWS. */
export const RUN_STAGE = "run";

/** Where the admission of `run` is, which `run`, `manifests` and `doctor` must agree on. */
export function runWebhookAddress({ cluster, run, admission }: Config): Required<WebhookAddress> {
  const name = stackNames(cluster.name, RUN_STAGE).stack;
  const service = { namespace: run.namespace, name: `${name}-admission` };
  return { name, service, keepCaBundle: admission.keepCaBundle };
}

/** A stack's admission is always called by its URL, whose certificate is public. */
export function stackWebhookAddress({ stack }: Pick<StackNames, "stack">): WebhookAddress {
  return { name: stack, keepCaBundle: false };
}

export function isFunctionUrl(url: string): boolean {
  return /^[a-z0-9]+\.lambda-url\.[a-z0-9-]+\./.test(new URL(url).hostname);
}

/** Refuses a config whose hooks no API server could call. */
export function requireCallable({ config, settings }: Setup, hasCertificate: boolean): void {
  if (config.admission.url !== undefined) return;
  if (settings.fleet !== undefined) {
    throw new UsageError(
      "ADMISSION_URL_MISSING",
      "A fleet's API servers cannot all reach one Service. Set admission.url to where they can reach admission.",
    );
  }
  if (config.admission.keepCaBundle || hasCertificate) return;
  throw new UsageError(
    "ADMISSION_UNTRUSTED",
    "admission.keepCaBundle is false, so the API server would never trust a certificate that shardloop makes. " +
      "Give it one, with admission.certificateSecret or --admission-cert-dir.",
  );
}

/** Time for every node and load balancer to learn that a replica is going. */
export const DRAIN_MS = 5000;
