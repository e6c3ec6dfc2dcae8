import type { Cluster } from "../kube/cluster.ts";
import type { KubeObject, ResourceType } from "../kube/objects.ts";
import { addressOf } from "../kube/tunnel.ts";

function configurationType(kind: string): ResourceType {
  const plural = `${kind.toLowerCase()}s`;
  return { group: "admissionregistration.k8s.io", version: "v1", kind, plural, namespaced: false };
}

export const MUTATING = configurationType("MutatingWebhookConfiguration");
export const VALIDATING = configurationType("ValidatingWebhookConfiguration");

export interface ServiceAddress {
  readonly namespace: string;
  readonly name: string;
  readonly port?: number;
}

/** The fields of a stored webhook that serving depends on. */
export interface StoredWebhook {
  readonly name: string;
  readonly failurePolicy?: string;
  readonly clientConfig: {
    readonly url?: string;
    readonly service?: ServiceAddress & { readonly path?: string };
    readonly caBundle?: string;
  };
}

export interface StoredConfiguration extends KubeObject {
  readonly webhooks?: readonly StoredWebhook[];
}

/** The name that the API server expects in the certificate. */
export function hostOf({ url, service }: StoredWebhook["clientConfig"]): string {
  if (url !== undefined) return addressOf(new URL(url)).host;
  return `${service?.name}.${service?.namespace}.svc`;
}

/** RBAC that names one object allows a list or a watch only with this selector. */
export function byName(name: string): { fieldSelector: string } {
  return { fieldSelector: `metadata.name=${name}` };
}

export async function readConfiguration(
  cluster: Cluster,
  type: ResourceType,
  name: string,
  signal?: AbortSignal,
): Promise<{ configuration: StoredConfiguration | undefined; resourceVersion: string }> {
  const { items, resourceVersion } = await cluster.list(type, { ...byName(name), signal });
  return { configuration: items[0], resourceVersion };
}
