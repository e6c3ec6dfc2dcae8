type Ways = Partial<Record<"context" | "kubeconfig" | "inCluster" | "eks", unknown>>;

/** Of an entry in `clusters`. One that does not stands for the discovered cluster of its name. */
export function saysHowToReach({ context, kubeconfig, inCluster, eks }: Ways): boolean {
  return (context ?? kubeconfig ?? inCluster ?? eks) !== undefined;
}
