import { isDeepStrictEqual } from "node:util";
import type * as z from "zod";
import { TerminalError } from "../../api/handler.ts";
import type {
  OpenReservations,
  ReadReservations,
  Reservation,
  ReservationShapes,
  Reservations,
  Reserved,
  ReserveResult,
} from "../../api/reservations.ts";
import type { Clock } from "../../base/clock.ts";
import { ShardloopError } from "../../base/errors.ts";
import { jsonBytes } from "../../base/json.ts";
import type { Change } from "../records/record.ts";
import type { Store } from "../store.ts";
import { OpenRecord } from "./open-record.ts";
import {
  MAX_COUNT_BYTES,
  MAX_RESERVATIONS,
  MAX_RESERVED_BYTES,
  REFRESH_MS,
  type ReservationRecord,
  reservationsKey,
  type StoredReservation,
} from "./record.ts";

/** One reconcile or review. */
export interface Caller {
  /** Absent for a plan without one, where every record is empty. */
  readonly store: Store | undefined;
  readonly clock: Clock;
  readonly handler: string;
  readonly signal: AbortSignal;
  /** Nothing is written. */
  readonly dryRun: boolean;
  /** What it throws stops the write. */
  readonly beforeWrite?: () => void;
}

const NOTHING_STORED = { get: async () => undefined } as Pick<Store, "get"> as Store;

/** The value as the store will give it back. */
function storable<T>(schema: z.ZodType<T>, value: T, what: string): unknown {
  const json: unknown = JSON.parse(JSON.stringify(value) ?? "null");
  const [issue] = schema.safeParse(json).error?.issues ?? [];
  if (issue === undefined) return json;
  throw new TerminalError(
    `The handler's ${what} does not fit its shape at ${issue.path.join(".") || "the top"}, so it was not saved: ${issue.message}. Correct the handler.`,
  );
}

class HandlerReservations<Count, Value> implements Reservations<Count, Value> {
  readonly #caller: Caller;
  readonly #shapes: ReservationShapes<Count, Value>;
  readonly #name: string;
  readonly #record: OpenRecord;

  constructor(caller: Caller, shapes: ReservationShapes<Count, Value>, name: string) {
    const { store = NOTHING_STORED, clock, handler } = caller;
    this.#caller = caller;
    this.#shapes = shapes;
    this.#name = name;
    this.#record = OpenRecord.of({ store, clock }, reservationsKey(handler, name));
  }

  async read(): Promise<ReadReservations<Count, Value>> {
    const record = await this.#record.read(this.#caller.signal);
    // Fixed now, since only a count that begins after a write's deadline can show that it failed.
    const left = new Map(record.reservations.map((one) => [one.id, this.#record.inFlightMs(one)]));
    const inFlightMs = ({ id }: StoredReservation): number => left.get(id) ?? Infinity;
    return {
      count: this.#countOf(record),
      reservations: record.reservations.flatMap((one) => this.#shown(one, inFlightMs(one)) ?? []),
      saveCount: (count, ends) =>
        this.#saveCount(record, storable(this.#shapes.count, count, "count"), (stored) => {
          const shown = this.#shown(stored, inFlightMs(stored));
          return shown === undefined ? inFlightMs(stored) === 0 : ends(shown);
        }),
    };
  }

  async reserve(
    value: Value,
    refuse: (reserved: Reserved<Count, Value>) => string | undefined,
  ): Promise<ReserveResult> {
    const { clock, dryRun } = this.#caller;
    const own = {
      id: clock.token(),
      at: clock.now(),
      value: storable(this.#shapes.value, value, "reservation"),
    };
    const refusal = await this.#change((record): Change<ReservationRecord, string | undefined> => {
      if (record.reservations.some(({ id }) => id === own.id)) return { result: undefined };
      const reservations = [...record.reservations, own];
      const reason = refuse(this.#reserved(record)) ?? this.#whyFull(reservations);
      return reason === undefined
        ? { write: { ...record, reservations }, result: undefined }
        : { result: reason };
    });
    if (refusal !== undefined) return { refusal };
    return { cancel: async () => (dryRun ? undefined : this.#cancel(own.id)) };
  }

  #cancel(id: string): Promise<undefined> {
    return this.#change((record) => {
      const reservations = record.reservations.filter((one) => one.id !== id);
      const isGone = reservations.length === record.reservations.length;
      return { write: isGone ? undefined : { ...record, reservations }, result: undefined };
    });
  }

  async #saveCount(
    read: ReservationRecord,
    value: unknown,
    ends: (reservation: StoredReservation) => boolean,
  ): Promise<void> {
    const { clock, dryRun } = this.#caller;
    if (jsonBytes(value) > MAX_COUNT_BYTES) {
      throw new TerminalError(
        `The count of ${this.#name} is larger than ${MAX_COUNT_BYTES / 1000} kB, so it was not saved. Divide what it counts.`,
      );
    }
    if (dryRun) return;
    const count = { id: clock.token(), at: clock.now(), value };
    await this.#change((record) => {
      if (record.count?.id === count.id) return { result: undefined };
      // The other count may have ended reservations for objects that this one lacks.
      if (record.count?.id !== read.count?.id) {
        throw new ShardloopError(
          "COUNT_OUTDATED",
          `Another count of ${this.#name} was saved during this one, which is therefore dropped. It is tried again.`,
        );
      }
      const reservations = record.reservations.filter((one) => !ends(one));
      const isSame =
        reservations.length === record.reservations.length &&
        Math.abs(count.at - (record.count?.at ?? 0)) < REFRESH_MS &&
        isDeepStrictEqual(record.count?.value, value);
      return { write: isSame ? undefined : { ...record, count, reservations }, result: undefined };
    });
  }

  async #change<Result>(
    edit: (record: ReservationRecord) => Change<ReservationRecord, Result>,
  ): Promise<Result> {
    const { signal, dryRun, beforeWrite } = this.#caller;
    if (dryRun) return edit(await this.#record.read(signal)).result;
    return this.#record.change((record) => {
      const change = edit(record);
      if (change.write !== undefined) beforeWrite?.();
      return change;
    }, signal);
  }

  #countOf({ count }: ReservationRecord): Count | undefined {
    return count && this.#record.parse(this.#shapes.count, count).data;
  }

  /** Undefined for one that other code made, in another shape. */
  #shown(stored: StoredReservation, inFlightMs: number): Reservation<Value> | undefined {
    const parsed = this.#record.parse(this.#shapes.value, stored);
    return parsed.success ? { value: parsed.data, inFlightMs } : undefined;
  }

  /** While a reservation cannot be read, what is used is not known. */
  #reserved(record: ReservationRecord): Reserved<Count, Value> {
    const reservations = record.reservations.flatMap((one) => this.#shown(one, Infinity) ?? []);
    const isWhole = reservations.length === record.reservations.length;
    return { count: isWhole ? this.#countOf(record) : undefined, reservations };
  }

  #whyFull(reservations: readonly StoredReservation[]): string | undefined {
    const bytes = reservations.reduce((sum, one) => sum + this.#record.bytesOf(one), 0);
    if (reservations.length <= MAX_RESERVATIONS && bytes <= MAX_RESERVED_BYTES) return undefined;
    return `too many requests are waiting to be counted for ${this.#name}: try again shortly`;
  }
}

/** A context's `reservations`. */
export function reservationsFor(caller: Caller): OpenReservations {
  return (shapes, name) => {
    if (typeof name === "string" && name !== "" && !name.includes("\0"))
      return new HandlerReservations(caller, shapes, name);
    throw new TerminalError("The name of a reservation record must be text, not empty and with no NUL.");
  };
}
