import type { Labels, Manifest } from "../../src/kube/objects.ts";
import {
  DRAIN_MS,
  isFunctionUrl,
  requireCallable,
  runWebhookAddress,
  stackWebhookAddress,
} from "../../src/runtime/webhook-address.ts";
import { isWholeFleet, SERVICE_PORT, webhookConfigurations } from "../../src/webhook/hooks.ts";
import type { Installation } from "../installation.ts";
import { requireOptIn } from "../template/admission.ts";
import { METRICS_PORT } from "./pod.ts";
import type { Account } from "./rbac.ts";

const PORT = 9443;
const DIRECTORY = "/var/run/secrets/shardloop";

/** What serving admission adds to the Deployment of `run`. */
export interface Serving {
  readonly args: readonly string[];
  readonly ports: readonly object[];
  readonly mounts: readonly object[];
  readonly volumes: readonly object[];
  readonly manifests: readonly Manifest[];
  readonly shutdownSeconds: number;
}

function networkPolicy(metadata: Account, matchLabels: Labels, cidrs: readonly string[]): Manifest {
  const ingress = [
    { ports: [{ port: PORT, protocol: "TCP" }], from: cidrs.map((cidr) => ({ ipBlock: { cidr } })) },
    // A policy closes every port that it does not name.
    { ports: [{ port: METRICS_PORT, protocol: "TCP" }] },
  ];
  const spec = { podSelector: { matchLabels }, policyTypes: ["Ingress"], ingress };
  return { apiVersion: "networking.k8s.io/v1", kind: "NetworkPolicy", metadata, spec };
}

/** Undefined if no handler has a hook. */
export function servingFor({ config, settings }: Installation, matchLabels: Labels): Serving | undefined {
  if (settings.admission === undefined) return undefined;
  const { certificateSecret, clientCertificates, allowFrom } = config.admission;
  requireCallable({ config, settings }, certificateSecret !== undefined);
  const { service: metadata } = runWebhookAddress(config);
  const args = [`--admission-addr=:${PORT}`];
  const volumes: { name: string; secret?: object; configMap?: object }[] = [];
  if (certificateSecret !== undefined) {
    args.push(`--admission-cert-dir=${DIRECTORY}/admission`);
    volumes.push({ name: "admission", secret: { secretName: certificateSecret } });
  }
  if (clientCertificates !== undefined) {
    args.push(`--admission-client-ca=${DIRECTORY}/admission-clients/ca.crt`);
    // Kubernetes would expand $(NAME) in an argument.
    for (const name of clientCertificates.names)
      args.push(`--admission-client-name=${name.replaceAll("$", "$$$$")}`);
    volumes.push({ name: "admission-clients", configMap: { name: clientCertificates.caConfigMap } });
  }
  const ports = [{ name: "admission", port: SERVICE_PORT, targetPort: "admission" }];
  return {
    args,
    ports: [{ name: "admission", containerPort: PORT }],
    mounts: volumes.map(({ name }) => ({ name, mountPath: `${DIRECTORY}/${name}`, readOnly: true })),
    volumes,
    manifests: [
      { apiVersion: "v1", kind: "Service", metadata, spec: { selector: matchLabels, ports } },
      ...(allowFrom === undefined ? [] : [networkPolicy(metadata, matchLabels, allowFrom)]),
    ],
    shutdownSeconds:
      DRAIN_MS / 1000 + Math.max(...settings.admission.hooks.map((hook) => hook.timeoutSeconds)),
  };
}

/** Who serves the hooks. A stack does if it is said to, or if `admission.url` is a function's. */
export type HookServer = "run" | "stack" | undefined;

/** The webhook configurations, if `run` is in these manifests or it is known where admission is. */
export function hookManifests(
  installation: Installation,
  server: HookServer,
  warn?: (message: string) => void,
): Manifest[] {
  const { config, names, settings } = installation;
  if (settings.admission === undefined) return [];
  if (isWholeFleet(settings)) {
    warn?.("No webhook configuration is printed, since each cluster of a fleet has its own.");
    return [];
  }
  const { url } = settings.admission;
  if (server === "stack") {
    requireOptIn(installation);
    return webhookConfigurations(settings, stackWebhookAddress(names));
  }
  if (settings.fleet !== undefined) requireCallable({ config, settings }, false);
  if (server === undefined && url === undefined) {
    warn?.(
      "No webhook configuration is printed, so no hook will be called. Add --run, or set admission.url. For a stack, deploy it and add --aws.",
    );
    return [];
  }
  return webhookConfigurations(settings, runWebhookAddress(config));
}

export function hookServer({ settings }: Installation, hasRun: boolean, isStack: boolean): HookServer {
  if (hasRun) return "run";
  const url = settings.admission?.url;
  return isStack || (url !== undefined && isFunctionUrl(url)) ? "stack" : undefined;
}

/** With the URL of the deployed function, unless the config has one or no hooks. */
export async function withDeployedUrl(installation: Installation): Promise<Installation> {
  const { names, settings, stage, region } = installation;
  const { admission } = settings;
  if (admission === undefined || admission.url !== undefined) return installation;
  const { findAdmissionUrl } = await import("../../src/runtime/aws/admission-url.ts");
  const { url } = await findAdmissionUrl(names, { stage, region });
  return { ...installation, settings: { ...settings, admission: { ...admission, url } } };
}
