import { Counter, Gauge, Histogram, Registry } from "prom-client";
import type {
  ClusterHealth,
  ForwarderReport,
  Observer,
  Queues,
  ReconcileReport,
  ResyncReport,
  ReviewReport,
  Settings,
  WatchHealth,
  WatchIncident,
} from "../engine/index.ts";
import { traitsOf } from "../engine/index.ts";
import { AdmissionMetrics } from "./admission-metrics.ts";
import { ObjectGauges } from "./object-gauges.ts";

const SECONDS = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300];
const WORKER = ["controller", "shard"];
const WATCH = ["controller", "resource", "namespace"];

function resultOf({ outcome, requeued }: ReconcileReport): string {
  if (traitsOf(outcome).failed) return "error";
  return requeued ? "requeue_after" : "success";
}

function instruments(registry: Registry, isFleet: boolean) {
  const registers = [registry];
  const cluster = isFleet ? ["cluster"] : [];
  const counter = (name: string, help: string, labels = WORKER): Counter =>
    new Counter({ name, help, labelNames: [...cluster, ...labels], registers });
  const gauge = (name: string, help: string, labels: string[] = []): Gauge =>
    new Gauge({ name, help, labelNames: [...cluster, ...labels], registers });
  const seconds = (name: string, help: string): Histogram =>
    new Histogram({ name, help, labelNames: [...cluster, ...WORKER], buckets: SECONDS, registers });
  return {
    registry,
    objectGauges: new ObjectGauges(registry, cluster),
    up: isFleet
      ? gauge("shardloop_cluster_up", "1 while the cluster answers, and 0 while it is down.")
      : undefined,
    // These mean what they mean in controller-runtime, so its dashboards and alerts work.
    total: counter("controller_runtime_reconcile_total", "Reconciles, by result.", [...WORKER, "result"]),
    errors: counter("controller_runtime_reconcile_errors_total", "Reconciles that failed."),
    terminal: counter("controller_runtime_terminal_reconcile_errors_total", "Failures that get no retry."),
    timeouts: counter("controller_runtime_reconcile_timeouts_total", "Reconciles cut off at the deadline."),
    time: seconds("controller_runtime_reconcile_time_seconds", "How long a reconcile took."),
    active: gauge("controller_runtime_active_workers", "Reconciles under way.", WORKER),
    limit: gauge("controller_runtime_max_concurrent_reconciles", "The shard's concurrency.", WORKER),
    depth: gauge("workqueue_depth", "Requests in a shard's queue.", ["name"]),

    outcomes: counter("shardloop_outcomes_total", "Reconciles, by outcome.", [...WORKER, "outcome"]),
    writes: counter("shardloop_writes_total", "Writes to the cluster, without Events.", [...WORKER, "verb"]),
    latency: seconds("shardloop_change_to_write_seconds", "From seeing a change to the write it led to."),
    repairs: counter(
      "shardloop_resync_repairs_total",
      "Reconciles that wrote, and that only resync asked for.",
    ),
    deadLetters: gauge("shardloop_dead_letters", "Requests that could not be handled.", ["shard"]),
    stalled: gauge("shardloop_shard_stalled_seconds", "How long no replica has taken a ready request.", [
      "shard",
    ]),
    objects: gauge("shardloop_objects", "Objects in the shard, counted once per handler.", ["shard"]),
    unsharded: gauge("shardloop_unsharded_objects", "Objects that no shard matches."),
    overlapping: gauge("shardloop_overlapping_objects", "Objects that several shards match."),
    unsent: gauge("shardloop_unsent_requests", "Requests that the bus has yet to accept."),
    watchState: gauge("shardloop_watch_state", "1 for the state that a watch is in.", [...WATCH, "state"]),
    watchContact: gauge("shardloop_watch_last_contact_timestamp_seconds", "The server's last answer.", WATCH),
    watchIncidents: {
      failure: counter("shardloop_watch_failures_total", "Lists and watches that failed.", WATCH),
      stall: counter("shardloop_watch_stalls_total", "Times that a watch went silent.", WATCH),
      relist: counter("shardloop_watch_relists_total", "Times that a watch had to list again.", WATCH),
    },
    resyncFailures: counter("shardloop_resync_failed_lists_total", "Lists that failed during resync.", []),
    resyncRequests: counter("shardloop_resync_requests_total", "Requests that resync published.", []),
    failing: gauge("shardloop_failing_objects", "Objects whose last reconcile failed."),
    overBudget: gauge("shardloop_over_budget_objects", "Objects that wait for the deletion budget."),
  };
}

export type MetricsSettings = Pick<Settings, "handlers" | "shards" | "admission" | "fleet"> & {
  /** The shards that this process works on. Default: all. */
  readonly servedShards?: readonly string[];
};

/** Turns what the engine reports into Prometheus metrics. */
export class Metrics implements Observer {
  readonly #metrics: ReturnType<typeof instruments>;
  readonly #settings: MetricsSettings;
  readonly #admission: AdmissionMetrics | undefined;
  /** In a fleet, the label that tells this cluster's series from the others. */
  readonly #own: { readonly cluster?: string };
  readonly #watchSeries: { labels: Record<string, string>; state: string }[] = [];

  /** `within` makes it one cluster's part of a fleet's metrics. */
  constructor(settings: MetricsSettings, within?: { readonly fleet: Metrics; readonly cluster: string }) {
    this.#settings = settings;
    this.#own = within ? { cluster: within.cluster } : {};
    this.#metrics = within
      ? within.fleet.#metrics
      : instruments(new Registry(), settings.fleet !== undefined);
    this.#admission = within
      ? within.fleet.#admission
      : settings.admission && new AdmissionMetrics(this.registry, settings.admission.hooks);
  }

