import { messageOf } from "../../base/errors.ts";
import type { Logger } from "../../engine/index.ts";
import { collectorOrigin, INSTALL_TRACING, otlpProtocol, type Tracing } from "./environment.ts";

/** Loads the SDK only if the variables ask for traces. Some platforms set them in every pod, so a failure is a warning. */
export async function loadTracing(log: Logger): Promise<Tracing | undefined> {
  const protocol = otlpProtocol(log);
  if (protocol === undefined) return undefined;
  try {
    const tracing = (await import("./sdk.ts")).createTracing(log);
    if (tracing === undefined) return undefined;
    const collector = collectorOrigin();
    log.info({ collector, protocol }, "traces are on");
    return {
      ...tracing,
      // A process flushes only as it ends. A function's spans, by contrast, go with its next invocation.
      async flush(maxWaitMs) {
        const ended = await tracing.flush(maxWaitMs);
        if (!ended)
          log.warn({ collector }, "the last spans were not sent: the collector did not answer in time");
        return ended;
      },
    };
  } catch (error) {
    const isMissing = /MODULE_NOT_FOUND$/.test((error as NodeJS.ErrnoException).code ?? "");
    log.warn(
      isMissing ? { remedy: INSTALL_TRACING } : { error: messageOf(error) },
      "traces are off: the SDK did not load",
    );
    return undefined;
  }
}
