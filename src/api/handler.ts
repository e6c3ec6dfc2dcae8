import type * as z from "zod";
import { ShardloopError } from "../base/errors.ts";
import type { Json } from "../base/json.ts";
import type { KubeObject, ObjectKey } from "../kube/objects.ts";
import type { Action } from "./actions.ts";
import type { AdmissionHooks } from "./admission.ts";
import { type ByOptions, type IamDeclaration, requireHandlerName } from "./definition.ts";
import type { Evidence } from "./evidence.ts";
import type { Kind, ObjectOf } from "./kind.ts";
import type { Note } from "./notes.ts";
import type { OutsideEventRule } from "./outside-events.ts";
import type { Permission } from "./permissions.ts";
import type { ClusterReader } from "./reader.ts";
import type { OpenReservations } from "./reservations.ts";
import type { Watch } from "./watches.ts";

export interface SlotHolder {
  readonly object: ObjectKey & { readonly kind: string };
  /** Epoch milliseconds. */
  readonly since: number;
  /** What the holder last gave as `slot.note`. */
  readonly note?: Json;
}

export interface Context<Options = unknown, State = unknown> {
  readonly cluster: ClusterReader;
  /** `cluster.name`, or in a fleet this cluster's name. Put it in the name of whatever you make outside the cluster. */
  readonly clusterName: string;
  /** In a fleet, this cluster's labels. Otherwise empty. */
  readonly clusterLabels: Readonly<Record<string, string>>;
  readonly options: Options;
  /** What the last reconcile returned. Undefined at first, and when the object was recreated. */
  readonly state: State | undefined;
  /** Epoch milliseconds, fixed for this reconcile. */
  readonly now: number;
  /** The parts that changed, as the watches named them. Undefined means everything. */
  readonly parts: readonly string[] | undefined;
  /** The figure that came with the request, for the whole object or for one of `parts`. Without one, read live. */
  evidence<Value>(definition: Pick<Evidence<Value>, "schema">, part?: string): Value | undefined;
  /** Aborts at the deadline. Pass it to anything slow. */
  readonly signal: AbortSignal;
  /** True in `plan`, in observe mode and while paused: no action will be made. */
  readonly dryRun: boolean;
  /** Whether the config's `namespaces` allows writes there. An action anywhere else fails the whole reconcile. */
  mayWriteIn(namespace: string): boolean;
  /** Whether admission hooks see requests there. False for an exempt namespace, and in a config with no hook. */
  mayAdmitIn(namespace: string): boolean;
  /** The records that the handler's reviews and reconciles share. */
  readonly reservations: OpenReservations;
  /** For a handler with `slots`: this object's slot, and those that other objects hold. */
  readonly slots: { readonly own: SlotHolder | undefined; readonly others: readonly SlotHolder[] };
}

export interface Result<State = unknown> {
  /** Applied in order. One that fails or is blocked stops the rest. */
  readonly actions?: readonly Action[];
  readonly notes?: readonly Note[];
  /** JSON, saved once every action is applied. Absent clears it. Never put a secret here. */
  readonly state?: State;
  /** Reconcile again after this many milliseconds. Each result replaces the timer of the one before. */
  readonly requeueAfter?: number;
  /** The parts for that reconcile. Absent means everything. */
  readonly requeueParts?: readonly string[];
  /** Apply the actions, then count the reconcile as failed with this message and retry with back-off. */
  readonly failure?: string;
  /** Figures about this object, by snake_case name, for `plan`, the checkpoint and the metrics. */
  readonly gauges?: Readonly<Record<string, number>>;
  /**
   * This result only keeps a figure current, such as a count. After another routine result it is left out
   * of the history, unless it deletes, warns or fails.
   */
  readonly routine?: boolean;
  /** Take or keep a slot; the actions wait until there is one. Absent gives it up. */
  readonly slot?: { readonly note?: Json };
}

/** Something about an object or a cluster that needs a person. */
export interface Diagnostic {
  readonly problem: string;
  readonly remedy: string;
}

export interface PreflightContext<Options = unknown>
  extends Pick<Context<Options>, "clusterName" | "clusterLabels" | "options" | "signal"> {
  /** Neither needs a permission. */
  readonly cluster: Pick<ClusterReader, "discover" | "serverVersion">;
}

type Decide<T, Options, State> = {
  // A method, so that a handler of any kind fits the engine's general Handler type.
  method(object: T, context: Context<Options, State>): Result<State> | Promise<Result<State>>;
}["method"];

