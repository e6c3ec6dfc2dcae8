import { UsageError } from "../../base/errors.ts";
import { checkFromHere } from "../../ops/doctor/diagnose.ts";
import { unknownName } from "../../ops/names.ts";
import type { Runtime, Setup } from "../../ops/runtime.ts";
import { BUSY_WORKER } from "../../ops/smoke/problems.ts";
import { connectionFor } from "./connection.ts";
import { checkStore } from "./doctor.ts";
import { openIfPresent, openPostgres } from "./open.ts";
import { startFleetReplica, startReplica } from "./replica.ts";
import { schemaFor } from "./tables.ts";

/** Any number of replicas, with their store and queues in PostgreSQL. */
export function postgresRuntime(url: string, { settings }: Setup): Runtime {
  if (settings.watchSelector !== undefined) {
    throw new UsageError(
      "STORE_WITH_SELECTOR",
      "--watch-label-selector cannot be used with --store or SHARDLOOP_STORE, since one replica watches for all. " +
        "Put the selector in a shard of the config, and choose that with --shard.",
    );
  }
  const connection = connectionFor(url);
  const { clusterName } = settings;
  const schema = schemaFor(clusterName);
  const open: Runtime["open"] = (options) =>
    (options?.create ? openPostgres : openIfPresent)(connection, clusterName);
  function requireShards(names: readonly string[] | undefined): void {
    const known = settings.shards.map(({ name }) => name);
    const unknown = names?.find((name) => !known.includes(name));
    if (unknown !== undefined) throw unknownName("shard", unknown, known);
  }
  return {
    name: "postgres",
    open,
    async start(parts) {
      requireShards(parts.shards);
      return startReplica({ ...parts, settings, connection });
    },
    async startFleet(parts) {
      requireShards(parts.shards);
      return startFleetReplica({ ...parts, settings, connection });
    },
    check: (connect) =>
      checkFromHere(settings, open, connect, (state) => checkStore(connection, settings, state)),
    statusRefreshMs: 2000,
    logFields: { store: connection.location, schema },
    messages: {
      smokeRemedies: {
        NO_FORWARDER: 'Start "shardloop run" with this --store. If a replica is running, read its log.',
        NO_ANSWER: `If no replica works on this shard, start one that names it in --shard, or has no --shard. ${BUSY_WORKER}`,
      },
      stateLocation: `the schema ${schema} of ${connection.location}`,
      noStateRemedy: "Give the --store that the replicas use, and a config with their cluster.name.",
      notRunning: 'No replica is running on this store. This waits for the next "shardloop run".',
    },
  };
}
