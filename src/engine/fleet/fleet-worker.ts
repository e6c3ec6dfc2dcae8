import { describeObject } from "../../../events/request.ts";
import { messageOf } from "../../base/errors.ts";
import type { Delivery, DeliveryOutcome } from "../bus.ts";
import { answerSmoke, SMOKE_HANDLER } from "../smoke.ts";
import { type BatchOptions, Worker } from "../worker/worker.ts";
import type { Fleet, ServedCluster } from "./fleet.ts";
import { HEALTH_CACHE_MS } from "./health.ts";
import { recordAsOwed } from "./owed.ts";

/** Stands for the requests that were made before the installation became a fleet. No cluster has this name. */
const BEFORE = "";
const ANOTHER_INSTALLATION = "/";

/** Reconciles one shard's requests, for every cluster of a fleet. */
export class FleetWorker {
  readonly #fleet: Fleet;
  readonly #shard: string;
  readonly #workers = new WeakMap<ServedCluster, Worker>();

  constructor(fleet: Fleet, shard: string) {
    this.#fleet = fleet;
    this.#shard = shard;
  }

  /** Each cluster's part of the batch runs beside the others. Never rejects. The outcomes line up with the deliveries. */
  async handleBatch(deliveries: readonly Delivery[], options: BatchOptions = {}): Promise<DeliveryOutcome[]> {
    const { settings, log } = this.#fleet.parts;
    const clusterOf = ({ request: { cluster, fleet } }: Delivery): string => {
      if ((fleet ?? cluster) !== settings.clusterName) return ANOTHER_INSTALLATION;
      return fleet === undefined ? BEFORE : cluster;
    };
    const outcomes = new Map<Delivery, DeliveryOutcome | undefined>();
    await Promise.all(
      [...new Set(deliveries.map(clusterOf))].map(async (name) => {
        const own = deliveries.filter((delivery) => clusterOf(delivery) === name);
        const handled = await this.#handle(name, own, options).catch((error: unknown) => {
          log.error(
            { cluster: name, error: messageOf(error) },
            "the store failed; the request will come again",
          );
          return [];
        });
        for (const [position, delivery] of own.entries()) outcomes.set(delivery, handled[position]);
      }),
    );
    return deliveries.map((delivery) => outcomes.get(delivery) ?? "retry");
  }

  async #handle(
    name: string,
    deliveries: readonly Delivery[],
    options: BatchOptions,
  ): Promise<DeliveryOutcome[]> {
    const fleet = this.#fleet;
    const { settings, log } = fleet.parts;
    if (name === ANOTHER_INSTALLATION) {
      for (const { request } of deliveries) {
        const fields = {
          cluster: request.cluster,
          object: describeObject(request.object),
          shard: this.#shard,
        };
        log.error(fields, "a request for another installation reached this shard");
      }
      return deliveries.map(() => "rejected");
    }
    const clusters = await fleet.clusters();
    if (name === BEFORE) {
      const first = await fleet.firstCluster();
      // Its records are where they were, so whichever cluster turns out to be that one finds the work there.
      if (first === undefined) return Promise.all(deliveries.map((one) => recordAsOwed(fleet.parts, one)));
      if (first === null) return deliveries.map(() => "done");
      const renamed = deliveries.map((one) => ({
        ...one,
        request: { ...one.request, cluster: first, fleet: settings.clusterName },
      }));
      return this.#handle(first, renamed, options);
    }
    const served = clusters.get(name) ?? (await fleet.clusters(HEALTH_CACHE_MS)).get(name);
    if (served === undefined) {
      // If the cluster is being added, resync finds its objects.
      log.debug({ cluster: name }, "dropped the requests for a cluster that is not in the fleet");
      return deliveries.map(() => "done");
    }
    const { engine, breaker } = served;
    const whileDown = (one: Delivery): Promise<DeliveryOutcome> =>
      one.request.handler === SMOKE_HANDLER
        ? answerSmoke(engine, one.request, this.#shard)
        : recordAsOwed(engine, one);
    if (!(await breaker.isUp())) return Promise.all(deliveries.map(whileDown));
    const worker = this.#workers.get(served) ?? new Worker(engine, this.#shard);
    this.#workers.set(served, worker);
    const outcomes = await worker.handleBatch(deliveries, options);
    if (options.deadline !== undefined) await breaker.settled();
    return outcomes;
  }
}
