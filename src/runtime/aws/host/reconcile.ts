import type { BatchResponse, QueueRecord } from "../../../../events/invocations.ts";
import { Worker } from "../../../engine/index.ts";
import { consumeBatch } from "../batch.ts";
import { requestsPerSecondOf } from "../concurrency.ts";
import { ENV } from "../names.ts";
import { createSqsClient, SqsQueue } from "../queue.ts";
import { variable } from "./environment.ts";
import { countFailingMessages } from "./failing-messages.ts";
import { createHost, type Deployment, type Host } from "./host.ts";
import { reconcileMetrics } from "./reconcile-metrics.ts";

/** Kept back from the invocation, for telling SQS what became of each message. */
const SETTLE_MS = 3000;

export interface ShardHost extends Host {
  reconcile(records: readonly QueueRecord[], deadline: number): Promise<BatchResponse>;
}

/** Given the host with this instance's share of the rate limit and its metrics. */
type WorkerFor = (host: Host, shard: string) => Pick<Worker, "handleBatch">;

export function createShardHost(
  deployment: Deployment,
  workerFor: WorkerFor = ({ engine }, shard) => new Worker(engine, shard),
  takenMetrics: readonly string[] = [],
): ShardHost {
  const sqs = createSqsClient({});
  const queue = new SqsQueue(sqs, variable(ENV.queueUrl));
  const deadLetters = new SqsQueue(sqs, variable(ENV.deadLettersUrl));
  const host = createHost(deployment, queue);
  const { clock, log, settings } = host.engine;
  const definitions = settings.handlers.map(({ definition }) => definition);
  const metrics = reconcileMetrics(host.telemetry, definitions, takenMetrics);
  const observer = host.tracing?.addTo(metrics) ?? metrics;
  const shard = variable(ENV.shard);
  const requestsPerSecond = requestsPerSecondOf(host.config, shard);
  const engine = { ...host.engine, settings: { ...settings, requestsPerSecond }, observer };
  const worker = workerFor({ ...host, engine }, shard);
  return {
    ...host,
    async reconcile(records, deadline) {
      const response = await consumeBatch(
        records,
        (deliveries) => worker.handleBatch(deliveries, { deadline: deadline - SETTLE_MS }),
        { queue, deadLetters, clock, log },
      );
      return countFailingMessages(host.telemetry, records, response);
    },
  };
}
