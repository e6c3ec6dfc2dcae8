import { isDeepStrictEqual } from "node:util";
import { Service } from "../../api/kinds.ts";
import { messageOf } from "../../base/errors.ts";
import type { Settings } from "../../engine/index.ts";
import type { Cluster } from "../../kube/cluster.ts";
import { hasStatus } from "../../kube/errors.ts";
import type { ResourceType } from "../../kube/objects.ts";
import { decodeBundle, expiryOf, isFor, isTrusted } from "../../webhook/ca-bundle.ts";
import {
  hostOf,
  MUTATING,
  readConfiguration,
  type StoredConfiguration,
  type StoredWebhook,
  VALIDATING,
} from "../../webhook/configurations.ts";
import { isWholeFleet, type WebhookAddress, webhookConfigurations } from "../../webhook/hooks.ts";
import { hookPathIn } from "../../webhook/paths.ts";
import { caBundleGrants } from "../admission-grants.ts";
import { isUnknownPath, probeService, probeUrl, type Served } from "./admission-probe.ts";
import { attempt, type Check, sample } from "./checks.ts";
import { checkGrants } from "./permissions.ts";

type Finding = Omit<Check, "name">;

/** Those that depend on what serves admission. */
export interface Remedies {
  readonly apply: string;
  readonly reach: string;
  readonly renew: string;
}

const FOR_RUN: Remedies = {
  apply: 'Apply the output of "shardloop manifests".',
  reach:
    'Check that "shardloop run --admission-addr" is ready, and that no firewall or NetworkPolicy is in the way.',
  renew:
    "The replicas' log says why they cannot renew it or keep the caBundle. If you supply the files, replace them.",
};

/** Without a URL, `manifests` prints the webhook configurations only beside the Service that they call. */
function forRun({ admission }: Settings): Remedies {
  if (admission?.url !== undefined) return FOR_RUN;
  const apply =
    'Apply the output of "shardloop manifests --run --image IMAGE". Outside the cluster, set admission.url and apply that of "shardloop manifests".';
  return { ...FOR_RUN, apply };
}

const OURS = "app.kubernetes.io/name=shardloop";

function unlessForbidden(error: unknown): undefined {
  if (!hasStatus(error, 403)) throw error;
}

function leftBehind({ kind, metadata, webhooks = [] }: StoredConfiguration, why: string): Finding {
  const refuses = webhooks.some(({ failurePolicy }) => failurePolicy !== "Ignore");
  return {
    status: refuses ? "failed" : "warning",
    detail: `${kind} ${metadata.name} is left behind: ${why}. It ${refuses ? "refuses" : "delays"} the requests that it matches`,
    remedy: `kubectl delete ${kind.toLowerCase()} ${metadata.name}`,
  };
}

/** Those of other installations, such as this one under an earlier name, whose Service is gone. */
async function checkOthers(cluster: Cluster, type: ResourceType, name: string): Promise<Finding[]> {
  const page = await cluster.list(type, { labelSelector: OURS }).catch(unlessForbidden);
  const findings: Finding[] = [];
  for (const other of (page?.items ?? []) as StoredConfiguration[]) {
    const service = other.webhooks?.[0]?.clientConfig.service;
    if (service === undefined || other.metadata.name === name) continue;
    const isGone = await cluster
      .get(Service, service, { metadataOnly: true })
      .then((one) => !one, unlessForbidden);
    if (isGone) findings.push(leftBehind(other, `its Service ${service.namespace}/${service.name} is gone`));
  }
  return findings;
}

function isAsWanted(stored: StoredWebhook | undefined, wanted: StoredWebhook): boolean {
  if (stored === undefined) return false;
  const { caBundle: _, ...clientConfig } = stored.clientConfig;
  return isDeepStrictEqual({ ...stored, clientConfig }, wanted);
}

function pathOf({ clientConfig: { url, service } }: StoredWebhook): string {
  const whole = url ?? service?.path ?? "/";
  return hookPathIn(whole) ?? whole;
}

