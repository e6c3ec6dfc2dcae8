import { type Command, InvalidArgumentError, Option } from "commander";
import { toAddress } from "../base/address.ts";
import { parseDuration } from "../base/duration.ts";
import { UsageError } from "../base/errors.ts";
import type { Logger } from "../engine/index.ts";
import type { AdmissionOptions } from "../ops/run/admission.ts";
import type { Setup } from "../ops/runtime.ts";
import { nonEmpty } from "./common.ts";

export interface AdmissionFlags {
  readonly admissionAddr?: Pick<AdmissionOptions, "host" | "port">;
  readonly admissionCertDir?: string;
  readonly admissionClientCa?: string;
  readonly admissionClientName?: readonly string[];
  readonly admissionDrain?: number;
}

function refuse(message: string): never {
  throw new InvalidArgumentError(message);
}

export function addAdmissionFlags(command: Command): Command {
  return command
    .option(
      "--admission-addr <host:port>",
      "serve the admission hooks, and keep their caBundle current (default: off)",
      (text) =>
        toAddress(text) ?? refuse("Write HOST:PORT, such as 127.0.0.1:9443, or :9443 for every interface."),
    )
    .option(
      "--admission-cert-dir <dir>",
      "use its tls.crt, tls.key and ca.crt (default: make a certificate)",
      nonEmpty,
    )
    .option("--admission-client-ca <file>", "require a client certificate from this authority", nonEmpty)
    .option(
      "--admission-client-name <name>",
      "the common name that it must have; may be repeated (default: any)",
      (name: string, earlier: readonly string[] = []) => [...earlier, nonEmpty(name)],
    )
    .addOption(
      new Option(
        "--admission-drain <duration>",
        "how long to go on answering after a signal (default: 5s)",
      ).argParser((text) => parseDuration(text) ?? refuse("Write it like 5s, or 0s.")),
    );
}

/** Undefined if this process serves no admission. It says so if the flags and the config disagree. */
export async function admissionOptions(
  flags: AdmissionFlags,
  { config, settings }: Setup,
  log: Logger,
): Promise<AdmissionOptions | undefined> {
  const { admissionAddr, admissionCertDir: certDir, admissionClientCa: clientCaFile } = flags;
  const { admissionClientName: clientNames, admissionDrain } = flags;
  const handlers = [...new Set(settings.admission?.hooks.map(({ handler }) => handler))];
  if (clientNames !== undefined && clientCaFile === undefined)
    throw new UsageError(
      "FLAG_NEEDS_CLIENT_CA",
      "--admission-client-name checks a client certificate. Add --admission-client-ca.",
    );
  if (admissionAddr === undefined) {
    if ((certDir ?? clientCaFile ?? admissionDrain) !== undefined)
      throw new UsageError(
        "FLAG_NEEDS_ADMISSION",
        "The other --admission flags are for serving admission. Add --admission-addr.",
      );
    if (handlers.length > 0 && settings.handlers.length === 0)
      throw new UsageError(
        "ADMISSION_NOT_SERVED",
        `The config has only policies (${handlers.join(", ")}), so there is nothing to run. Add --admission-addr.`,
      );
    if (handlers.length > 0)
      log.warn(
        { handlers },
        "these have admission hooks, which this process does not serve; add --admission-addr",
      );
    return undefined;
  }
  if (handlers.length === 0) {
    log.warn({}, "no handler has an admission hook, so nothing listens on --admission-addr; leave it out");
    return undefined;
  }
  const { DRAIN_MS, requireCallable, runWebhookAddress } = await import("../runtime/webhook-address.ts");
  requireCallable({ config, settings }, certDir !== undefined);
  const address = runWebhookAddress(config);
  return {
    ...admissionAddr,
    address,
    certDir,
    clientCaFile,
    clientNames,
    drainMs: admissionDrain ?? DRAIN_MS,
  };
}
