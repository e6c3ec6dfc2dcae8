import type { Config } from "../config/schema.ts";
import type {
  Connector,
  Discover,
  Engine,
  Fleet,
  LogFields,
  Member,
  Queues,
  Settings,
  Store,
} from "../engine/index.ts";
import type { Cluster } from "../kube/cluster.ts";
import type { Check } from "./doctor/checks.ts";
import type { RuntimeState } from "./operator.ts";
import type { ProblemCode } from "./smoke/problems.ts";

/** The loaded config, which a runtime is made for. */
export interface Setup {
  readonly config: Config;
  readonly settings: Settings;
}

export interface StartParts extends Pick<Engine, "cluster" | "log" | "observer"> {
  /** Where processes share the queues: the shards that this one's workers take. Default: all. */
  readonly shards?: readonly string[];
  /** Called when this process has stopped forwarding, and works on. */
  readonly onStandby?: () => void;
}

/** How a fleet's clusters are reached and, if the config says so, found. */
export interface FleetAccess {
  readonly connect: Connector;
  readonly discover?: Discover;
}

export interface RunningFleet extends RunningEngine {
  readonly fleet: Fleet;
}

/** All that a command may know of where an installation lives. Each folder of src/runtime implements it. */
export interface Runtime {
  readonly name: string;
  /** Undefined if there is no state yet and `create` is not set. The caller closes it. */
  open(options?: { readonly create?: boolean }): Promise<RuntimeState | undefined>;
  /** Runs the engine in this process. If it cannot, it rejects and leaves nothing running. */
  start(parts: StartParts): Promise<RunningEngine>;
  /** The same for a config with `clusters`. Absent if the runtime runs no engine in this process. */
  startFleet?(parts: Omit<StartParts, "cluster"> & FleetAccess): Promise<RunningFleet>;
  /** What `doctor` checks after the config. `connect` uses the caller's kubeconfig. It never rejects. */
  check(connect: () => Promise<Cluster>): Promise<Check[]>;
  /** In a fleet `check` leaves the clusters out, and this checks one. Default: from this machine, as `run` would reach it. */
  readonly checkCluster?: (
    member: Member<Cluster, Store | undefined>,
    signal: AbortSignal,
  ) => Promise<Check[]>;
  /** For `doctor --smoke`, when a shard is silent: what keeps requests from its worker, if the runtime can tell. */
  findBreak?(shard: string): Promise<ProblemCode | undefined>;
  /** How often `status --watch` reads every checkpoint again. */
  readonly statusRefreshMs: number;
  /** Where the state is, for the log. Never a secret. */
  readonly logFields: LogFields;
  readonly messages: {
    /** Completes "There is no state in …". */
    readonly stateLocation: string;
    /** What to do when `open` finds nothing. */
    readonly noStateRemedy: string;
    /** The warning for a request made while no forwarder runs. Absent if the workers run without one. */
    readonly notRunning?: string;
    /** For `doctor --smoke`, in place of its own. Fixed sentences, since the report is published. */
    readonly smokeRemedies?: Readonly<Record<string, string>>;
  };
}

export interface RunningEngine {
  /** Resolves once every watch has tried its first list and changes are being forwarded, here or by another replica. */
  readonly ready: Promise<void>;
  /** Resolves after `stop`, and rejects if the engine had to stop by itself. */
  readonly done: Promise<void>;
  /** Aborts, with the error, if the store is lost for good. The engine then writes nothing more, and stops. */
  readonly storeLost?: AbortSignal;
  /** Why the store cannot be used just now, if it cannot. Work resumes by itself. */
  readonly storeProblem?: () => string | undefined;
  /** What admission shares with the workers. In a fleet, the whole store. */
  readonly engine?: Pick<Engine, "store" | "clock">;
  /** Usable until `stop`. */
  readonly queues: Queues;
  /** Stops watching, lets the reconciles under way finish, and closes the store. */
  stop(): Promise<void>;
}
