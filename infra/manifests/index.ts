import { stringify } from "yaml";
import { ownKinds } from "../../src/api/declarations.ts";
import { crdsOf } from "../../src/config/crd/generate.ts";
import { OWN_NAMESPACE } from "../../src/config/forwarder.ts";
import type { Manifest } from "../../src/kube/objects.ts";
import { forwarderAccount, type Installation } from "../installation.ts";
import { hookManifests } from "./admission.ts";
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

/** The RBAC, and whatever runs in the cluster. */
function ownedManifests(
  installation: Installation,
  { serviceAccounts = [], projectDirectory = process.cwd(), run, warn }: ManifestOptions,
): Manifest[] {
  // Last, so that no hook is asked about the objects that serve it.
  const hooks = hookManifests(installation, run !== undefined, warn);
  if (run !== undefined) {
    const accounts = [runAccount(installation), ...serviceAccounts];
    return [
      ...accountRbacManifests(installation, accounts),
      ...caBundleRbacManifests(installation, accounts),
      ...runManifests(installation, run, projectDirectory, warn),
      ...hooks,
    ];
  }
  const inCluster = installation.config.forwarder.runIn === "cluster";
  const read = inCluster ? [forwarderAccount(installation)] : [];
  return [
    ...rbacManifests(installation, { reconcile: serviceAccounts, read }),
    ...(inCluster ? forwarderManifests(installation, projectDirectory) : []),
    ...caBundleRbacManifests(installation, hooks.length > 0 ? serviceAccounts : []),
    ...hooks,
  ];
}

/** Everything that an installation needs in the cluster, in an order that can be applied. */
export async function clusterManifests(
  installation: Installation,
  options: ManifestOptions = {},
): Promise<Manifest[]> {
  const { quotaCrd = false, warn } = options;
  const owned = ownedManifests(installation, options);
  const usesOwnNamespace = owned.some(
    ({ kind, metadata }) => kind === "Deployment" && metadata.namespace === OWN_NAMESPACE,
  );
  const labels = instanceLabels(installation);
  const kinds = installation.handlers.flatMap(({ definition }) => ownKinds(definition));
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
