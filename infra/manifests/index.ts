import { stringify } from "yaml";
import { crdsOf } from "../../src/config/crd/generate.ts";
import { kindsServed } from "../../src/config/crd/kinds-served.ts";
import { OWN_NAMESPACE } from "../../src/config/forwarder.ts";
import { type ClusterEntry, modesOf, settingsFor } from "../../src/engine/index.ts";
import type { Manifest } from "../../src/kube/objects.ts";
import { eksClusterName, forwarderAccount, type Installation } from "../installation.ts";
import { hookManifests, hookServer, withDeployedUrl } from "./admission.ts";
import { forwarderManifests } from "./forwarder.ts";
import { instanceLabels } from "./pod.ts";
import { type Account, accountRbacManifests, caBundleRbacManifests, rbacManifests } from "./rbac.ts";
import { type RunOptions, runAccount, runManifests } from "./run.ts";

export interface ManifestOptions {
  /** Existing ServiceAccounts that get the workers' permissions. */
  readonly serviceAccounts?: readonly Account[];
  /** Adds the ClusterResourceQuota CRD. Never by default: on OpenShift it would replace the real one. */
  readonly quotaCrd?: boolean;
  /** For `shardloop run` in the cluster, in place of a stack on AWS. */
  readonly run?: RunOptions;
  /** The stack serves the hooks. Unless the config has its URL, that is asked of AWS. */
  readonly aws?: boolean;
  /** False leaves out the webhook configurations, which must not call a path before it is served. */
  readonly webhooks?: boolean;
  /** The cluster of a fleet that these are for. With `run`, the fleet's `inCluster` entry stands in its place. */
  readonly cluster?: ClusterEntry;
  /** What the image is built from. Default: the working directory. */
  readonly projectDirectory?: string;
  /** Told of each thing in a schema that its CRD does not express, and of a Secret to be made. */
  warn?(message: string): void;
}

const ownNamespace: Manifest = {
  apiVersion: "v1",
  kind: "Namespace",
  metadata: { name: OWN_NAMESPACE, labels: { "pod-security.kubernetes.io/enforce": "restricted" } },
};

/** Only the handlers that run in this cluster, in their modes there. Undefined if it hosts a fleet's `run` and is not served. */
function asSeenIn(installation: Installation, { cluster, run }: ManifestOptions): Installation | undefined {
  const { fleet } = installation.settings;
  const entry = run === undefined ? cluster : fleet?.clusters.find(({ inCluster }) => inCluster);
  if (entry === undefined) return fleet !== undefined && run !== undefined ? undefined : installation;
  const settings = settingsFor(installation.settings, entry);
  const modes = modesOf(settings);
  const handlers = installation.handlers.filter(({ definition }) => Object.hasOwn(modes, definition.name));
  return { ...installation, settings, handlers };
}

/** The RBAC, and whatever runs in the cluster. */
function ownedManifests(
  installation: Installation,
  there: Installation | undefined,
  {
    serviceAccounts = [],
    projectDirectory = process.cwd(),
    run,
    aws = false,
    warn,
    cluster,
  }: ManifestOptions,
): Manifest[] {
  const server = hookServer(installation, run !== undefined, aws);
  // Last, so that no hook is asked about the objects that serve it.
  const hooks = there ? hookManifests(there, server, warn) : [];
  if (run !== undefined) {
    const accounts = [runAccount(installation), ...serviceAccounts];
    return [
      ...(there ? [...accountRbacManifests(there, accounts), ...caBundleRbacManifests(there, accounts)] : []),
      ...runManifests(installation, run, projectDirectory, warn),
      ...hooks,
    ];
  }
  // One Deployment forwards for a whole fleet.
  const isHost =
    cluster === undefined || [cluster.eks?.name, cluster.name].includes(eksClusterName(installation));
  const inCluster = installation.config.forwarder.runIn === "cluster" && isHost;
  const read = inCluster ? [forwarderAccount(installation)] : [];
  return [
    ...rbacManifests(there ?? installation, { reconcile: serviceAccounts, read }),
    ...(inCluster ? forwarderManifests(installation, projectDirectory) : []),
    ...caBundleRbacManifests(
      there ?? installation,
      hooks.length > 0 && server !== "stack" ? serviceAccounts : [],
    ),
    ...hooks,
  ];
}

/** Everything that an installation needs in the cluster, in an order that can be applied. */
export async function clusterManifests(
  installation: Installation,
  options: ManifestOptions = {},
): Promise<Manifest[]> {
  const { quotaCrd = false, webhooks = true, warn } = options;
  const there = asSeenIn(options.aws ? await withDeployedUrl(installation) : installation, options);
  const owned = ownedManifests(installation, there, options).filter(
    ({ kind }) => webhooks || !kind.endsWith("WebhookConfiguration"),
  );
  const usesOwnNamespace = owned.some(
    ({ kind, metadata }) => kind === "Deployment" && metadata.namespace === OWN_NAMESPACE,
  );
  const labels = instanceLabels(installation);
  const kinds = there === undefined ? [] : kindsServed(there.settings);
  if (quotaCrd) kinds.push((await import("../../src/handlers/quota/cluster/index.ts")).clusterQuotaWithCrd());
  const crds = crdsOf(kinds);
  for (const warning of crds.flatMap(({ warnings }) => warnings)) warn?.(warning);
  return [
    // Other stacks may share the CRDs and the namespace, so they lack the labels that an uninstall selects by.
    ...crds.map(({ manifest }) => manifest),
    // Any other namespace is the user's, and its Pod Security level with it.
    ...(usesOwnNamespace ? [ownNamespace] : []),
    ...owned.map((manifest) => ({ ...manifest, metadata: { ...manifest.metadata, labels } })),
  ];
}

export function toYaml(manifests: readonly Manifest[]): string {
  // kubectl reads YAML 1.1, in which an unquoted `on` or `no` is no string.
  const options = { compat: "yaml-1.1", aliasDuplicateObjects: false, lineWidth: 0 };
  return manifests.map((manifest) => `---\n${stringify(manifest, options)}`).join("");
}
