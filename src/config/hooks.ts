import { type Admission, type AdmissionHooks, isPolicy, type Operation } from "../api/admission.ts";
import { byOptions, ownKinds, permissionsOf } from "../api/declarations.ts";
import type { Handler } from "../api/handler.ts";
import { isKind, type Kind } from "../api/kind.ts";
import { allow } from "../api/permissions.ts";
import { DNS_LABEL } from "../base/dns-label.ts";
import { parseDuration } from "../base/duration.ts";
import { isRecord } from "../base/json.ts";
import type { ActiveHook, HookType, Mode } from "../engine/index.ts";
import { resourceName } from "../kube/objects.ts";
import { parseSelector, type Selector } from "../kube/selector.ts";
import { suggest } from "./problems.ts";

const OPERATIONS: readonly Operation[] = ["CREATE", "UPDATE", "DELETE", "CONNECT"];
const DEFAULT_OPERATIONS: Record<HookType, readonly Operation[]> = {
  mutate: ["CREATE"],
  validate: ["CREATE", "UPDATE"],
};
const TYPES: readonly HookType[] = ["mutate", "validate"];
/** Kubernetes allows 64, and the engine and the harness add a few. */
const MAX_MATCH_CONDITIONS = 60;

const HOOK_KEYS: Record<keyof AdmissionHooks, true> = {
  name: true,
  for: true,
  operations: true,
  subresources: true,
  namespaceSelector: true,
  objectSelector: true,
  matchConditions: true,
  includeTerminating: true,
  timeout: true,
  permissions: true,
  sideEffects: true,
  mutate: true,
  validate: true,
};
const POLICY_KEYS: Record<keyof Admission, true> = { ...HOOK_KEYS, options: true, iam: true };

function refuse(message: string): never {
  throw new TypeError(message);
}

/** Why a hook on this resource could stop the cluster, even under `failurePolicy: Ignore`. */
function dangerOf({ group, plural }: Kind, subresource: string): string | undefined {
  if (`${group}${plural}${subresource}`.includes("*"))
    return "a wildcard matches what the control plane needs";
  if (group === "coordination.k8s.io")
    return "a slow hook there breaks leader election and Nodes' heartbeats";
  if (group === "" && plural === "nodes" && subresource === "status") return "that is the Nodes' heartbeat";
  if (group === "authentication.k8s.io" || group === "authorization.k8s.io")
    return "other servers check every caller through it";
  if (group === "admissionregistration.k8s.io") return "the API server never calls a hook for it";
  return undefined;
}

function subresourcesOf({ subresources = [""] }: AdmissionHooks, kinds: readonly Kind[]): readonly string[] {
  if (!Array.isArray(subresources) || subresources.length === 0)
    refuse('Write "subresources" as a list, such as ["", "resize"]');
  for (const subresource of subresources) {
    for (const kind of kinds) {
      const danger = dangerOf(kind, subresource);
      const resource = resourceName(kind) + (subresource ? `/${subresource}` : "");
      if (danger) refuse(`A hook cannot be on ${resource}: ${danger}. Leave it out`);
      if (!/^[a-z0-9-]+$/.test(kind.plural))
        refuse(`"${kind.plural}" is not a plural. Name a subresource under "subresources"`);
    }
    if (typeof subresource !== "string" || !/^[a-z0-9-]*$/.test(subresource))
      refuse(`${JSON.stringify(subresource)} is not a subresource. Write its name alone, such as "resize"`);
  }
  return [...new Set(subresources)];
}

function operationsOf({ operations }: AdmissionHooks, type: HookType): readonly Operation[] {
  const isByType = isRecord(operations) && Object.keys(operations).every((key) => key in DEFAULT_OPERATIONS);
  const given: unknown = (isByType ? operations[type] : operations) ?? DEFAULT_OPERATIONS[type];
  if (!Array.isArray(given) || given.length === 0 || !given.every((one) => OPERATIONS.includes(one)))
    refuse(`Write "operations" as a list of ${OPERATIONS.join(", ")}, with no wildcard`);
  return [...new Set<Operation>(given)];
}

function selectorOf(hooks: AdmissionHooks, key: "namespaceSelector" | "objectSelector"): Selector {
  const text = hooks[key] ?? "";
  if (typeof text !== "string") refuse(`Write "${key}" as text, such as "tier=web,env notin (dev)"`);
  const selector = parseSelector(text);
  if (selector.some(({ operator }) => operator === "Gt" || operator === "Lt"))
    refuse(`A webhook's ${key} cannot have > or <. Use a match condition`);
  return selector;
}

