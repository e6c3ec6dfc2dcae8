import { hash, randomUUID } from "node:crypto";
import {
  clusterPrefix,
  mergeKey,
  mergeRequests,
  objectId,
  type ReconcileRequest,
  requestSchema,
} from "../../../../events/request.ts";
import type { Bus, QueueDepth, Queues } from "../../../engine/index.ts";
import type { Sql } from "../database.ts";
import { subqueueOf, subqueueOfBoth } from "./subqueue.ts";

/** A message that has been taken is offered again after this long, unless its replica extends that. */
export const HOLD_MS = 9000;

/** A longer timer comes early and is set again. So those of objects that are gone do not pile up. */
export const LONGEST_DELAY_MS = 15 * 60_000;

/** With no worker on a shard, a request that has been ready this long shows that none will come. */
const STALLED_AFTER_MS = 60_000;

/** For statements that need not wait for the disk: if a crash undoes one, a message only comes again. */
const WITHOUT_FLUSH = "set_config('synchronous_commit', 'off', true) IS NOT NULL";

const inMs = (parameter: string): string => `clock_timestamp() + ${parameter} * interval '1 millisecond'`;
const WAIT_MS = "(extract(epoch FROM ready_at - now()) * 1000)::float8";
const IS_DEAD = "ready_at = 'infinity'";

/** A row of the table. Its request never changes, so whoever has handled that may delete it. */
export interface Message {
  readonly id: string;
  readonly request: ReconcileRequest;
  readonly subqueue: string;
  /** How often it has been handed to a worker. */
  readonly deliveries: number;
}

export interface Taken {
  readonly id: string;
  /** Undefined if this version cannot read it. */
  readonly request: ReconcileRequest | undefined;
  readonly deliveries: number;
}

interface NewMessage extends Message {
  /** It is being worked on already. */
  readonly taken?: boolean;
  /** The waiting message that it has absorbed, and whose place in line it gets. */
  readonly replaces?: string;
}

interface Row {
  readonly id: string;
  readonly subqueue: string;
  readonly request: string;
  readonly deliveries: number;
}

export function newMessage(request: ReconcileRequest): Message {
  return { id: randomUUID(), request, subqueue: subqueueOf(request), deliveries: 0 };
}

function parse(text: string): ReconcileRequest | undefined {
  try {
    return requestSchema.parse(JSON.parse(text));
  } catch {
    return undefined;
  }
}

/** Equal for requests that may be merged. */
function keyOf(request: ReconcileRequest): string {
  return hash("sha256", `${request.shard} ${mergeKey(request)}`, "base64url");
}

function merged(earlier: NewMessage, later: NewMessage): NewMessage {
  return {
    ...later,
    request: mergeRequests(earlier.request, later.request),
    subqueue: subqueueOfBoth(earlier.subqueue, later.subqueue),
  };
}

/**
 * The queues' table. A message is offered from its `ready_at`, which serves for timers, back-off and
 * holding alike, and is infinity for a dead letter. On its own it is the Bus and Queues of a command.
 */
export class Messages implements Bus, Queues {
  readonly longestDelayMs = LONGEST_DELAY_MS;
  readonly #sql: Sql;
  readonly #table: string;

  constructor(sql: Sql) {
    this.#sql = sql;
    this.#table = `${sql.schema}.messages`;
  }

  /** Each notification on it names a subqueue that has gained a message. */
  get channel(): string {
    return `shardloop_${hash("sha256", this.#sql.schema).slice(0, 16)}`;
  }

  async publish(requests: readonly ReconcileRequest[]): Promise<void> {
    await this.add(requests, []);
  }

