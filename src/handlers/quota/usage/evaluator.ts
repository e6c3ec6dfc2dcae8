import type { GroupResource, KubeObject, ResourceType } from "../../../api/index.ts";
import type { Rules } from "./rules.ts";
import type { ScopeRequirement } from "./scopes.ts";
import type { Usage } from "./usage.ts";

/** How the objects of one resource are charged. */
export interface Evaluator<T extends KubeObject = KubeObject, Traits = unknown> {
  /** With its version where every cluster serves it, and otherwise left to discovery. */
  readonly resource: ResourceType | GroupResource;
  /** The names that charge 1 for every stored object, and so need metadata only. */
  readonly counts: readonly string[];
  /** The names that depend on an object's body. */
  readonly body?: {
    measures(name: string): boolean;
    /** What the object costs, unless its charge has ended. */
    usage(object: T, rules: Rules): Usage;
    /** False if that is the same by all rules, so that the server need not be asked for its version. */
    dependsOnRules?(object: T): boolean;
    /** The last moment of that charge in epoch milliseconds, if it ends while the object is stored. */
    chargedUntil?(object: T): number | undefined;
    /** A field selector that leaves out only objects whose charge has ended. */
    readonly stillCharged?: string;
  };
  /** Whether admission checks this update. Absent: it checks only creates. */
  checksUpdate?(object: T, oldObject: T, subresource: string | undefined): boolean;
  /** What the object must specify for a quota with these names, and does not, in upstream's words. */
  whatIsUnspecified?(object: T, names: readonly string[]): string | undefined;
  /** Absent: no scope ever matches this resource. */
  readonly scopes?: {
    /** All that a scope can ask of the object, as JSON. */
    traitsOf(object: T): Traits;
    matches(traits: Traits, scope: ScopeRequirement): boolean;
  };
}
