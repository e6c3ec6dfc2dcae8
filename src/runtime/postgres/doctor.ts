import { systemClock } from "../../base/clock.ts";
import {
  configsDifferSince,
  isAlive,
  listMembers,
  readLease,
  type Settings,
  silentLogger,
} from "../../engine/index.ts";
import { type Check, sample } from "../../ops/doctor/checks.ts";
import type { RuntimeState } from "../../ops/operator.ts";
import { describeOtherConfigs, describeStalledShard } from "../../ops/replicas.ts";
import type { Connection } from "./connection.ts";
import { Database } from "./database.ts";
import { schemaFor } from "./tables.ts";

interface Found {
  readonly hasSchema: boolean;
  readonly mayCreate: boolean;
  readonly isReadOnly: boolean;
  /** The schemas of other installations. */
  readonly others: readonly string[];
}

async function lookAt(connection: Connection, schema: string): Promise<Partial<Found>> {
  const database = await Database.connect(connection, schema);
  const looking = database.query<Found>(
    `SELECT oid IS NOT NULL AS "hasSchema",
       coalesce(has_schema_privilege(oid, 'CREATE') AND has_schema_privilege(oid, 'USAGE'),
         has_database_privilege(current_database(), 'CREATE')) AS "mayCreate",
       current_setting('transaction_read_only')::bool AS "isReadOnly",
       ARRAY (SELECT schemaname::text FROM pg_tables
         WHERE starts_with(schemaname, 'shardloop_') AND tablename = 'layout' ORDER BY 1) AS others
     FROM (SELECT) one LEFT JOIN pg_namespace ON nspname = $1`,
    [schema],
  );
  return (await looking.finally(() => database.close()))[0] ?? {};
}

async function checkSchema(connection: Connection, schema: string, hasTables: boolean): Promise<Check> {
  const { hasSchema, mayCreate, isReadOnly, others = [] } = await lookAt(connection, schema);
  const name = "store schema";
  const state = hasTables ? "has the tables" : hasSchema ? "has no tables yet" : "does not exist";
  const found = `The schema ${schema} of ${connection.location} ${state}`;
  if (isReadOnly) {
    const remedy = "Connect to the primary server, as a user that may write.";
    return { name, status: "failed", detail: `${found}, and the database is read-only`, remedy };
  }
  if (hasTables) return { name, status: "ok", detail: found };
  const create = `create ${hasSchema ? "them" : "it"}`;
  const nearby = others.length === 0 ? "" : `. The database has ${sample(others)}`;
  const ifRunning = "If replicas are running already, correct cluster.name or the database.";
  if (mayCreate) {
    const detail = `${found}, and "shardloop run" can ${create}${nearby}`;
    return { name, status: "warning", detail, remedy: `Nothing, before the first run. ${ifRunning}` };
  }
  const grant = hasSchema
    ? `Run "ALTER SCHEMA ${schema} OWNER TO <user>".`
    : `Grant the user CREATE on the database, or run "CREATE SCHEMA ${schema} AUTHORIZATION <user>".`;
  const detail = `${found}, and the user may not ${create}${nearby}`;
  return { name, status: "failed", detail, remedy: `${grant} ${ifRunning}` };
}

async function checkReplicas(settings: Settings, state: RuntimeState): Promise<Check[]> {
  const { store, queues, clock = systemClock } = state;
  const connect = (): Promise<never> => Promise.reject(new Error("This check opens no client."));
  // In a fleet each cluster has its own lease, and its own record of the replicas.
  const members = await listMembers({ settings, store, clock, log: silentLogger, connect });
  const stores = members.filter(({ removed }) => !removed).map((member) => member.store);
  const leases = await Promise.all(stores.map((own) => readLease(own)));
  const since = (await Promise.all(stores.map((own) => configsDifferSince({ store: own, clock })))).find(
    (at) => at !== undefined,
  );
  const problems = since === undefined ? [] : [describeOtherConfigs(since, clock.now())];
  for (const { name } of settings.shards) {
    const { stalledMs } = await queues.depth(name);
    if (stalledMs !== undefined) problems.push(describeStalledShard(name, stalledMs));
  }
  // Requests are expected to wait while nothing runs, as between `copy` and the first start.
  const status = leases.some((lease) => isAlive(lease, clock.now())) ? "failed" : "warning";
  return problems.map((detail) => ({ name: "replicas", status, detail }));
}

/** `state` is undefined if the installation has no tables. It changes nothing. */
export async function checkStore(
  connection: Connection,
  settings: Settings,
  state: RuntimeState | undefined,
): Promise<Check[]> {
  const schema = await checkSchema(connection, schemaFor(settings.clusterName), state !== undefined);
  return state === undefined ? [schema] : [schema, ...(await checkReplicas(settings, state))];
}
