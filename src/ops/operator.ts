import type { Bus, Engine, Queues, Store } from "../engine/index.ts";

/** An installation's store and queues, reached from outside it. */
export interface RuntimeState {
  readonly store: Store;
  readonly bus: Bus;
  readonly queues: Queues;
  /** The clock that its records go by, if that is not this machine's. */
  readonly clock?: Engine["clock"];
  /** Whether it is certain that no engine runs, whatever the lease says. Absent if the runtime cannot tell. */
  isStopped?(): Promise<boolean>;
  close(): void | Promise<void>;
}

/** What every operator's command works with. None of it needs the API server. */
export type Operator = RuntimeState & Pick<Engine, "settings" | "clock" | "log">;
