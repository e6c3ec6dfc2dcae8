import { setMaxListeners } from "node:events";
import { clusterPrefix, mergeKey, objectId, type ReconcileRequest } from "../../../events/request.ts";
import type { Shard } from "../../engine/index.ts";
import { HandlerQueue } from "./handler-queue.ts";

export interface HandlerLimit {
  readonly definition: { readonly name: string };
  /** Its reconciles at once, over all of this process's shards. In a fleet, for each cluster. */
  readonly concurrency?: number;
}

export interface SchedulerOptions<Message> {
  readonly shards: readonly Pick<Shard, "name" | "concurrency">[];
  readonly handlers: readonly HandlerLimit[];
  /** Makes one of two waiting messages whose requests have the same `mergeKey`. */
  merge(earlier: Message, later: Message): Message;
  /** Occupies a worker of that shard until it ends. It must not reject. `draining` aborts at `drain`. */
  work(message: Message, shard: string, draining: AbortSignal): Promise<void>;
}

interface QueuedObject<Message> {
  readonly id: string;
  readonly namespace: string;
  /** By `mergeKey`. */
  readonly waiting: Map<string, Message>;
  /** Something besides resync is among them. */
  hasChange: boolean;
  isRunning: boolean;
}

interface HandlerState<Message> {
  readonly limit: number;
  running: number;
  /** Where only the limit kept it from a free worker, longest ago first. Each has a place kept for it. */
  readonly owed: Set<ShardState<Message>>;
}

interface HandlerInShard<Message> {
  readonly key: string;
  /** In a fleet: what all handlers of its cluster have running in this shard. */
  readonly cluster: { running: number } | undefined;
  readonly handler: HandlerState<Message>;
  /** Those that are waiting or running. */
  readonly objects: Map<string, QueuedObject<Message>>;
  /** Those that are waiting and not running. */
  readonly queue: HandlerQueue<QueuedObject<Message>>;
  running: number;
  lastTurn: number;
}

interface ShardState<Message> {
  readonly name: string;
  /** By `keyOf`. */
  readonly handlers: Map<string, HandlerInShard<Message>>;
  readonly clusters: Map<string, { running: number }>;
  freeWorkers: number;
}

/** A fresh list asks for every object, as resync does, and must not hold up changes either. */
export function isResync({ cause }: ReconcileRequest): boolean {
  return cause === "resync" || cause === "listed";
}

function keyOf(request: ReconcileRequest): string {
  return clusterPrefix(request) + request.handler;
}

/** A cluster has no more workers than it leaves free: half when alone, a third beside another. So some are always left. */
function hasShare<Message>(
  { cluster }: HandlerInShard<Message>,
  { freeWorkers }: ShardState<Message>,
): boolean {
  return cluster === undefined || cluster.running < freeWorkers;
}

function goesFirst<Message>(a: HandlerInShard<Message>, b: HandlerInShard<Message>): boolean {
  const byCluster = (a.cluster?.running ?? 0) - (b.cluster?.running ?? 0);
  return (byCluster || a.running - b.running || a.lastTurn - b.lastTurn) < 0;
}

function hasRoom<Message>(
  { limit, running, owed }: HandlerState<Message>,
  shard: ShardState<Message>,
): boolean {
  const ahead = owed.has(shard) ? [...owed].indexOf(shard) : owed.size;
  return running + ahead < limit;
}

/**
 * Shares one process's workers, for any runtime. A shard's free worker goes to the cluster, and then the handler,
 * that has the fewest running there, and an object is given to one worker at a time. No step's cost grows with the
 * number of requests waiting.
 */
export class Scheduler<Message extends { readonly request: ReconcileRequest }> {
  readonly #options: SchedulerOptions<Message>;
  readonly #shards = new Map<string, ShardState<Message>>();
  readonly #handlers = new Map<string, HandlerState<Message>>();
  readonly #running = new Set<Promise<void>>();
  readonly #draining = new AbortController();
  #waiting = 0;
  #turns = 0;

