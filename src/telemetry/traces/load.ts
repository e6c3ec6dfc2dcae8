import { messageOf } from "../../base/errors.ts";
import type { Logger } from "../../engine/index.ts";
import { INSTALL_TRACING, otlpProtocol, type Tracing } from "./environment.ts";

/** Loads the SDK only if the variables ask for traces. Some platforms set them in every pod, so a failure is a warning. */
export async function loadTracing(log: Logger): Promise<Tracing | undefined> {
  if (otlpProtocol(log) === undefined) return undefined;
  try {
    return (await import("./sdk.ts")).createTracing(log);
  } catch (error) {
    const isMissing = /MODULE_NOT_FOUND$/.test((error as NodeJS.ErrnoException).code ?? "");
    log.warn(
      isMissing ? { remedy: INSTALL_TRACING } : { error: messageOf(error) },
      "traces are off: the SDK did not load",
    );
    return undefined;
  }
}
