import type { AdmissionReader, Diagnostic } from "../../../../api/index.ts";

export const NOT_ON_OPENSHIFT: Diagnostic = {
  problem: 'This is OpenShift, which enforces cluster quotas itself, so "enforce" stays off.',
  remedy: "Delete its webhook configuration, if you applied one, and remove the option from cluster-quota.",
};

/** Only OpenShift's own API server has this view of the quotas. */
export async function isOpenShift(cluster: Pick<AdmissionReader, "discover">): Promise<boolean> {
  const applied = { group: "quota.openshift.io", plural: "appliedclusterresourcequotas" };
  return (await cluster.discover(applied)) !== undefined;
}
