import type { Admission, AdmissionHooks, MatchCondition, Operation } from "../../api/admission.ts";
import type { Handler } from "../../api/handler.ts";
import type { Kind } from "../../api/kind.ts";
import type { Permission } from "../../api/permissions.ts";
import type { Selector } from "../../kube/selector.ts";

export type HookType = "mutate" | "validate";

export type FailurePolicy = "Ignore" | "Fail";

/** One `mutate` or `validate` function, with its defaults filled in. */
export interface ActiveHook {
  /** The name of the policy or handler that has it. Modes and pauses go by that. */
  readonly handler: string;
  /** The same, or `ENTRY.HANDLER` for a named entry of a handler's `admission`. */
  readonly name: string;
  readonly type: HookType;
  /** Such as `/validate/registry`. */
  readonly path: string;
  readonly definition: Handler | Admission;
  readonly mode: "apply" | "observe";
  /** In a fleet, it runs only on the clusters whose labels match. */
  readonly clusterSelector?: Selector;
  readonly clusterSelectorText?: string;
  readonly options: unknown;
  /** As the config has them. */
  readonly rawOptions?: unknown;
  readonly kinds: readonly Kind[];
  readonly operations: readonly Operation[];
  /** `""` is the object itself. */
  readonly subresources: readonly string[];
  readonly namespaceSelector: Selector;
  readonly objectSelector: Selector;
  readonly matchConditions: readonly MatchCondition[];
  readonly includeTerminating: boolean;
  readonly timeoutSeconds: number;
  readonly sideEffects: boolean;
  /** The declared ones, and those that need no entry. */
  readonly permissions: readonly Permission[];
  readonly review: NonNullable<AdmissionHooks["mutate"]>;
}

export interface AdmissionSettings {
  /** At least one, in the config's order. */
  readonly hooks: readonly ActiveHook[];
  /** With no slash at its end. */
  readonly url?: string;
  readonly failurePolicy: FailurePolicy;
  /** All of them, kube-system and shardloop's own included. */
  readonly exemptNamespaces: readonly string[];
}

/** A hook on a resource that a config names cannot know its kind before a request comes. */
export function isKnownByPlural({ kind, plural }: Kind): boolean {
  return kind === plural;
}
