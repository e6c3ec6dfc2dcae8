import { ApiError } from "../../src/api/index.ts";
import type { ControlPlane } from "../../src/testing/control-plane.ts";
import { numbered } from "../../test/support/bulk.ts";
import { plainPod } from "../pods.ts";
import { until } from "../support.ts";

const QUOTAS = "/apis/quota.openshift.io/v1/clusterresourcequotas";

/** `failed` is any answer but the quota's own. */
export type Answer = "admitted" | "refused" | "failed";

/** It has no cap on connections, so creates that start together arrive together. */
export function createPod(
  plane: ControlPlane,
  pod: ReturnType<typeof plainPod>,
  query = "",
): Promise<Answer> {
  return plane.request("POST", `/api/v1/namespaces/${pod.metadata.namespace}/pods${query}`, pod).then(
    () => "admitted",
    (error) => {
      if (!(error instanceof ApiError)) throw error;
      return error.message.includes("exceeded quota") ? "refused" : "failed";
    },
  );
}

export function untilEnforced(plane: ControlPlane, namespace: string): Promise<void> {
  const tooLarge = plainPod(namespace, "probe", "1M");
  tooLarge.spec.containers[0]!.resources.limits.cpu = "1M";
  const isRefused = async () => (await createPod(plane, tooLarge, "?dryRun=All")) === "refused";
  return until("the quota refuses", isRefused, 120_000);
}

/** New namespaces under one new cluster quota, for as long as `work` takes. It begins once the quota refuses. */
export async function withTeam<T>(
  plane: ControlPlane,
  { members, hard }: { members: number; hard: object },
  work: (namespaces: string[]) => Promise<T>,
): Promise<T> {
  const team = `team-${crypto.randomUUID().slice(0, 8)}`;
  const namespaces = await Promise.all(
    numbered(team, members).map((name) => plane.createNamespace(name, { team })),
  );
  await plane.request("POST", QUOTAS, {
    apiVersion: "quota.openshift.io/v1",
    kind: "ClusterResourceQuota",
    metadata: { name: team },
    spec: {
      selector: { labels: { matchLabels: { team } } },
      quota: { hard: { "requests.cpu": "100k", ...hard } },
    },
  });
  await untilEnforced(plane, namespaces[0]!);
  try {
    return await work(namespaces);
  } finally {
    await plane.request("DELETE", `${QUOTAS}/${team}`);
  }
}
