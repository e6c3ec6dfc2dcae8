// A smoke request names a handler that no config can have. A worker that does not know it therefore drops
// it, as it does any request for an unknown handler, and makes no dead letter of it.
import * as z from "zod";
import type { ReconcileRequest } from "../../events/request.ts";
import { Namespace } from "../api/kinds.ts";
import { messageOf, ShardloopError } from "../base/errors.ts";
import { withDeadline } from "./deadline.ts";
import { type Engine, newRequest } from "./engine.ts";
import { checkCluster } from "./records/identity.ts";
import { type RecordKey, updateRecord, writeRecord } from "./records/record.ts";
import { storedObject } from "./records/schemas.ts";

export const SMOKE_HANDLER = "shardloop.dev/smoke";

const KEEP_MS = 10 * 60_000;
const READ_TIMEOUT_MS = 8000;

const answerSchema = storedObject({
  /** The worker's own, which need not be the one that was asked. */
  shard: z.string(),
  receivedAt: z.number(),
  /** Absent until the worker has tried the cluster. */
  result: storedObject({
    storeMs: z.number(),
    clusterMs: z.number(),
    /** The code of the error. Its message is only logged. */
    error: z.string().optional(),
  }).optional(),
});

export type SmokeAnswer = z.infer<typeof answerSchema>;

/** An answer's id is the name in its request. */
export const smokeAnswers: Omit<RecordKey<SmokeAnswer>, "id"> = {
  partition: "smoke",
  schema: answerSchema,
  keepMs: KEEP_MS,
};

export function smokeRequest(
  parts: Pick<Engine, "settings" | "clock">,
  shard: string,
  name: string,
): ReconcileRequest {
  const object = { group: "shardloop.dev", kind: "SmokeTest", name };
  return newRequest(parts, { handler: SMOKE_HANDLER, object, shard }, "smoke");
}

/** Gives the code of what keeps this worker from its cluster, if anything does. */
async function tryCluster(engine: Engine, request: ReconcileRequest): Promise<string | undefined> {
  const { settings, cluster, clock, log } = engine;
  if (request.cluster !== settings.clusterName) return "OTHER_CLUSTER_NAME";
  try {
    await withDeadline(clock, clock.now() + READ_TIMEOUT_MS, ({ signal }) =>
      Promise.all([
        cluster.get(Namespace, { name: "kube-system" }, { metadataOnly: true, signal }),
        checkCluster(engine),
      ]),
    );
    return undefined;
  } catch (error) {
    log.warn({ error: messageOf(error) }, "the smoke test could not read the cluster");
    return error instanceof ShardloopError ? error.code : "UNEXPECTED";
  }
}

/** Stores that the request arrived, and then how a read of the cluster went. Nobody waits for a retry, so it never rejects. */
export async function answerSmoke(engine: Engine, request: ReconcileRequest, shard: string): Promise<"done"> {
  const { clock, log } = engine;
  const key = { ...smokeAnswers, id: request.object.name };
  const arrival = { shard, receivedAt: clock.now() };
  try {
    const startedAt = clock.monotonic();
    // A duplicate must not take back a result.
    await updateRecord(engine, key, (stored) => ({ write: stored ? undefined : arrival, result: undefined }));
    const storedAt = clock.monotonic();
    const error = await tryCluster(engine, request);
    const result = { storeMs: storedAt - startedAt, clusterMs: clock.monotonic() - storedAt, error };
    await writeRecord(engine, key, { ...arrival, result });
  } catch (error) {
    log.error({ shard, error: messageOf(error) }, "could not store the answer to a smoke test");
  }
  return "done";
}
