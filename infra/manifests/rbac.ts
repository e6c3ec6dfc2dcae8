import type { Verb } from "../../src/api/permissions.ts";
import { UsageError } from "../../src/base/errors.ts";
import type { Settings } from "../../src/engine/index.ts";
import type { Manifest } from "../../src/kube/objects.ts";
import { caBundleGrants } from "../../src/ops/admission-grants.ts";
import { engineGrants, type Grant, handlerGrants, hookGrants, READS } from "../../src/ops/grants.ts";
import { runWebhookAddress } from "../../src/runtime/webhook-address.ts";
import { type Installation, kubernetesGroups } from "../installation.ts";

const RBAC = "rbac.authorization.k8s.io";
const VERBS: readonly Verb[] = ["get", "list", "watch", "create", "update", "patch", "delete", "bind"];

export interface Account {
  readonly namespace: string;
  readonly name: string;
}

interface Rule {
  readonly apiGroups: readonly string[];
  readonly resources: readonly string[];
  readonly resourceNames?: readonly string[];
  readonly verbs: Verb[];
}

function checkedGrants(handler: string, grants: Grant[]): Grant[] {
  const wild = grants.find(
    ({ group, resource, verb }) => `${group}${resource}`.includes("*") || !VERBS.includes(verb),
  );
  if (wild !== undefined) {
    throw new UsageError(
      "PERMISSION_INVALID",
      `The handler ${handler} declares "${wild.verb}" on "${wild.resource}" in the group "${wild.group}". ` +
        `Generated RBAC has no wildcard: name each resource, and use the verbs ${VERBS.join(", ")}.`,
    );
  }
  const unnamed = grants.find(({ verb, name }) => verb === "bind" && name === undefined);
  if (unnamed !== undefined) {
    throw new UsageError(
      "PERMISSION_INVALID",
      `The handler ${handler} declares "bind" on all ${unnamed.resource}, which would let it grant any of them. ` +
        'Name those that it binds, as in { ...allow(ClusterRole, "bind"), names: ["edit"] }.',
    );
  }
  return grants;
}

function grantKey({ namespace, group, resource, name, verb }: Grant): string {
  return JSON.stringify([namespace ?? "", group, resource, name ?? null, VERBS.indexOf(verb)]);
}

/** In a fixed order, without those that a wider grant already covers. */
function distinct(grants: readonly Grant[]): Grant[] {
  const byKey = new Map(grants.map((grant) => [grantKey(grant), grant]));
  const widenings = [
    { namespace: undefined },
    { name: undefined },
    { namespace: undefined, name: undefined },
  ];
  const isCovered = (key: string, grant: Grant): boolean =>
    widenings
      .map((wider) => grantKey({ ...grant, ...wider }))
      .some((wide) => wide !== key && byKey.has(wide));
  return [...byKey]
    .filter(([key, grant]) => !isCovered(key, grant))
    .sort(([a], [b]) => (a < b ? -1 : 1))
    .map(([, grant]) => grant);
}

/** The cluster-wide rules are under undefined. */
function rulesByNamespace(grants: readonly Grant[]): Map<string | undefined, Map<string, Rule>> {
  const scopes = new Map<string | undefined, Map<string, Rule>>();
  for (const { namespace, group, resource, name, verb } of grants) {
    const rules = scopes.get(namespace) ?? new Map<string, Rule>();
    const key = JSON.stringify([group, resource, name]);
    const named = name === undefined ? {} : { resourceNames: [name] };
    const rule: Rule = rules.get(key) ?? { apiGroups: [group], resources: [resource], ...named, verbs: [] };
    rule.verbs.push(verb);
    scopes.set(namespace, rules.set(key, rule));
  }
  return scopes;
}

function boundRoles(
  name: string,
  grants: readonly Grant[],
  group: string | undefined,
  accounts: readonly Account[],
): Manifest[] {
  const subjects = [
    ...(group === undefined ? [] : [{ kind: "Group", apiGroup: RBAC, name: group }]),
    ...accounts.map((account) => ({ kind: "ServiceAccount", ...account })),
  ];
  return [...rulesByNamespace(grants)].flatMap(([namespace, rules]) => {
    const kind = namespace === undefined ? "ClusterRole" : "Role";
    const metadata = { name, ...(namespace !== undefined && { namespace }) };
    return [
      { apiVersion: `${RBAC}/v1`, kind, metadata, rules: [...rules.values()] },
      {
        apiVersion: `${RBAC}/v1`,
        kind: `${kind}Binding`,
        metadata,
        roleRef: { apiGroup: RBAC, kind, name },
        subjects,
      },
    ];
  });
}

function admissionGrants(settings: Settings): Grant[] {
  return (settings.admission?.hooks ?? []).flatMap((hook) =>
    checkedGrants(hook.handler, hookGrants(hook, settings)),
  );
}

function allGrants(settings: Settings): Grant[] {
  return distinct([
    ...engineGrants(),
    ...settings.handlers.flatMap((handler) =>
      checkedGrants(handler.definition.name, handlerGrants(handler, settings)),
    ),
    ...admissionGrants(settings),
  ]);
}

/** All that the handlers declare, for these ServiceAccounts and nobody else. */
export function accountRbacManifests(
  { names, settings }: Installation,
  accounts: readonly Account[],
): Manifest[] {
  return boundRoles(names.stack, allGrants(settings), undefined, accounts);
}

/** For the ServiceAccounts that `run` serves admission as. Nothing, if there are none or no hooks. */
export function caBundleRbacManifests(
  { config, settings }: Installation,
  accounts: readonly Account[],
): Manifest[] {
  const address = runWebhookAddress(config);
  const grants = accounts.length === 0 ? [] : caBundleGrants(settings, address);
  return boundRoles(`${address.name}-admission`, grants, undefined, accounts);
}

/**
 * Two sets of roles, bound to `kubernetesGroups` and to the given ServiceAccounts. `reconcile` has all
 * that the handlers declare. `read`, for the forwarder and resync, has only the reads of whole objects.
 * With hooks there is a third, `review`, which has only what they read.
 */
export function rbacManifests(
  installation: Installation,
  accounts: { readonly reconcile?: readonly Account[]; readonly read?: readonly Account[] } = {},
): Manifest[] {
  const { names, settings } = installation;
  const groups = kubernetesGroups(installation);
  const grants = allGrants(settings);
  const reads = grants.filter(({ verb, resource }) => READS.includes(verb) && !resource.includes("/"));
  const reviews = settings.admission ? distinct([...engineGrants(), ...admissionGrants(settings)]) : [];
  return [
    ...boundRoles(`${names.stack}-reconcile`, grants, groups.reconcile, accounts.reconcile ?? []),
    ...boundRoles(`${names.stack}-read`, reads, groups.read, accounts.read ?? []),
    ...boundRoles(`${names.stack}-review`, reviews, groups.review, []),
  ];
}
