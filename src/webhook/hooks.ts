import { type HookType, type Settings, webhookEntries } from "../engine/index.ts";
import { apiVersionOf, type Manifest, type ResourceType } from "../kube/objects.ts";
import { MUTATING, type StoredWebhook, VALIDATING } from "./configurations.ts";

export const SERVICE_PORT = 443;

/** How a cluster knows one installation's admission. */
export interface WebhookAddress {
  /** Of both webhook configurations. */
  readonly name: string;
  /** Used unless the config has `admission.url`. A stack on AWS has none. */
  readonly service?: { readonly namespace: string; readonly name: string };
  /** False if something else fills in the `caBundle`, or none is needed. */
  readonly keepCaBundle: boolean;
}

const TYPES: Readonly<Record<HookType, ResourceType>> = { mutate: MUTATING, validate: VALIDATING };

/** The kinds of webhook configuration that the hooks need. */
export function configurationTypes({ admission }: Pick<Settings, "admission">): ResourceType[] {
  return Object.values(TYPES).filter((type) => admission?.hooks.some((hook) => TYPES[hook.type] === type));
}

/** Whether these are a fleet's own settings, and not those of one of its clusters. */
export function isWholeFleet({ fleet, clusterLabels }: Settings): boolean {
  return fleet !== undefined && clusterLabels === undefined;
}

/** What stands before a hook's path. One endpoint serves all the clusters of a fleet. */
export function clusterPath({ fleet, clusterName }: Pick<Settings, "fleet" | "clusterName">): string {
  return fleet === undefined ? "" : `/clusters/${clusterName}`;
}

export function clientConfigFor(
  { admission }: Pick<Settings, "admission">,
  { service }: Pick<WebhookAddress, "service">,
  path: string,
): StoredWebhook["clientConfig"] {
  if (admission?.url !== undefined) return { url: admission.url + path };
  if (service === undefined) throw new TypeError("Admission has neither a URL nor a Service.");
  return { service: { ...service, port: SERVICE_PORT, path } };
}

/** One cluster's webhook configurations. They have no `caBundle`, so applying them again leaves it as it is. */
export function webhookConfigurations(settings: Settings, address: WebhookAddress): Manifest[] {
  const entries = webhookEntries(settings);
  return configurationTypes(settings).map((type) => ({
    apiVersion: apiVersionOf(type),
    kind: type.kind,
    metadata: { name: address.name },
    webhooks: entries
      .filter(({ hook }) => TYPES[hook.type] === type)
      .map(({ hook, webhook }) => ({
        ...webhook,
        clientConfig: clientConfigFor(settings, address, clusterPath(settings) + hook.path),
      })),
  }));
}