  get registry(): Registry {
    return this.#metrics.registry;
  }

  clusterChecked(health: ClusterHealth | undefined): void {
    this.#metrics.up?.set(this.#own, Number(health !== undefined && health.state !== "down"));
  }

  /** Its counters stay, and no gauge goes on describing it. */
  clusterRemoved(): void {
    this.#metrics.up?.remove(this.#own);
    this.#metrics.objectGauges.forget(this.#own.cluster);
    this.forwarderStopped();
  }

  /** What this process last counted would otherwise keep an alert firing, whatever its successor finds. */
  forwarderStopped(): void {
    const { unsharded, overlapping, unsent, failing, overBudget, objects } = this.#metrics;
    for (const gauge of [unsharded, overlapping, unsent, failing, overBudget]) gauge.remove(this.#own);
    for (const { name } of this.#settings.shards) objects.remove({ ...this.#own, shard: name });
    this.forgetWatches();
  }

  /** For a process with workers. A counter that first appears at 1 shows no increase, so each starts at 0. */
  expectReconciles(): void {
    const { total, errors, terminal, timeouts, repairs, active, limit } = this.#metrics;
    const { handlers, shards, servedShards } = this.#settings;
    for (const { definition } of handlers) {
      for (const shard of shards.filter(({ name }) => servedShards?.includes(name) ?? true)) {
        const labels = { ...this.#own, controller: definition.name, shard: shard.name };
        for (const result of ["success", "error", "requeue_after"]) total.inc({ ...labels, result }, 0);
        for (const metric of [errors, terminal, timeouts, repairs, active]) metric.inc(labels, 0);
        limit.set(labels, shard.concurrency);
      }
    }
  }

  async measureQueues(queues: Queues): Promise<void> {
    for (const { name } of this.#settings.shards) {
      const { backlog, deadLetters, stalledMs = 0 } = await queues.depth(name);
      this.#metrics.depth.set({ name }, backlog);
      this.#metrics.deadLetters.set({ shard: name }, deadLetters);
      this.#metrics.stalled.set({ shard: name }, stalledMs / 1000);
    }
  }

  reconcileStarted(controller: string, shard: string): void {
    this.#metrics.active.inc({ ...this.#own, controller, shard });
  }

  reconciled(report: ReconcileReport): void {
    const { handler, shard, outcome, causes, requestedAt, startedAt, durationMs, writes } = report;
    const metrics = this.#metrics;
    const labels = { ...this.#own, controller: handler, shard };
    const result = resultOf(report);

    metrics.active.dec(labels);
    metrics.total.inc({ ...labels, result });
    metrics.outcomes.inc({ ...labels, outcome });
    metrics.time.observe(labels, durationMs / 1000);
    if (result === "error") metrics.errors.inc(labels);
    if (outcome === "terminal") metrics.terminal.inc(labels);
    if (report.timedOut) metrics.timeouts.inc(labels);
    metrics.objectGauges.update(report, this.#own.cluster);

    if (writes.length === 0) return;
    for (const verb of writes) metrics.writes.inc({ ...labels, verb });
    if (causes.some((cause) => cause === "changed" || cause === "related")) {
      metrics.latency.observe(labels, Math.max(startedAt + durationMs - requestedAt, 0) / 1000);
    }
    if (causes.length > 0 && causes.every((cause) => cause === "resync")) metrics.repairs.inc(labels);
  }

  reviewed(report: ReviewReport): void {
    this.#admission?.reviewed(report);
  }

  forwarderReported({ watches, objectsByShard, unsharded, overlapping, unsent }: ForwarderReport): void {
    const metrics = this.#metrics;
    for (const { name } of this.#settings.shards) {
      metrics.objects.set(
        { ...this.#own, shard: name },
        Object.hasOwn(objectsByShard, name) ? (objectsByShard[name] ?? 0) : 0,
      );
    }
    metrics.unsharded.set(this.#own, unsharded.count);
    metrics.overlapping.set(this.#own, overlapping.count);
    metrics.unsent.set(this.#own, unsent);
    this.forgetWatches();
    for (const { handler, resource, namespace = "", state, lastContactAt } of watches) {
      const labels = { ...this.#own, controller: handler, resource, namespace };
      for (const incidents of Object.values(metrics.watchIncidents)) incidents.inc(labels, 0);
      this.#watchSeries.push({ labels, state });
      metrics.watchState.set({ ...labels, state }, 1);
      if (lastContactAt !== undefined) metrics.watchContact.set(labels, lastContactAt / 1000);
    }
  }

  watchTroubled(
    { handler, resource, namespace = "" }: Pick<WatchHealth, "handler" | "resource" | "namespace">,
    incident: WatchIncident,
  ): void {
    this.#metrics.watchIncidents[incident].inc({ ...this.#own, controller: handler, resource, namespace });
  }

  forgetWatches(): void {
    for (const { labels, state } of this.#watchSeries.splice(0)) {
      this.#metrics.watchState.remove({ ...labels, state });
      this.#metrics.watchContact.remove(labels);
    }
  }

  resynced({ requested, failing, overBudget, failedLists = [] }: ResyncReport): void {
    this.#metrics.resyncFailures.inc(this.#own, failedLists.length);
    this.#metrics.resyncRequests.inc(this.#own, requested);
    this.#metrics.failing.set(this.#own, failing);
    this.#metrics.overBudget.set(this.#own, overBudget);
  }
}
