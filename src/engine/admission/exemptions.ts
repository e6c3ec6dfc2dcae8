import type { MatchCondition } from "../../api/admission.ts";
import type { Kind } from "../../api/kind.ts";
import { type GroupResource, resourceName } from "../../kube/objects.ts";
import { matchesSelector, type Selector } from "../../kube/selector.ts";
import type { Settings } from "../settings.ts";
import type { ActiveHook } from "./hook.ts";
import type { ReviewRequest } from "./wire.ts";

// Each exemption is given to the API server, so that it holds while admission is down, and is checked again
// here, since the installed webhook configuration may be older than the config.

const NAME_LABEL = "kubernetes.io/metadata.name";

export type Scope = Pick<Settings, "namespaces" | "admission">;

/** What a kubelet must write before its Node is ready. */
const OF_A_NEW_NODE = ["nodes", "csinodes.storage.k8s.io"];

/** What an API server writes for itself. Without some it exits, and without the others no pod can reach it. */
const OF_AN_API_SERVER = [
  ...["roles", "rolebindings", "clusterroles", "clusterrolebindings"].map(
    (plural) => `${plural}.rbac.authorization.k8s.io`,
  ),
  "priorityclasses.scheduling.k8s.io",
  "flowschemas.flowcontrol.apiserver.k8s.io",
  "prioritylevelconfigurations.flowcontrol.apiserver.k8s.io",
  "apiservices.apiregistration.k8s.io",
  "ipaddresses.networking.k8s.io",
  "servicecidrs.networking.k8s.io",
  "namespaces",
  "services",
  "endpoints",
  "endpointslices.discovery.k8s.io",
];

function isOneOf(names: readonly string[], resource: GroupResource): boolean {
  return names.includes(resourceName(resource));
}

/** Matches the namespaces that hooks may see. */
export function namespaceScope({ namespaces: { include, exclude = [] }, admission }: Scope): Selector {
  const left = [...new Set([...(admission?.exemptNamespaces ?? []), ...exclude])].sort();
  return [
    { key: NAME_LABEL, operator: "NotIn", values: left },
    ...(include ? [{ key: NAME_LABEL, operator: "In" as const, values: include }] : []),
  ];
}

/** What is in no namespace is always seen. */
export function mayAdmitIn(scope: Scope, namespace: string | undefined): boolean {
  if (namespace === undefined) return true;
  return scope.admission !== undefined && matchesSelector(namespaceScope(scope), { [NAME_LABEL]: namespace });
}

interface Exemption extends MatchCondition {
  appliesTo(hook: ActiveHook): boolean;
  /** The opposite of `expression`. */
  exempts(request: ReviewRequest): boolean;
}

const EXEMPTIONS: readonly Exemption[] = [
  {
    name: "shardloop.dev/not-terminating",
    expression: "request.operation != 'UPDATE' || !has(oldObject.metadata.deletionTimestamp)",
    appliesTo: (hook) => hook.operations.includes("UPDATE") && !hook.includeTerminating,
    exempts: ({ operation, oldObject }) =>
      operation === "UPDATE" && oldObject?.metadata.deletionTimestamp !== undefined,
  },
  {
    // A hook that runs in the cluster needs a Node before it can admit one.
    name: "shardloop.dev/not-a-kubelet",
    expression:
      "!(request.resource.resource in ['nodes', 'csinodes']) || !has(request.userInfo.groups) || !('system:nodes' in request.userInfo.groups)",
    appliesTo: (hook) => hook.kinds.some((kind) => isOneOf(OF_A_NEW_NODE, kind)),
    exempts: ({ resource, user }) => isOneOf(OF_A_NEW_NODE, resource) && user.groups.includes("system:nodes"),
  },
  {
    name: "shardloop.dev/not-the-api-server",
    expression: "!has(request.userInfo.username) || request.userInfo.username != 'system:apiserver'",
    appliesTo: (hook) => hook.kinds.some((kind) => isOneOf(OF_AN_API_SERVER, kind)),
    exempts: ({ user }) => user.username === "system:apiserver",
  },
];

export function exemptingConditions(hook: ActiveHook): MatchCondition[] {
  return EXEMPTIONS.filter((one) => one.appliesTo(hook)).map(({ name, expression }) => ({
    name,
    expression,
  }));
}

/** The hook's kind that the request is about, or undefined if the hook must not see the request. */
export function kindToReview(scope: Scope, hook: ActiveHook, request: ReviewRequest): Kind | undefined {
  const { resource, operation, subresource = "", object, oldObject } = request;
  const kind = hook.kinds.find(
    ({ group, version, plural }) =>
      group === resource.group &&
      (version === resource.version || version === "*") &&
      plural === resource.plural,
  );
  const namespace = resourceName(resource) === "namespaces" ? object.metadata.name : request.namespace;
  const isSeen =
    hook.operations.includes(operation) &&
    hook.subresources.includes(subresource) &&
    mayAdmitIn(scope, namespace) &&
    [object, oldObject].some((one) => one && matchesSelector(hook.objectSelector, one.metadata.labels)) &&
    !EXEMPTIONS.some((one) => one.appliesTo(hook) && one.exempts(request));
  return isSeen ? kind : undefined;
}