  constructor(options: SchedulerOptions<Message>) {
    this.#options = options;
    // Every worker may listen.
    setMaxListeners(0, this.#draining.signal);
    for (const { name, concurrency } of options.shards)
      this.#shards.set(name, { name, handlers: new Map(), clusters: new Map(), freeWorkers: concurrency });
  }

  /** Messages waiting or being worked on. */
  get size(): number {
    return this.#waiting + this.#running.size;
  }

  /** The message that a request would be merged into. */
  waitingFor(request: ReconcileRequest): Message | undefined {
    const inShard = this.#shardOf(request)?.handlers.get(keyOf(request));
    return inShard?.objects.get(objectId(request.object))?.waiting.get(mergeKey(request));
  }

  add(message: Message): void {
    const { request } = message;
    const shard = this.#shardOf(request);
    if (shard === undefined) return;
    const inShard = shard.handlers.get(keyOf(request)) ?? this.#introduce(request, shard);
    const id = objectId(request.object);
    const object = inShard.objects.get(id) ?? {
      id,
      namespace: request.object.namespace ?? "",
      waiting: new Map<string, Message>(),
      hasChange: false,
      isRunning: false,
    };
    inShard.objects.set(id, object);
    const key = mergeKey(request);
    const earlier = object.waiting.get(key);
    object.waiting.set(key, earlier === undefined ? message : this.#options.merge(earlier, message));
    if (earlier === undefined) this.#waiting++;
    object.hasChange ||= !isResync(request);
    if (!object.isRunning) this.#enqueue(inShard, object);
    this.#dispatch(shard);
  }

  /** Starts nothing more, and waits for what has started. */
  async drain(): Promise<void> {
    this.#draining.abort();
    await Promise.all(this.#running);
  }

  /** A request for a shard that has been removed goes to the first, whose worker passes it on. */
  #shardOf({ shard }: ReconcileRequest): ShardState<Message> | undefined {
    return this.#shards.get(shard) ?? this.#shards.values().next().value;
  }

  #introduce(request: ReconcileRequest, shard: ShardState<Message>): HandlerInShard<Message> {
    const key = keyOf(request);
    const configured = this.#options.handlers.find(({ definition }) => definition.name === request.handler);
    const handler = this.#handlers.get(key) ?? {
      limit: configured?.concurrency ?? Number.POSITIVE_INFINITY,
      running: 0,
      owed: new Set(),
    };
    this.#handlers.set(key, handler);
    const cluster =
      request.fleet === undefined ? undefined : (shard.clusters.get(request.cluster) ?? { running: 0 });
    if (cluster !== undefined) shard.clusters.set(request.cluster, cluster);
    const queue = new HandlerQueue<QueuedObject<Message>>();
    const inShard = { key, cluster, handler, objects: new Map(), queue, running: 0, lastTurn: 0 };
    shard.handlers.set(key, inShard);
    return inShard;
  }

  #enqueue({ queue, objects }: HandlerInShard<Message>, object: QueuedObject<Message>): void {
    if (object.waiting.size === 0) objects.delete(object.id);
    else if (object.hasChange) queue.addChange(object);
    else queue.addResync(object);
  }

  #dispatch(shard: ShardState<Message>): void {
    while (!this.#draining.signal.aborted && shard.freeWorkers > 0) {
      const inShard = this.#nextHandler(shard);
      const object = inShard?.queue.take();
      const [first] = object?.waiting ?? [];
      if (inShard === undefined || object === undefined || first === undefined) return;
      const [key, message] = first;
      object.waiting.delete(key);
      object.hasChange &&= object.waiting.size > 0;
      this.#waiting--;
      this.#start(shard, inShard, object, message);
    }
  }

  /** Of equals, the one whose last turn was longest ago. */
  #nextHandler(shard: ShardState<Message>): HandlerInShard<Message> | undefined {
    let best: HandlerInShard<Message> | undefined;
    for (const candidate of shard.handlers.values()) {
      if (candidate.queue.isEmpty) continue;
      if (!hasRoom(candidate.handler, shard)) candidate.handler.owed.add(shard);
      else if (hasShare(candidate, shard) && (!best || goesFirst(candidate, best))) best = candidate;
    }
    return best;
  }

  #start(
    shard: ShardState<Message>,
    inShard: HandlerInShard<Message>,
    object: QueuedObject<Message>,
    message: Message,
  ): void {
    const { handler } = inShard;
    const count = (change: 1 | -1): void => {
      object.isRunning = change === 1;
      inShard.running += change;
      handler.running += change;
      if (inShard.cluster) inShard.cluster.running += change;
      shard.freeWorkers -= change;
    };
    count(1);
    inShard.lastTurn = ++this.#turns;
    handler.owed.delete(shard);
    const running: Promise<void> = this.#options
      .work(message, shard.name, this.#draining.signal)
      .finally(() => {
        this.#running.delete(running);
        count(-1);
        this.#enqueue(inShard, object);
        // Choosing looks at each, and most of a large fleet's clusters are idle.
        if (inShard.cluster && inShard.objects.size === 0) shard.handlers.delete(inShard.key);
        for (const next of [...handler.owed, shard]) this.#dispatch(next);
      });
    this.#running.add(running);
  }
}