function matchConditionsOf({ matchConditions = [] }: AdmissionHooks): ActiveHook["matchConditions"] {
  const isSound = (one: unknown): boolean =>
    isRecord(one) &&
    typeof one.name === "string" &&
    /^[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$/.test(one.name) &&
    typeof one.expression === "string" &&
    one.expression.trim() !== "";
  if (!Array.isArray(matchConditions) || !matchConditions.every(isSound))
    refuse('Write "matchConditions" as a list, such as [{ name: "not-dry", expression: "!request.dryRun" }]');
  if (matchConditions.length > MAX_MATCH_CONDITIONS)
    refuse(`List at most ${MAX_MATCH_CONDITIONS} match conditions`);
  if (new Set(matchConditions.map(({ name }) => name)).size < matchConditions.length)
    refuse("Two match conditions have the same name. Rename one");
  return matchConditions.map(({ name, expression }) => ({ name, expression }));
}

function timeoutSecondsOf({ timeout = "5s" }: AdmissionHooks): number {
  const seconds = ((typeof timeout === "string" && parseDuration(timeout)) || 0) / 1000;
  if (Number.isInteger(seconds) && seconds >= 1 && seconds <= 30) return seconds;
  return refuse('Write "timeout" in whole seconds, from "1s" to "30s"');
}

/** Nothing has type-checked a user's file, and a mistyped key would widen what a hook sees. */
function requireShape(hooks: AdmissionHooks, known: object): void {
  if (!isRecord(hooks)) refuse("Write each entry as { for, validate }");
  const stray = Object.keys(hooks).find((key) => !Object.hasOwn(known, key));
  if (stray !== undefined) refuse(`Unknown key "${stray}". ${suggest(stray, Object.keys(known))}`);
  const given = TYPES.map((type) => hooks[type]).filter((review) => review !== undefined);
  if (given.length === 0 || given.some((review) => typeof review !== "function"))
    refuse("Give a mutate function, a validate function, or both");
  const kinds = [hooks.for].flat();
  if (kinds.length === 0 || !kinds.every(isKind)) refuse('"for" is not a kind, or a list of kinds');
  if (hooks.name !== undefined && !DNS_LABEL.test(hooks.name))
    refuse(`"${hooks.name}" cannot name a hook. Use up to 63 lower-case letters, digits and dashes`);
}

/** The hooks that a policy or a handler has with these options. It throws at the first mistake in them. */
export function hooksOf(definition: Handler | Admission, options: unknown, mode: Mode): ActiveHook[] {
  const policy = isPolicy(definition) ? definition : undefined;
  const entries = isPolicy(definition) ? [definition] : byOptions(definition.admission, options);
  if (!Array.isArray(entries)) refuse("Write it as a list: [{ for, validate }]");
  const hooks = entries.flatMap((entry: AdmissionHooks) => {
    requireShape(entry, policy ? POLICY_KEYS : HOOK_KEYS);
    const kinds = ownKinds(entry);
    const subresources = subresourcesOf(entry, kinds);
    const name = policy || entry.name === undefined ? definition.name : `${entry.name}.${definition.name}`;
    const implied = isPolicy(definition)
      ? kinds.map((kind) => allow(kind, "get", "list"))
      : permissionsOf(definition, options);
    const common = {
      handler: definition.name,
      name,
      definition,
      mode,
      options,
      kinds,
      subresources,
      namespaceSelector: selectorOf(entry, "namespaceSelector"),
      objectSelector: selectorOf(entry, "objectSelector"),
      matchConditions: matchConditionsOf(entry),
      includeTerminating: entry.includeTerminating === true,
      timeoutSeconds: timeoutSecondsOf(entry),
      sideEffects: entry.sideEffects === true,
      permissions: [...implied, ...byOptions(entry.permissions, options)],
    };
    return TYPES.flatMap((type): ActiveHook[] => {
      const review = entry[type]?.bind(entry);
      if (review === undefined) return [];
      return [{ ...common, type, path: `/${type}/${name}`, operations: operationsOf(entry, type), review }];
    });
  });
  if (new Set(hooks.map(({ path }) => path)).size < hooks.length)
    refuse('Two entries have the same name. Give each a "name" of its own');
  return hooks;
}
