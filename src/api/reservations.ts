import type * as z from "zod";

/** The shapes of what one handler keeps in its reservation records. Both are JSON, and hold no secret. */
export interface ReservationShapes<Count = unknown, Value = unknown> {
  /** What a reconcile last counted. One that does not fit is treated as absent. */
  readonly count: z.ZodType<Count>;
  /** What one admitted request takes. */
  readonly value: z.ZodType<Value>;
}

/** Room that is held for a request that was admitted, and that no count has included yet. */
export interface Reservation<Value> {
  readonly value: Value;
  /**
   * How long after the record was read the API server will certainly have stored the write or given it up.
   * At 0, a live list that lacks the write shows that it failed. It is infinite for one that `read` did not return.
   */
  readonly inFlightMs: number;
}

export interface Reserved<Count, Value> {
  /** Undefined until a reconcile has saved one. */
  readonly count: Count | undefined;
  readonly reservations: readonly Reservation<Value>[];
}

export interface ReadReservations<Count, Value> extends Reserved<Count, Value> {
  /**
   * Saves a count that began after this read, and in the same write ends each reservation for which `ends`
   * is true. It is also asked about those made since. Throws if another count was saved in between.
   */
  saveCount(count: Count, ends: (reservation: Reservation<Value>) => boolean): Promise<void>;
}

export type ReserveResult =
  | { readonly refusal: string }
  | {
      readonly refusal?: undefined;
      /** Gives the room back. Only for a request that this very review goes on to deny. */
      cancel(): Promise<void>;
    };

/**
 * One record in the store, which a handler's reviews and reconciles change by compare-and-set. In `plan`, in
 * observe mode, during a pause and for a dry run, the methods answer as usual and write nothing.
 */
export interface Reservations<Count, Value> {
  read(): Promise<ReadReservations<Count, Value>>;
  /**
   * Adds a reservation, unless `refuse` gives a reason or the record is full. `refuse` is called again
   * whenever someone else wrote first, so it must change nothing.
   */
  reserve(
    value: Value,
    refuse: (reserved: Reserved<Count, Value>) => string | undefined,
  ): Promise<ReserveResult>;
}

/** Opens the handler's record of this name. Nothing is read until a method is called. */
export type OpenReservations = <Count, Value>(
  shapes: ReservationShapes<Count, Value>,
  name: string,
) => Reservations<Count, Value>;