  /** Merges each request with the one that waits for its object, if one does. Workers have `started` already. */
  async add(requests: readonly ReconcileRequest[], started: readonly Message[]): Promise<void> {
    const byKey = new Map<string, NewMessage>();
    for (const request of requests) {
      const [key, message] = [keyOf(request), newMessage(request)];
      const earlier = byKey.get(key);
      byKey.set(key, earlier === undefined ? message : merged(earlier, message));
    }
    const twins = await this.#insert(
      [...started.map((message) => ({ ...message, taken: true })), ...byKey.values()],
      true,
    );
    const replacements = twins.flatMap(({ key, id, subqueue, request: text, deliveries }) => {
      const [request, later] = [parse(text), byKey.get(key)];
      if (request === undefined || later === undefined) return later ?? [];
      return { ...merged({ id, request, subqueue, deliveries }, later), deliveries, replaces: id };
    });
    await this.#insert(replacements, false);
  }

  /** With `unlessWaiting` it leaves out those that could be merged with a waiting message, and returns those. */
  async #insert(messages: readonly NewMessage[], unlessWaiting: boolean): Promise<(Row & { key: string })[]> {
    if (messages.length === 0) return [];
    const column = <T>(of: (message: NewMessage) => T): T[] => messages.map(of);
    const rows = await this.#sql.query<Row & { key: string | null }>(
      `WITH new AS (
         SELECT * FROM unnest($1::uuid[], $2::text[], $3::text[], $4::text[], $5::text[], $6::int[], $7::bool[], $8::uuid[])
           AS new (id, shard, subqueue, key, request, deliveries, taken, replaces)
       ), twins AS (
         SELECT twin.* FROM new, LATERAL (
           SELECT id, key, subqueue, request, deliveries FROM ${this.#table}
           WHERE key = new.key AND NOT taken AND ready_at <= now() LIMIT 1
         ) twin WHERE $9 AND NOT new.taken
       ), replaced AS (
         DELETE FROM ${this.#table} WHERE NOT $9 AND id = ANY (ARRAY (
           SELECT id FROM ${this.#table} WHERE id = ANY ($8) AND NOT taken AND ready_at <= now() FOR UPDATE SKIP LOCKED
         )) RETURNING id, ready_at
       ), added AS (
         INSERT INTO ${this.#table} (id, shard, subqueue, key, request, deliveries, taken, ready_at)
         SELECT id, shard, subqueue, key, request, deliveries, taken,
           coalesce((SELECT ready_at FROM replaced WHERE id = replaces), ${inMs(`taken::int * ${HOLD_MS}`)})
         FROM new WHERE taken OR key NOT IN (SELECT key FROM twins)
         RETURNING subqueue, taken
       )
       SELECT twins.* FROM (
         SELECT count(pg_notify($10, subqueue)) FROM (SELECT DISTINCT subqueue FROM added WHERE NOT taken) subqueues
       ) notified LEFT JOIN twins ON true`,
      [
        column(({ id }) => id),
        column(({ request }) => request.shard),
        column(({ subqueue }) => subqueue),
        column(({ request }) => keyOf(request)),
        column(({ request }) => JSON.stringify(request)),
        column(({ deliveries }) => deliveries),
        column(({ taken = false }) => taken),
        column(({ replaces }) => replaces),
        unlessWaiting,
        this.channel,
      ],
    );
    return rows.flatMap(({ key, ...row }) => (key === null ? [] : { ...row, key }));
  }

  /** An object has one timer. A late call from another replica leaves a newer timer alone. */
  async schedule(request: ReconcileRequest, delayMs: number): Promise<void> {
    const { shard, handler, object, version = 0 } = request;
    const key = hash(
      "sha256",
      `timer ${shard} ${clusterPrefix(request)}${handler} ${objectId(object)}`,
      "base64url",
    );
    await this.#sql.query(
      `WITH stale AS (
         DELETE FROM ${this.#table} WHERE id = ANY (ARRAY (
           SELECT id FROM ${this.#table} WHERE key = $4 AND NOT taken AND timer_version <= $6 FOR UPDATE SKIP LOCKED
         ))
       )
       INSERT INTO ${this.#table} (id, shard, subqueue, key, request, timer_version, ready_at, deliveries, taken)
       VALUES ($1, $2, $3, $4, $5, $6, ${inMs("$7")}, 0, false)`,
      [
        randomUUID(),
        shard,
        subqueueOf(request),
        key,
        JSON.stringify(request),
        version,
        Math.min(delayMs, LONGEST_DELAY_MS),
      ],
    );
  }

  /** Takes the subqueue's oldest message, if one is ready, and gives the wait for each of the next few. */
  async take(subqueue: string, lookAhead: number): Promise<{ taken?: Taken; waitsMs: number[] }> {
    const [row] = await this.#sql.query<Partial<Row> & { waits: number[] }>(
      `WITH took AS (
         UPDATE ${this.#table} SET taken = true, deliveries = deliveries + 1, ready_at = ${inMs(`${HOLD_MS}`)}
         WHERE id = (
           SELECT id FROM ${this.#table} WHERE subqueue = $1 AND ready_at <= now()
           ORDER BY ready_at LIMIT 1 FOR UPDATE SKIP LOCKED
         ) RETURNING id, request, deliveries
       )
       SELECT took.*, unflushed, ARRAY (
         SELECT ${WAIT_MS} FROM ${this.#table}
         WHERE subqueue = $1 AND ready_at < 'infinity' AND id IS DISTINCT FROM took.id ORDER BY ready_at LIMIT $2
       ) AS waits
       FROM (SELECT ${WITHOUT_FLUSH} AS unflushed) one LEFT JOIN took ON true`,
      [subqueue, lookAhead],
    );
    const { id, request = "", deliveries = 0, waits = [] } = row ?? {};
    return { taken: id ? { id, request: parse(request), deliveries } : undefined, waitsMs: waits };
  }

  /** Each subqueue whose first message is ready within the time. It costs one step for each subqueue, however long. */
  subqueuesReadyIn(withinMs: number): Promise<{ subqueue: string; waitMs: number }[]> {
    const first = (where: string): string =>
      `SELECT subqueue, ready_at FROM ${this.#table} ${where} ORDER BY subqueue, ready_at LIMIT 1`;
    return this.#sql.query(
      `WITH RECURSIVE heads AS (
         (${first("")}) UNION ALL SELECT next.* FROM heads, LATERAL (${first("WHERE subqueue > heads.subqueue")}) next
       )
       SELECT subqueue, ${WAIT_MS} AS "waitMs" FROM heads WHERE ready_at <= ${inMs("$1")} ORDER BY ready_at`,
      [withinMs],
    );
  }

  async remove(ids: readonly string[]): Promise<void> {
    await this.#sql.query(`DELETE FROM ${this.#table} WHERE id = ANY ($1) AND ${WITHOUT_FLUSH}`, [ids]);
  }

  /** It waits for no row, so it cannot deadlock with `remove`. */
  async extendHold(ids: readonly string[]): Promise<void> {
    await this.#sql.query(
      `UPDATE ${this.#table} SET ready_at = ${inMs(`${HOLD_MS}`)}
       WHERE ${WITHOUT_FLUSH} AND id = ANY (ARRAY (
         SELECT id FROM ${this.#table} WHERE id = ANY ($1) AND taken FOR UPDATE SKIP LOCKED
       ))`,
      [ids],
    );
  }

  async putBack(id: string, delayMs: number): Promise<void> {
    await this.#sql.query(`UPDATE ${this.#table} SET taken = false, ready_at = ${inMs("$2")} WHERE id = $1`, [
      id,
      delayMs,
    ]);
  }

  async moveToDeadLetters(id: string): Promise<void> {
    await this.#sql.query(
      `UPDATE ${this.#table} SET taken = false, ready_at = 'infinity', timer_version = NULL WHERE id = $1`,
      [id],
    );
  }

  async depth(shard: string): Promise<QueueDepth> {
    const [row] = await this.#sql.query<QueueDepth & { waitMs: number | null; isWorkedOn: boolean }>(
      `SELECT count(*) FILTER (WHERE NOT ${IS_DEAD} AND (timer_version IS NULL OR taken OR ready_at <= now()))::int AS backlog,
         count(*) FILTER (WHERE ${IS_DEAD})::int AS "deadLetters",
         min(${WAIT_MS}) FILTER (WHERE ready_at <= now()) AS "waitMs",
         bool_or(taken AND ready_at > now()) AS "isWorkedOn"
       FROM ${this.#table} WHERE shard = $1`,
      [shard],
    );
    const { backlog = 0, deadLetters = 0, waitMs, isWorkedOn } = row ?? {};
    const stalledMs = isWorkedOn ? 0 : Math.round(-(waitMs ?? 0));
    return { backlog, deadLetters, ...(stalledMs > STALLED_AFTER_MS && { stalledMs }) };
  }

  async #deadLettersOf(shard: string, cluster: string): Promise<string[]> {
    const rows = await this.#sql.query<{ id: string; request: string }>(
      `SELECT id, request FROM ${this.#table} WHERE shard = $1 AND ${IS_DEAD}`,
      [shard],
    );
    return rows.filter(({ request }) => parse(request)?.cluster === cluster).map(({ id }) => id);
  }

  async redrive(shard: string, cluster?: string): Promise<number> {
    const ids = cluster === undefined ? null : await this.#deadLettersOf(shard, cluster);
    const moved = await this.#sql.query(
      `UPDATE ${this.#table} SET ready_at = clock_timestamp()
       WHERE shard = $1 AND ${IS_DEAD} AND ($2::text[] IS NULL OR id::text = ANY ($2)) RETURNING 1`,
      [shard, ids],
    );
    return moved.length;
  }
}
