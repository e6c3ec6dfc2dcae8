import { messageOf } from "../../../base/errors.ts";
import { checkCluster, type Member, type Settings, type Store } from "../../../engine/index.ts";
import type { Cluster } from "../../../kube/cluster.ts";
import { checkAdmission } from "../../../ops/doctor/admission.ts";
import { attempt, type Check } from "../../../ops/doctor/checks.ts";
import { isFunctionUrl, stackWebhookAddress } from "../../webhook-address.ts";
import { type AdmissionUrl, findAdmissionUrl } from "../admission-url.ts";
import { type StackNames, stackNames } from "../names.ts";
import type { AwsTarget } from "../open.ts";
import type { Finding } from "./resources.ts";

const REMEDIES = {
  apply: 'Apply the output of "shardloop manifests --aws".',
  reach:
    "Check the log of the admission function, and that no policy of the account forbids a public function URL.",
  renew: "A function URL has a public certificate, so its webhooks need no caBundle. Remove it.",
};

function judgeUrl({ url, isOpen }: AdmissionUrl, configured = url): Finding {
  if (!isOpen) {
    const remedy = "Set the URL's auth type back to NONE.";
    return { status: "failed", detail: `${url} needs signed requests, which no API server sends`, remedy };
  }
  // Any other may be a proxy in front of it.
  if (configured !== url && isFunctionUrl(configured)) {
    const remedy = `Correct or remove admission.url. ${REMEDIES.apply}`;
    return {
      status: "failed",
      detail: `admission.url is ${configured}, but the function's is ${url}`,
      remedy,
    };
  }
  return { status: "ok", detail: `${url} takes reviews from anyone` };
}

/** The function's URL, and the one that API servers should call, which may be a proxy's. */
export async function checkAdmissionUrl(
  settings: Settings,
  names: StackNames,
  target: AwsTarget,
): Promise<{ checks: Check[]; url?: string }> {
  const { admission } = settings;
  if (admission === undefined) return { checks: [] };
  let { url } = admission;
  const checks = await attempt("admission URL", async () => {
    const found = await findAdmissionUrl(names, target);
    url ??= found.url;
    return { name: "admission URL", ...judgeUrl(found, url) };
  });
  return { checks, url };
}

export interface HooksTarget {
  /** One cluster's. */
  readonly settings: Settings;
  readonly store: Store;
  readonly names: StackNames;
  readonly url: string | undefined;
  /** With the caller's credentials, since no function may read a webhook configuration. */
  connect(): Promise<Cluster>;
  readonly isFirst?: Member["isFirst"];
}

/** One cluster's webhook configurations. A stack that has reviewed nothing lately and has no hooks needs no kubeconfig. */
export async function checkStackHooks({
  settings,
  store,
  names,
  url,
  connect,
  isFirst,
}: HooksTarget): Promise<Check[]> {
  const { admission } = settings;
  try {
    if (admission ? url === undefined : (await store.list("admission")).items.length === 0) return [];
    const cluster = await connect();
    try {
      await checkCluster({ store, cluster });
      const wanted = { ...settings, admission: admission && { ...admission, url } };
      return await checkAdmission(wanted, stackWebhookAddress(names), cluster, {
        remedies: REMEDIES,
        isFirst: isFirst?.(),
      });
    } finally {
      await cluster.close();
    }
  } catch (error) {
    if (admission === undefined) return [];
    const remedy = "Run doctor with a kubeconfig for the stack's cluster.";
    return [
      {
        name: "webhook configuration",
        status: "warning",
        detail: `Not checked: ${messageOf(error)}`,
        remedy,
      },
    ];
  }
}

/** The same for a cluster of a fleet. What is wrong with the URL is among the fleet's own checks. */
export async function checkMemberHooks(
  { clusterName }: Settings,
  target: AwsTarget,
  member: Member<Cluster, Store | undefined>,
  signal: AbortSignal,
): Promise<Check[]> {
  const { settings, store, isFirst } = member;
  if (store === undefined) return [];
  const names = stackNames(clusterName, target.stage);
  const { url } = await checkAdmissionUrl(settings, names, target);
  return checkStackHooks({ settings, store, names, url, isFirst, connect: () => member.connect({ signal }) });
}
