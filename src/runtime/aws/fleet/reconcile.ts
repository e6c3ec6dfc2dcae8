import type { Clock } from "../../../base/clock.ts";
import { type Delivery, type DeliveryOutcome, FleetWorker, type Worker } from "../../../engine/index.ts";
import { createShardHost, type ShardHost } from "../host/reconcile.ts";
import { BATCH_SOCKETS, type FleetDeployment, fleetOf } from "./host.ts";
import { UNHEALTHY_CLUSTERS_METRIC } from "./names.ts";

/** How long a cluster may go on starting reconciles once another cluster's part of the batch is done. */
export const PATIENCE_MS = 2000;

type BatchWorker = Pick<Worker, "handleBatch">;

/** What a slow cluster has yet to start goes back to the queue, as its own tenant's, and the batch is acknowledged. */
export function withoutStragglers(worker: BatchWorker, clock: Clock): BatchWorker {
  return {
    async handleBatch(deliveries, options) {
      const late = new AbortController();
      let cancel: (() => void) | undefined;
      const outcomes = new Map<Delivery, DeliveryOutcome | undefined>();
      await Promise.all(
        [...new Set(deliveries.map(({ request }) => request.cluster))].map(async (cluster) => {
          const own = deliveries.filter(({ request }) => request.cluster === cluster);
          const handled = await worker.handleBatch(own, { ...options, signal: late.signal });
          for (const [position, delivery] of own.entries()) outcomes.set(delivery, handled[position]);
          cancel ??= clock.after(PATIENCE_MS, () => late.abort());
        }),
      );
      cancel?.();
      return deliveries.map((delivery) => outcomes.get(delivery) ?? "retry");
    },
  };
}

export function createFleetShardHost(deployment: FleetDeployment): ShardHost {
  return createShardHost(
    deployment,
    (host, shard) =>
      withoutStragglers(new FleetWorker(fleetOf(host, deployment, BATCH_SOCKETS), shard), host.engine.clock),
    [UNHEALTHY_CLUSTERS_METRIC],
  );
}
