import type { Clock } from "../../../base/clock.ts";
import type { ForwarderReport } from "../../../engine/index.ts";
import { FORWARDER_CAPACITY_METRIC } from "../names.ts";
import type { Telemetry } from "../telemetry.ts";

const SAMPLE_MS = 2000;

export interface Capacity {
  /** How long the first lists may take. */
  readonly listMs: number;
  readonly memoryMb: number;
  peakMemoryMb(): number;
}

/** What Lambda gives this function. */
export function lambdaCapacity(listMs: number): Capacity {
  // Sampled, since the system's own peak starts at the size of the parent process.
  let peakBytes = 0;
  return {
    listMs,
    memoryMb: Number(process.env.AWS_LAMBDA_FUNCTION_MEMORY_SIZE) || Number.POSITIVE_INFINITY,
    peakMemoryMb() {
      peakBytes = Math.max(peakBytes, process.memoryUsage.rss());
      return peakBytes / 2 ** 20;
    },
  };
}

/**
 * Reports the larger share used of the memory and of the time for listing, whenever it rises: a function
 * that runs out of memory writes nothing afterwards. Returns a function that stops it.
 */
export function reportCapacity(
  clock: Clock,
  telemetry: Telemetry,
  capacity: Capacity,
  /** Undefined if there is nothing to list. */
  report: () => Pick<ForwarderReport, "watches"> | undefined,
): () => void {
  const startedAt = clock.monotonic();
  let listing = true;
  let listMs = 0;
  let reported = 0;
  const sample = (): void => {
    if (listing) {
      const watches = report()?.watches;
      listMs = clock.monotonic() - startedAt;
      listing = watches?.length === 0 || (watches?.some(({ state }) => state === "starting") ?? false);
    }
    const peakMemoryMb = Math.round(capacity.peakMemoryMb());
    const percent = Math.round(100 * Math.max(peakMemoryMb / capacity.memoryMb, listMs / capacity.listMs));
    if (percent > reported) {
      reported = percent;
      telemetry.percent(FORWARDER_CAPACITY_METRIC, percent, { peakMemoryMb, listMs });
    }
    cancel = clock.after(SAMPLE_MS, sample);
  };
  let cancel = clock.after(SAMPLE_MS, sample);
  return () => cancel();
}
