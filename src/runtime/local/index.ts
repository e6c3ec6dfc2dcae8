import { checkFromHere } from "../../ops/doctor/diagnose.ts";
import type { RuntimeState } from "../../ops/operator.ts";
import type { Runtime, Setup } from "../../ops/runtime.ts";
import { refuseIfCopied } from "./copied.ts";
import { startLocal, startLocalFleet } from "./host.ts";
import { isAbandoned } from "./lock.ts";
import { hasLocalState, openLocalState } from "./open.ts";

export { startLocal };

/** Undefined if the directory holds no store and `create` is not set. */
export async function openStateDir(
  directory: string,
  { create = false } = {},
): Promise<RuntimeState | undefined> {
  refuseIfCopied(directory);
  if (!create && !hasLocalState(directory)) return undefined;
  const { store, journal, close } = await openLocalState(directory);
  return { store, bus: journal, queues: journal, isStopped: () => isAbandoned(store, directory), close };
}

/** One process, with its store and queues in a state directory. */
export function localRuntime({ stateDir }: { readonly stateDir: string }, { settings }: Setup): Runtime {
  return {
    name: "local",
    open: (options) => openStateDir(stateDir, options),
    start: (parts) => startLocal({ ...parts, settings, stateDir }),
    startFleet: (parts) => startLocalFleet({ ...parts, settings, stateDir }),
    check: (connect) => checkFromHere(settings, () => openStateDir(stateDir), connect),
    statusRefreshMs: 1000,
    logFields: { stateDir },
    messages: {
      stateLocation: stateDir,
      noStateRemedy:
        'Give the --state-dir that "shardloop run" uses, --store for PostgreSQL, or --aws for a deployed stack.',
      notRunning: 'No engine is running on this state directory. This waits for the next "shardloop run".',
      smokeRemedies: {
        NO_FORWARDER: 'Start "shardloop run" on this state directory. If it is running, read its log.',
      },
    },
  };
}
