import { messageOf, ShardloopError } from "../base/errors.ts";
import { isRecord, parseJson } from "../base/json.ts";
import { ApiError } from "./errors.ts";

/** The API server's own account of a failure. */
export interface Status {
  code?: number;
  reason?: string;
  message?: string;
  details?: {
    name?: string;
    kind?: string;
    retryAfterSeconds?: number;
    causes?: { field?: string }[];
  };
}

export interface Refusal {
  server: string;
  /** Such as `patch pods shop/web`. */
  action: string;
  code: number;
  status: Status | undefined;
  retryAfter?: string | string[];
  /** The server quotes what it rejects, so its words about a write to a Secret are not repeated. */
  confidential?: boolean;
}

const MAX_QUOTED_LENGTH = 1000;
const RBAC_DENIAL = /is forbidden: User "[^"]*" cannot \w+ resource/;
/** Server-side apply answers 500, and not 400, to a manifest that does not fit the kind's schema. */
const MISFIT = /^failed to create typed patch object(?: \([^)]*\))?: (?:errors:\s+)?/;

/** Undefined for anything but a JSON object. JSON.parse's own error would quote the text. */
export function parseRecord(text: string): Record<string, unknown> | undefined {
  try {
    const value = parseJson(text);
    return isRecord(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

export function asStatus(value: unknown): Status | undefined {
  return isRecord(value) && value.kind === "Status" ? value : undefined;
}

/** Someone else's text, made fit for the middle of a one-line message. */
export function oneLine(text: string): string {
  const line = text.slice(0, MAX_QUOTED_LENGTH).replace(/[\s\p{Cc}]+/gu, " ");
  return line.trim().replace(/\.$/, "");
}

export function badReply(server: string, action: string, problem: string): ShardloopError {
  return new ShardloopError(
    "KUBE_BAD_REPLY",
    `Asked to ${action}, ${server} ${problem}. Check that this is the API server's address, and any proxy in front of it.`,
  );
}

function retryAfterMs({ retryAfter, status }: Refusal): number | undefined {
  const text = String(retryAfter ?? status?.details?.retryAfterSeconds ?? "");
  if (/^\d+$/.test(text)) return Number(text) * 1000;
  const date = text.endsWith("GMT") ? Date.parse(text) : Number.NaN;
  return Number.isNaN(date) ? undefined : Math.max(date - Date.now(), 0);
}

function explanation({ status, confidential }: Refusal): string {
  if (typeof status?.message !== "string") return "it gave no reason";
  if (!confidential || RBAC_DENIAL.test(status.message)) return oneLine(status.message);
  const causes = Array.isArray(status.details?.causes) ? status.details.causes : [];
  const fields = causes.flatMap((cause) => (/^[\w.[\]/-]+$/.test(cause?.field ?? "") ? [cause.field] : []));
  const where = fields.length > 0 ? ` at ${fields.join(", ")}` : "";
  return oneLine(
    `${status.reason || "Failure"}${where} (the server's words may quote the Secret, so are left out)`,
  );
}

/** How an applied manifest does not fit its schema, if that is why it was refused. */
function misfit({ status, confidential }: Refusal): string | undefined {
  if (typeof status?.message !== "string" || !MISFIT.test(status.message)) return undefined;
  const problems = status.message.replace(MISFIT, "");
  if (!confidential) return oneLine(problems.replace(/&value\.valueUnstructured\{Value:(.*)\}/g, "$1"));
  // Only the first, since whatever follows it may be a value.
  const first = /^[\w./-]+: (expected \w+|field not declared in schema)/.exec(problems)?.[0];
  return first ?? "a field has the wrong type or name";
}

export function refused(refusal: Refusal): ApiError {
  const { server, action, code } = refusal;
  const said = explanation(refusal);
  let message = `Could not ${action} (${code}): ${said}.`;
  const problem = misfit(refusal);
  if (problem !== undefined) {
    message = `Could not ${action} (${code}): the manifest does not fit the kind's schema: ${problem}. Correct the manifest.`;
  } else if (code === 401) {
    message = `The API server at ${server} did not accept the credentials (401). They may have expired or be for another cluster: log in again, or check the context.`;
  } else if (code === 403 && RBAC_DENIAL.test(said)) {
    message += ' Grant that permission; "shardloop manifests" prints the RBAC that the config needs.';
  } else if (code === 429 || code >= 500) {
    message += ` If this lasts, check the health and load of ${server}.`;
  }
  return new ApiError(code, message, retryAfterMs(refusal));
}

function codeOf(error: unknown): string {
  return isRecord(error) && typeof error.code === "string" ? error.code : "";
}

export function isDropped(error: unknown): boolean {
  return ["ECONNRESET", "EPIPE"].includes(codeOf(error));
}

export function networkFailure(error: unknown, server: string, proxy: string | undefined): ShardloopError {
  const code = codeOf(error);
  const where = `the API server at ${server}${proxy ? ` through the proxy ${proxy}` : ""}`;
  const cause = oneLine(error instanceof AggregateError ? code : messageOf(error));
  if (/CERT|TLS|SSL|SIGNATURE|ISSUER|EPROTO/.test(code)) {
    return new ShardloopError(
      "KUBE_TLS",
      `Could not set up TLS with ${where}: ${cause}. Check the certificate authority, tls-server-name and client certificate for this cluster.`,
    );
  }
  if (code === "EMFILE") {
    return new ShardloopError(
      "KUBE_UNREACHABLE",
      `Could not connect to ${where}: the process has no file descriptor left. Watches share connections only over HTTP/2, so enable it in any proxy that ends TLS, or list fewer namespaces.`,
    );
  }
  return new ShardloopError(
    "KUBE_UNREACHABLE",
    `${isDropped(error) ? "Lost the connection to" : "Could not reach"} ${where}: ${cause}. Check that the cluster is running, that this is the right context, and the network in between.`,
  );
}