function unanswered(webhooks: readonly StoredWebhook[], why: string, remedy: string): Finding {
  const refuses = webhooks.some(({ failurePolicy }) => failurePolicy !== "Ignore");
  return {
    status: refuses ? "failed" : "warning",
    detail: `The API server calls ${sample(webhooks.map(pathOf))}, ${why}. Matching requests ${refuses ? "are refused" : "pass without a review"}`,
    remedy,
  };
}

function compare(
  stored: StoredConfiguration,
  wanted: readonly StoredWebhook[],
  remedy: string,
  isFirst: boolean,
): Finding {
  const { kind, metadata, webhooks = [] } = stored;
  const named = (some: readonly StoredWebhook[], { name }: StoredWebhook): StoredWebhook | undefined =>
    some.find((one) => one.name === name);
  const names = (some: readonly StoredWebhook[]): string => sample(some.map(({ name }) => name));
  const extra = webhooks.filter((one) => named(wanted, one) === undefined);
  if (extra.length > 0) {
    const { status } = leftBehind({ ...stored, webhooks: extra }, "");
    return {
      status,
      detail: `${kind} ${metadata.name} still calls ${names(extra)}, which the config lacks`,
      remedy,
    };
  }
  const astray = webhooks.filter((one) => {
    const path = pathOf(named(wanted, one) ?? one);
    return pathOf(one) !== path && !(isFirst && pathOf(one) === path.replace(/^\/clusters\/[^/]+/, ""));
  });
  if (astray.length > 0)
    return unanswered(astray, "which this config does not answer for this cluster", remedy);
  const differing = wanted.filter((one) => !isAsWanted(named(webhooks, one), one));
  if (differing.length === 0)
    return { status: "ok", detail: `${kind} ${metadata.name} is as the config says` };
  return {
    status: "warning",
    detail: `${kind} ${metadata.name} differs from the config in ${names(differing)}`,
    remedy,
  };
}

function checkCertificate(
  { chain, isPublic }: Served,
  webhooks: readonly StoredWebhook[],
  now: number,
  remedy: string,
): Finding {
  const [leaf] = chain;
  const stale = (detail: string, status: Finding["status"] = "failed"): Finding => ({
    status,
    detail,
    remedy,
  });
  if (leaf === undefined) return stale("It shows no certificate");
  const expires = new Date(expiryOf(leaf)).toISOString();
  if (expiryOf(leaf) < now) return stale(`Its certificate expired at ${expires}`);
  const host = webhooks.map(({ clientConfig }) => hostOf(clientConfig)).find((one) => !isFor(leaf, one));
  if (host !== undefined) return stale(`Its certificate is not for ${host}`);
  const untrusting = webhooks.filter(({ clientConfig: { caBundle } }) => {
    const current = decodeBundle(caBundle).filter((one) => expiryOf(one) > now);
    return caBundle ? !isTrusted(chain, current) : !isPublic;
  });
  if (untrusting.length > 0)
    return stale(
      `The caBundle of ${sample(untrusting.map(({ name }) => name))} does not trust its certificate`,
    );
  if (expiryOf(leaf) - now < (expiryOf(leaf) - Date.parse(leaf.validFrom)) / 10)
    return stale(`Its certificate expires at ${expires}, and should have been renewed`, "warning");
  return { status: "ok", detail: `It answers, with a trusted certificate that expires at ${expires}` };
}

function endpointOf({ clientConfig: { url, service } }: StoredWebhook): string {
  return (
    url?.replace(/\/(mutate|validate)\/[^/]+$/, "") ?? `the Service ${service?.namespace}/${service?.name}`
  );
}

