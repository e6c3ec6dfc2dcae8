import type { AdmissionReader } from "../../../../api/index.ts";

export const NOT_ON_OPENSHIFT =
  'This is OpenShift, which enforces cluster quotas itself, so "enforce" stays off. Remove it from the config of cluster-quota.';

/** Only OpenShift's own API server has this view of the quotas. */
export async function isOpenShift(cluster: AdmissionReader): Promise<boolean> {
  const applied = { group: "quota.openshift.io", plural: "appliedclusterresourcequotas" };
  return (await cluster.discover(applied)) !== undefined;
}
