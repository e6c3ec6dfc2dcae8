import type { LoadedConfig } from "../../config/load.ts";
import type { Logger } from "../../engine/index.ts";
import type { Stage } from "./chapter.ts";

export interface RunnerContext extends Pick<Stage, "signal" | "say" | "until" | "defer"> {
  /** A scratch folder that goes with the sandbox. */
  readonly directory: string;
  /** The path of the control plane's kubeconfig. */
  readonly kubeconfig: string;
  /** The tour's config, loaded from a file in `directory`. */
  readonly loaded: LoadedConfig;
  /** For the engine. */
  readonly log: Logger;
}

/** What points `shardloop status` and `explain` at a running engine. */
export interface EngineAccess {
  readonly flags: readonly string[];
  readonly env?: Readonly<Record<string, string>>;
}

/** A way to run the engine for the tour. */
export interface Runner {
  /** Completes "shardloop is running …", such as "in one process". */
  readonly description: string;
  /** Whether it serves admission hooks. If not, the chapters of policies are left out. */
  readonly servesAdmission?: boolean;
  /** Further top-level keys for the tour's config. */
  readonly config?: Readonly<Record<string, unknown>>;
  /** It needs a second control plane, and a config whose `clusters` has both. */
  readonly servesFleet?: boolean;
  /** Resolves once changes will be noticed, and stops what it starts through `defer`. */
  start(context: RunnerContext): Promise<EngineAccess>;
}
