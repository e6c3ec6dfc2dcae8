import type * as z from "zod";
import { unlessAborted } from "../../base/abort.ts";
import { jsonBytes } from "../../base/json.ts";
import { LONGEST_WRITE_MS } from "../../kube/limits.ts";
import { type Change, type RecordKey, readRecord, type Storage, updateRecord } from "../records/record.ts";
import type { Store } from "../store.ts";
import { EMPTY, type ReservationRecord, type StoredReservation } from "./record.ts";

/** How far the clocks of two machines may differ. It counts only for a process that has not timed the wait itself. */
const MAX_SKEW_MS = 10 * 60_000;
/** Forgetting a record only makes its reservations last longer. */
const MOST_OPEN = 1000;

/** What this process knows of a reservation or a count. Neither changes while it keeps its id. */
interface Known {
  /** On the monotonic clock. */
  readonly firstSeen: number;
  bytes?: number;
  parsed?: { readonly schema: z.ZodType; readonly result: z.ZodSafeParseResult<unknown> };
}

type Edit<Result> = (record: ReservationRecord) => Change<ReservationRecord, Result>;

interface Waiting {
  readonly edit: Edit<unknown>;
  readonly signal: AbortSignal;
  resolve(result: unknown): void;
  reject(error: unknown): void;
}

const openByStore = new WeakMap<Store, Map<string, OpenRecord>>();

/** One reservation record, as one process uses it. Edits that wait for a write share the next one. */
export class OpenRecord {
  readonly #storage: Storage;
  readonly #key: RecordKey<ReservationRecord>;
  #known = new Map<string, Known>();
  #waiting: Waiting[] = [];
  #isWriting = false;

  static of({ store, clock }: Storage, key: RecordKey<ReservationRecord>): OpenRecord {
    const open = openByStore.get(store) ?? new Map<string, OpenRecord>();
    openByStore.set(store, open);
    const id = `${key.partition} ${key.id}`;
    const record = open.get(id) ?? new OpenRecord({ store, clock }, key);
    open.delete(id);
    open.set(id, record);
    const [oldest = ""] = open.keys();
    if (open.size > MOST_OPEN) open.delete(oldest);
    return record;
  }

  private constructor(storage: Storage, key: RecordKey<ReservationRecord>) {
    this.#storage = storage;
    this.#key = key;
  }

  async read(signal: AbortSignal): Promise<ReservationRecord> {
    return this.#see((await unlessAborted(readRecord(this.#storage.store, this.#key), signal)) ?? EMPTY);
  }

  /** `edit` may run many times, and may see its own earlier write. */
  change<Result>(edit: Edit<Result>, signal: AbortSignal): Promise<Result> {
    const changed = new Promise<Result>((resolve, reject) => {
      this.#waiting.push({ edit, signal, resolve, reject });
    });
    if (!this.#isWriting) void this.#writeAll();
    return unlessAborted(changed, signal);
  }

  /** Never too short: the write began before any process could see its reservation. */
  inFlightMs(reservation: StoredReservation): number {
    const { clock } = this.#storage;
    const timed = clock.monotonic() - this.#knownOf(reservation.id).firstSeen;
    const dated = clock.now() - reservation.at - MAX_SKEW_MS;
    return Math.max(0, Math.ceil(LONGEST_WRITE_MS - Math.max(timed, dated)));
  }

  bytesOf(reservation: StoredReservation): number {
    const known = this.#knownOf(reservation.id);
    known.bytes ??= jsonBytes(reservation) + 1;
    return known.bytes;
  }

  parse<T>(schema: z.ZodType<T>, { id, value }: StoredReservation): z.ZodSafeParseResult<T> {
    const known = this.#knownOf(id);
    if (known.parsed?.schema !== schema) known.parsed = { schema, result: schema.safeParse(value) };
    return known.parsed.result as z.ZodSafeParseResult<T>;
  }

  #knownOf(id: string): Known {
    const known = this.#known.get(id) ?? { firstSeen: this.#storage.clock.monotonic() };
    this.#known.set(id, known);
    return known;
  }

  #see(record: ReservationRecord): ReservationRecord {
    const present = [...record.reservations, ...(record.count ? [record.count] : [])];
    this.#known = new Map(present.map(({ id }) => [id, this.#knownOf(id)]));
    return record;
  }

  async #writeAll(): Promise<void> {
    this.#isWriting = true;
    while (this.#waiting.length > 0) {
      const batch = this.#waiting.splice(0);
      try {
        const { result, stored } = await updateRecord(this.#storage, this.#key, (current = EMPTY) => {
          // Whoever came during the read is answered by the write, whose compare-and-set shows it to be current.
          const change = this.#editAll(this.#see(current), batch);
          if (change.write === undefined || this.#waiting.length === 0) return change;
          const late = this.#waiting.splice(0);
          batch.push(...late);
          const rest = this.#editAll(change.write ?? current, late);
          return { write: rest.write ?? change.write, result: [...change.result, ...rest.result] };
        });
        this.#see(stored?.value ?? EMPTY);
        for (const answer of result) answer();
      } catch (error) {
        for (const { reject } of batch) reject(error);
      }
    }
    this.#isWriting = false;
  }

  /** An edit that throws fails alone. One whose caller has given up is left out. */
  #editAll(current: ReservationRecord, batch: readonly Waiting[]): Change<ReservationRecord, (() => void)[]> {
    let record = current;
    const answers = batch.map(({ edit, signal, resolve, reject }) => {
      try {
        signal.throwIfAborted();
        const { write, result } = edit(record);
        record = write ?? record;
        return () => resolve(result);
      } catch (error) {
        return () => reject(error);
      }
    });
    return { write: record === current ? undefined : record, result: answers };
  }
}