export interface Handler<Own extends Kind = Kind, Options = unknown, State = unknown, Summary = unknown> {
  /** Lower-case letters, digits and dashes. Checkpoints are kept under it. */
  readonly name: string;
  /** Checks the handler's section of the config. The key `mode` is the engine's. */
  readonly options?: z.ZodType<Options>;
  /** Checks saved state. State that does not fit is treated as absent. */
  readonly state?: z.ZodType<State>;
  /** The kinds that it reconciles. Their labels pick the shard. */
  readonly for: Own | readonly Own[];
  /**
   * The part of an own object that matters, as JSON: an update that leaves it alone is dropped.
   * Creation, deletion, a new shard and a new summary always count.
   */
  changesIn?(object: ObjectOf<Own>, options: Options): unknown;
  /** Whether the handler has anything to do with the object. Others are neither reconciled nor tracked. */
  concerns?(object: Pick<KubeObject, "metadata">, options: Options): boolean;
  /**
   * Whether the object still has something that the handler added. It is then reconciled until that is
   * taken back, even if `concerns` and every shard leave it out. A finalizer or a slot needs no mention.
   */
  retains?(object: Pick<KubeObject, "metadata">, options: Options): boolean;
  /** The little that the watches need to know of an own object, as JSON. */
  summarize?(object: ObjectOf<Own>, options: Options): Summary;
  readonly watches?: ByOptions<Options, Watch<unknown, Summary>>;
  /** The events from outside the cluster that should cause a reconcile. */
  readonly outsideEvents?: ByOptions<Options, OutsideEventRule<ObjectOf<Own>>>;
  /** What the forwarder sends with a request, so that a reconcile need not list. */
  readonly evidence?: Evidence<unknown, Summary, unknown, ObjectOf<Own>>;
  /** Reading `for`, listing and watching each watch's `kind`, Events and the finalizer need no entry. */
  readonly permissions?: ByOptions<Options, Permission>;
  readonly iam?: IamDeclaration<Options>;
  /**
   * Gauges that are also CloudWatch metrics on AWS, by the metric's name. Each reconcile that returns the
   * gauge adds its value to the metric. With `above` it adds 1 if the value is greater, and otherwise 0.
   */
  readonly cloudWatchMetrics?: Readonly<Record<string, { readonly gauge: string; readonly above?: number }>>;
  /** How many objects may hold a slot at once, across all workers. */
  slots?(options: Options): number;
  /**
   * `false` promises that `reconcile` and `finalize` change nothing except by the actions that they return.
   * Resync then calls them first with no claim, and stores nothing if the result is as before.
   */
  readonly sideEffects?: boolean;
  /** Decides from live state. It may run at any time, any number of times. */
  readonly reconcile: Decide<ObjectOf<Own>, Options, State>;
  readonly finalizer?: {
    /** Such as `example.com/cleanup`. It is on the object before `reconcile` first writes. */
    readonly name: string;
    /** Replaces `reconcile` during deletion. The finalizer goes when it asks for no requeue. */
    readonly finalize: Decide<ObjectOf<Own>, Options, State>;
    /** Also finalizes an object as soon as `concerns` leaves it out, though it is not being deleted. */
    readonly whenLeftOut?: boolean;
  };
  /** Admission hooks, on any kinds. They have the handler's options, permissions, mode and pauses. */
  readonly admission?: ByOptions<Options, AdmissionHooks<Kind, Options>>;
  /**
   * Why the handler must not run on this cluster with these options. If it gives a reason, `doctor` and `plan`
   * fail, `run` refuses to start, and `reconcile` is not called. Reconciles ask again ten minutes after it gave none.
   */
  preflight?(context: PreflightContext<Options>): readonly Diagnostic[] | Promise<readonly Diagnostic[]>;
  /**
   * What is wrong with an own object, for `shardloop doctor`, which shows each as a warning. `shard` is undefined
   * if none matches the object.
   */
  diagnose?(
    object: ObjectOf<Own>,
    options: Options,
    where: { readonly shard: string | undefined },
  ): readonly Diagnostic[];
  /** Takes back what the handler added to the object, for `shardloop release`. */
  readonly release?: Decide<ObjectOf<Own>, Options, State>;
}

/** A failure that retrying cannot mend. The object is looked at again when it changes, and at resync. */
export class TerminalError extends ShardloopError {
  constructor(message: string, options?: ErrorOptions) {
    super("TERMINAL", message, options);
  }
}

export function defineHandler<Own extends Kind, Options = undefined, State = undefined, Summary = undefined>(
  handler: Handler<Own, Options, State, Summary>,
): Handler<Own, Options, State, Summary> {
  requireHandlerName(handler.name);
  for (const [metric, source] of Object.entries(handler.cloudWatchMetrics ?? {})) {
    const isSource = typeof source?.gauge === "string" && Number.isFinite(source.above ?? 0);
    if (isSource && /^[A-Z][A-Za-z0-9]{0,254}$/.test(metric)) continue;
    throw new ShardloopError(
      "HANDLER_INVALID",
      `${JSON.stringify(metric)} in cloudWatchMetrics is not valid. Start the name with a capital, use only letters and digits, ` +
        'and give its gauge, as in ExpiringCertificates: { gauge: "expiring", above: 0 }.',
    );
  }
  return handler;
}
