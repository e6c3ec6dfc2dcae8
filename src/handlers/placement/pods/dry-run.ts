import { ApiError, type ClusterReader, type Manifest, Pod, type StatefulSet } from "../../../api/index.ts";
import { satisfies } from "../change.ts";
import type { Rule } from "../rules.ts";
import { type PodSpec, podSpecPath, valueAt, type Workload } from "../workload.ts";

/** A Pod such as the workload's controller would make from this spec. */
function podOf(workload: Workload, spec: PodSpec): Manifest {
  const { apiVersion, kind } = workload;
  const { namespace, name, uid } = workload.metadata;
  const template = valueAt(workload, podSpecPath(kind).slice(0, -1)) as Partial<Pod> | undefined;
  const { labels, annotations } = template?.metadata ?? {};
  const claims = ((workload as StatefulSet).spec?.volumeClaimTemplates ?? []).map(({ metadata }) => ({
    name: metadata?.name,
    persistentVolumeClaim: { claimName: `${metadata?.name}-${name}-0` },
  }));
  const volumes = (spec.volumes ?? []).filter(
    (volume) => !claims.some((claim) => claim.name === volume.name),
  );
  return {
    apiVersion: "v1",
    kind: Pod.kind,
    metadata: {
      namespace,
      generateName: `${name}-`,
      labels,
      annotations,
      ownerReferences: [{ apiVersion, kind, name, uid, controller: true }],
    },
    spec: { ...spec, volumes: [...claims, ...volumes] },
  };
}

/** Why the template cannot do without its placement yet. Undefined if a Pod made from `bare` comes back placed. */
export async function whyNotPlaced(
  workload: Workload,
  bare: PodSpec,
  rules: readonly Rule[],
  cluster: Pick<ClusterReader, "dryRunCreate">,
): Promise<string | undefined> {
  try {
    const pod = await cluster.dryRunCreate(Pod, podOf(workload, bare));
    return satisfies(pod.spec ?? {}, rules)
      ? undefined
      : "it comes back unplaced, as it does until the webhook is installed and served in apply mode";
  } catch (error) {
    if (!(error instanceof ApiError)) throw error;
    // The generated name would make each refusal read as news.
    return `it is refused: ${error.message.replace(/"([^"]+-)[a-z0-9]{5}"/g, '"$1"')}`;
  }
}
