// How the pod of a fleet's `run` gets the kubeconfigs that the config names on someone's own machine.
import type { ClusterEntry } from "../../src/engine/index.ts";
import type { Installation } from "../installation.ts";

const DIRECTORY = "/var/run/secrets/shardloop/clusters";

export interface PodKubeconfigs {
  /** With the config that the pod gets. */
  readonly installation: Installation;
  readonly mounts: readonly object[];
  readonly volumes: readonly object[];
}

function usesKubeconfig({ context, kubeconfig }: ClusterEntry): boolean {
  return (context ?? kubeconfig) !== undefined;
}

/** Each is a key of one Secret, which the user makes: no credential is ever printed. */
export function podKubeconfigs(installation: Installation, warn?: (message: string) => void): PodKubeconfigs {
  const { config, raw, names } = installation;
  const { clusters: entries = [] } = config;
  const wanted = entries.filter(usesKubeconfig);
  if (wanted.length === 0) return { installation, mounts: [], volumes: [] };
  const secretName = `${names.stack}-clusters`;
  const files = wanted.map(({ name }) => `--from-file=${name}=FILE`).join(" ");
  warn?.(
    "The pod reads a kubeconfig for each cluster from a Secret, with its certificates inline and the entry's context. " +
      `Make it in the cluster that hosts the pod: kubectl --context CONTEXT_OF_HOST -n ${config.run.namespace} create secret generic ${secretName} ${files}`,
  );
  const clusters = entries.map((entry) =>
    usesKubeconfig(entry) ? { ...entry, kubeconfig: `${DIRECTORY}/${entry.name}` } : entry,
  );
  return {
    installation: { ...installation, raw: { ...raw, clusters } },
    mounts: [{ name: "clusters", mountPath: DIRECTORY, readOnly: true }],
    volumes: [{ name: "clusters", secret: { secretName } }],
  };
}
