import type { MatchCondition, Operation } from "../../api/admission.ts";
import type { Selector } from "../../kube/selector.ts";
import { exemptingConditions, namespaceScope, type Scope } from "./exemptions.ts";
import type { ActiveHook, FailurePolicy } from "./hook.ts";

interface LabelSelector {
  readonly matchExpressions?: readonly { key: string; operator: string; values?: readonly string[] }[];
}

interface Rule {
  readonly apiGroups: readonly string[];
  readonly apiVersions: readonly string[];
  readonly resources: readonly string[];
  readonly operations: readonly Operation[];
  readonly scope: "Namespaced" | "Cluster";
}

/** An entry of a webhook configuration, less its `clientConfig`. Every field that the server defaults is given. */
export interface Webhook {
  readonly name: string;
  readonly admissionReviewVersions: readonly string[];
  readonly rules: readonly Rule[];
  readonly matchPolicy: "Equivalent";
  readonly namespaceSelector: LabelSelector;
  readonly objectSelector: LabelSelector;
  readonly matchConditions?: readonly MatchCondition[];
  readonly failurePolicy: FailurePolicy;
  readonly sideEffects: "None" | "NoneOnDryRun";
  readonly timeoutSeconds: number;
  readonly reinvocationPolicy?: "Never";
}

export interface WebhookEntry {
  readonly hook: ActiveHook;
  readonly webhook: Webhook;
}

function labelSelector(selector: Selector): LabelSelector {
  if (selector.length === 0) return {};
  return {
    matchExpressions: selector.map(({ key, operator, values }) => ({
      key,
      operator,
      ...(values.length > 0 && { values }),
    })),
  };
}

function toWebhook(scope: Scope, hook: ActiveHook): Webhook {
  const matchConditions = [...exemptingConditions(hook), ...hook.matchConditions];
  const applies = hook.mode === "apply";
  return {
    name: `${hook.name}.shardloop.dev`,
    admissionReviewVersions: ["v1"],
    rules: hook.kinds.map(({ group, version, plural, namespaced }) => ({
      apiGroups: [group],
      apiVersions: [version],
      resources: hook.subresources.map((subresource) => (subresource ? `${plural}/${subresource}` : plural)),
      operations: hook.operations,
      scope: namespaced ? "Namespaced" : "Cluster",
    })),
    matchPolicy: "Equivalent",
    namespaceSelector: labelSelector([...namespaceScope(scope), ...hook.namespaceSelector]),
    objectSelector: labelSelector(hook.objectSelector),
    ...(matchConditions.length > 0 && { matchConditions }),
    failurePolicy: (applies && scope.admission?.failurePolicy) || "Ignore",
    sideEffects: hook.sideEffects ? "NoneOnDryRun" : "None",
    timeoutSeconds: hook.timeoutSeconds,
    ...(hook.type === "mutate" && { reinvocationPolicy: "Never" }),
  };
}

/** What the API server must be told of each hook. Empty for a config that has none. */
export function webhookEntries(scope: Scope): WebhookEntry[] {
  return (scope.admission?.hooks ?? []).map((hook) => ({ hook, webhook: toWebhook(scope, hook) }));
}
