import * as z from "zod";
import {
  type Engine,
  Forwarder,
  type ForwarderOptions,
  isAlive,
  type RecordKey,
  readLease,
  readRecord,
  type Settings,
  writeRecord,
} from "../../../engine/index.ts";
import { type BusChecks, guardAgainstMissingBus } from "../bus-guard.ts";
import { lambdaCapacity, reportCapacity } from "./capacity.ts";
import { configFingerprint, type Host } from "./host.ts";

/** Kept back from the invocation, for sending what is left and saving the cursors. */
export const WRAP_UP_MS = 20_000;

/** A holder with less than this left gets a successor. Two of the minutely invocations fall within it. */
const OVERLAP_MS = 150_000;

const LONGEST_INVOCATION_MS = 15 * 60_000;

/** What is left of two minutes after a crash, once the lease has lapsed and the schedule has come round. */
export const LIST_MS = 40_000;

/** Logged once changes are being published. */
export const FORWARDING = "holding the lease and forwarding changes";

const tenureSchema = z.object({ endsAt: z.number(), config: z.string() });

/** The config and code of the invocation whose lease has this `endsAt`. */
const tenureKey: RecordKey<z.infer<typeof tenureSchema>> = {
  partition: "control",
  id: "forward-function",
  schema: tenureSchema,
};

export function deploymentOf(settings: Settings): string {
  return [configFingerprint(settings), ...settings.handlers.map((one) => one.codeFingerprint)].join(" ");
}

type ForwardHost = Pick<Host, "engine" | "events">;

export interface ForwardResult {
  readonly outcome: "not-needed" | "stopped" | "replaced";
}

/** A successor repeats all that the cursors have not passed, so they are kept fresh once one may come. */
export function isEnding(now: number, endsAt: number | undefined, stop: AbortSignal): boolean {
  return stop.aborted || (endsAt ?? Number.POSITIVE_INFINITY) - now < OVERLAP_MS;
}

/** For a bus that has been seen to exist. Rejects if it goes missing. */
export async function runGuarded(
  { engine, events }: { readonly engine: Engine; readonly events: BusChecks },
  options: ForwarderOptions,
  stop: AbortSignal,
  onStart?: (forwarder: Forwarder) => void,
): Promise<"stopped" | "replaced"> {
  const { store, bus, lost, confirm } = guardAgainstMissingBus(engine, events);
  const confirmDelivery = (): Promise<boolean> => confirm(isEnding(engine.clock.now(), options.endsAt, stop));
  const forwarder = new Forwarder({ ...engine, store, bus }, { ...options, confirmDelivery });
  void forwarder.active.then(() => engine.log.info({}, FORWARDING));
  onStart?.(forwarder);
  const outcome = await forwarder.run(AbortSignal.any([stop, lost]));
  lost.throwIfAborted();
  return outcome;
}

/** Rejects if the bus is missing, at the start or later. */
export async function runForwarder(
  host: ForwardHost,
  options: ForwarderOptions,
  stop: AbortSignal,
  onStart?: (forwarder: Forwarder) => void,
): Promise<"stopped" | "replaced"> {
  await host.events.assertExists();
  return runGuarded(host, options, stop, onStart);
}

/** Why a live invocation that ends then needs a successor now, if it does. */
export function reasonToRelieve(endsAt: number, now: number): string | undefined {
  if (endsAt - now < OVERLAP_MS) return "the holder's time is nearly up";
  if (endsAt - now > LONGEST_INVOCATION_MS) return "the holder's end is unknown, since a clock has stepped";
  return undefined;
}

/** Why this invocation should become the forwarder, if it should. */
async function reasonToRun({ engine }: ForwardHost): Promise<string | undefined> {
  const lease = await readLease(engine.store);
  const now = engine.clock.now();
  if (lease === undefined || !isAlive(lease, now)) return "the lease is free";
  // A pod has no end, and is never relieved.
  if (lease.endsAt === undefined) return undefined;
  const reason = reasonToRelieve(lease.endsAt, now);
  if (reason !== undefined) return reason;
  // A deploy does not stop an invocation, which would watch by the old config for up to 13 minutes.
  const tenure = await readRecord(engine.store, tenureKey);
  const outdated = tenure?.endsAt === lease.endsAt && tenure.config !== deploymentOf(engine.settings);
  return outdated ? "the holder has another config" : undefined;
}

/** One of the minutely invocations. Most find a healthy forwarder and return at once. */
export async function forwardOnSchedule(
  host: ForwardHost & Pick<Host, "telemetry">,
  deadline: number,
): Promise<ForwardResult> {
  const { engine, telemetry } = host;
  const reason = await reasonToRun(host);
  if (reason === undefined) return { outcome: "not-needed" };
  engine.log.info({ reason }, "becoming the forwarder");
  const endsAt = deadline - WRAP_UP_MS;
  const timeUp = new AbortController();
  const cancel = engine.clock.after(endsAt - engine.clock.now(), () => timeUp.abort());
  const noteTenure = (): Promise<void> =>
    writeRecord(engine, tenureKey, { endsAt, config: deploymentOf(engine.settings) }).catch(
      (error: unknown) =>
        engine.log.warn({ error }, "could not note this config; a deploy will wait for the next hand-over"),
    );
  let stopReporting: (() => void) | undefined;
  const onStart = (forwarder: Forwarder): void => {
    void forwarder.active.then(noteTenure);
    stopReporting = reportCapacity(engine.clock, telemetry, lambdaCapacity(LIST_MS), () =>
      forwarder.report(),
    );
  };
  try {
    return {
      outcome: await runForwarder(host, { takeOver: "when-indexed", endsAt }, timeUp.signal, onStart),
    };
  } finally {
    cancel();
    stopReporting?.();
  }
}