async function checkEndpoint(
  cluster: Cluster,
  endpoint: string,
  webhooks: readonly StoredWebhook[],
  { reach, renew }: Remedies,
): Promise<Finding> {
  const service = webhooks[0]?.clientConfig.service;
  let served: Served | undefined;
  try {
    served = await (service === undefined ? probeUrl(endpoint) : probeService(cluster, service));
  } catch (error) {
    const refuses = webhooks.some(({ failurePolicy }) => failurePolicy !== "Ignore");
    return {
      status: "failed",
      detail: `${service ? "The API server" : "This machine"} cannot reach ${endpoint}: ${messageOf(error)}`,
      remedy: `${reach} Until then, matching requests ${refuses ? "are refused" : "pass without a review"}.`,
    };
  }
  if (served !== undefined) {
    const certificate = checkCertificate(served, webhooks, Date.now(), renew);
    const isUnknown = await Promise.all(
      webhooks.map(({ clientConfig }) => isUnknownPath(cluster, clientConfig)),
    );
    const unknown = webhooks.filter((_, at) => isUnknown[at]);
    if (unknown.length === 0 || certificate.status === "failed") return certificate;
    const remedy = "Finish the update to this config, or apply the manifests of the config that is running.";
    return unanswered(unknown, "where what is running has no hook", remedy);
  }
  return {
    status: "warning",
    detail: `Not tried: this user may not get services/proxy for ${endpoint}, and shardloop does not need to`,
    remedy: "Run doctor as a user who may.",
  };
}

function checkFailurePolicy({ admission }: Settings): Check[] {
  const reserving = admission?.hooks.filter(({ sideEffects, mode }) => sideEffects && mode === "apply") ?? [];
  if (reserving.length === 0 || admission?.failurePolicy === "Fail") return [];
  const handlers = sample([...new Set(reserving.map(({ handler }) => handler))]);
  return [
    {
      name: "failure policy",
      status: "warning",
      detail: `Under Ignore, a request that ${handlers} cannot review is allowed and reserves nothing, so an outage can take it past a limit`,
      remedy: "If the limits must hold then too, set admission.failurePolicy: Fail.",
    },
  ];
}

export interface AdmissionCheckOptions {
  readonly remedies?: Remedies;
  /** A fleet grew from this cluster, and so still answers its old paths. */
  readonly isFirst?: boolean;
}

/** Checks one cluster's webhook configurations. For a config with no hooks it says nothing unless one is left behind. */
export async function checkAdmission(
  settings: Settings,
  address: WebhookAddress,
  cluster: Cluster,
  { remedies = forRun(settings), isFirst = false }: AdmissionCheckOptions = {},
): Promise<Check[]> {
  if (isWholeFleet(settings)) return [];
  const wanted = webhookConfigurations(settings, address);
  const endpoints = new Map<string, StoredWebhook[]>();

  async function checkConfiguration(type: ResourceType): Promise<Finding[]> {
    const hooks = wanted.find(({ kind }) => kind === type.kind)?.webhooks as StoredWebhook[] | undefined;
    const read = await readConfiguration(cluster, type, address.name).catch(unlessForbidden);
    const stored = read?.configuration;
    if (hooks === undefined) return stored ? [leftBehind(stored, "the config has no such hook")] : [];
    if (read === undefined)
      return [
        {
          status: "warning",
          detail: `This user may not list ${type.plural}`,
          remedy: "Run doctor as a user who may.",
        },
      ];
    if (stored === undefined) {
      const detail = `${type.kind} ${address.name} does not exist, so its hooks are not called`;
      return [{ status: "warning", detail, remedy: remedies.apply }];
    }
    for (const one of stored.webhooks ?? [])
      endpoints.set(endpointOf(one), [...(endpoints.get(endpointOf(one)) ?? []), one]);
    return [compare(stored, hooks, remedies.apply, isFirst)];
  }

  const checks: Check[] = [];
  const run = async (name: string, check: () => Promise<Finding | Finding[]>): Promise<void> => {
    checks.push(
      ...(await attempt(name, async () => [await check()].flat().map((one) => ({ ...one, name })))),
    );
  };
  const grants = caBundleGrants(settings, address);
  if (grants.length > 0) await run("admission permissions", () => checkGrants("", grants, { cluster }));
  for (const type of [MUTATING, VALIDATING]) {
    await run("webhook configuration", async () =>
      (await Promise.all([checkConfiguration(type), checkOthers(cluster, type, address.name)])).flat(),
    );
  }
  checks.push(...checkFailurePolicy(settings));
  for (const [endpoint, webhooks] of endpoints)
    await run("admission endpoint", () => checkEndpoint(cluster, endpoint, webhooks, remedies));
  return checks;
}
