import type * as z from "zod";
import type { GroupResource, KubeObject } from "../kube/objects.ts";
import { type ByOptions, type IamDeclaration, requireHandlerName } from "./definition.ts";
import type { Kind, ObjectOf } from "./kind.ts";
import type { Permission } from "./permissions.ts";
import type { ClusterReader } from "./reader.ts";
import type { OpenReservations } from "./reservations.ts";

export type Operation = "CREATE" | "UPDATE" | "DELETE" | "CONNECT";

/** Who made the request, as the API server says. */
export interface UserInfo {
  readonly username: string;
  readonly uid?: string;
  readonly groups: readonly string[];
  readonly extra?: Readonly<Record<string, readonly string[]>>;
}

/** A handler's client, less what is about the object being reconciled, and what would call the hook again. */
export type AdmissionReader = Omit<ClusterReader, "ownedNames" | "made" | "versionsSince" | "dryRunCreate">;

export interface AdmissionContext<T = KubeObject, Options = unknown> {
  readonly cluster: AdmissionReader;
  /** The config's `cluster.name`. */
  readonly clusterName: string;
  /** In a fleet, this cluster's labels. Otherwise empty. */
  readonly clusterLabels: Readonly<Record<string, string>>;
  readonly options: Options;
  readonly operation: Operation;
  /** What the request is for. */
  readonly resource: GroupResource;
  /** Such as `resize`. Undefined for the object itself. */
  readonly subresource: string | undefined;
  /** The stored object, on UPDATE and DELETE. */
  readonly oldObject: T | undefined;
  readonly user: UserInfo;
  /** True for a dry-run request, in `plan`, in observe mode and while paused. Change nothing then. */
  readonly dryRun: boolean;
  /** True in observe mode and while paused, when the answer is only recorded. */
  readonly observing: boolean;
  /** The records that the handler's reviews and reconciles share. Set `sideEffects` if you reserve. */
  readonly reservations: OpenReservations;
  /** Aborts shortly before the API server stops waiting. Pass it to anything slow. */
  readonly signal: AbortSignal;
  /** Epoch milliseconds, fixed for this review. */
  readonly now: number;
}

/** What a hook must return. `{}` allows the request. */
export interface Validation {
  /** Refuses the request, with this message. */
  readonly deny?: string;
  /** Shown to whoever made the request. */
  readonly warnings?: readonly string[];
}

export interface Mutation extends Validation {
  /** A merge patch: null removes a field, and a list replaces the list. */
  readonly patch?: Readonly<Record<string, unknown>>;
}

type Review<T, Options, Answer> = {
  // A method, so that a policy of any kind fits the engine's general type.
  method(object: T, context: AdmissionContext<T, Options>): Answer | Promise<Answer>;
}["method"];

/** A CEL test that the API server makes first. It calls the hook only if all are true. */
export interface MatchCondition {
  readonly name: string;
  readonly expression: string;
}

/** A mutating hook, a validating hook or both, and the requests that they see. */
export interface AdmissionHooks<Own extends Kind = Kind, Options = unknown> {
  /** Tells apart the entries of a handler's `admission`. One of them may have none. */
  readonly name?: string;
  /** A kind whose version is `*` stands for all of its versions. */
  readonly for: Own | readonly Own[];
  /** Default: CREATE for `mutate`; CREATE and UPDATE for `validate`. On DELETE the object is the stored one. */
  readonly operations?:
    | readonly Operation[]
    | { readonly mutate?: readonly Operation[]; readonly validate?: readonly Operation[] };
  /** Such as `["", "resize"]`, where `""` is the object itself. Default: `[""]`. */
  readonly subresources?: readonly string[];
  /** Label selectors, as kubectl takes them. */
  readonly namespaceSelector?: string;
  readonly objectSelector?: string;
  readonly matchConditions?: readonly MatchCondition[];
  /** Also see updates of an object that is being deleted. Refusing those can keep a finalizer on for good. */
  readonly includeTerminating?: boolean;
  /** How long the API server waits, in whole seconds from `1s` to `30s`. Default: `5s`. */
  readonly timeout?: string;
  /** What the hooks read. */
  readonly permissions?: ByOptions<Options, Permission>;
  /** Set it if a hook changes something, such as by reserving, unless `context.dryRun` is true. */
  readonly sideEffects?: boolean;
  readonly mutate?: Review<ObjectOf<Own>, Options, Mutation>;
  readonly validate?: Review<ObjectOf<Own>, Options, Validation>;
}

/** A policy: a handler that reviews requests to the API server, and reconciles nothing. */
export interface Admission<Own extends Kind = Kind, Options = unknown> extends AdmissionHooks<Own, Options> {
  /** Lower-case letters, digits and dashes. */
  readonly name: string;
  /** Checks the policy's section of the config. The key `mode` is the engine's. */
  readonly options?: z.ZodType<Options>;
  readonly iam?: IamDeclaration<Options>;
}

export function isPolicy<T extends { readonly name: string }>(
  definition: T,
): definition is Exclude<T, { readonly reconcile: unknown }> {
  return !("reconcile" in definition);
}

export function defineAdmission<Own extends Kind, Options = undefined>(
  policy: Admission<Own, Options>,
): Admission<Own, Options> {
  requireHandlerName(policy.name);
  return policy;
}

/** Gives an entry of a handler's `admission` the types of its kinds. */
export function admissionHooks<Own extends Kind, Options = unknown>(
  hooks: AdmissionHooks<Own, Options>,
): AdmissionHooks<Kind, Options> {
  return hooks as AdmissionHooks<Kind, Options>;
}
