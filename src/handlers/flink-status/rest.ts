import { once } from "node:events";
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import {
  type Context,
  formatDuration,
  isRecord,
  type ProxyReply,
  ShardloopError,
  z,
} from "../../api/index.ts";
import { type FlinkDeployment, tlsSetBySpec, usesTls } from "./deployment.ts";
import { DNS_LABEL, type FlinkStatusOptions, fillUrl } from "./options.ts";

/** Flink takes about 900 bytes for each TaskManager. */
export const MAX_REPLY_BYTES = 16 * 1024 * 1024;

/** `problem` names cause and remedy. It never quotes the reply, and stays the same while the cause does. */
export type Answer =
  | { count: number /** Whether TLS was used, if the spec suggests otherwise. */; tls?: boolean }
  | { problem: string; timedOut?: boolean /** What the service proxy answered. */; status?: number };

type Caller = Pick<Context<FlinkStatusOptions>, "cluster" | "options" | "signal">;

const PATH = "/taskmanagers";
const replySchema = z.object({ taskmanagers: z.array(z.object({ id: z.string() })) });

/** The whole segment, as RBAC's `resourceNames` needs it. The port's name survives a changed `rest.port`. */
export function restService(name: string, tls: boolean): string {
  return `${tls ? "https:" : ""}${name}-rest:rest`;
}

/** The URL to call, or the Service to call through the API server. */
export function addressOf(deployment: FlinkDeployment, { url }: FlinkStatusOptions): string {
  const { name, namespace = "" } = deployment.metadata;
  if (url === undefined) return restService(name, usesTls(deployment));
  return fillUrl(url.replace(/(\/taskmanagers)?\/*$/, ""), name, namespace) + PATH;
}

/** Shares nothing with the cluster client, so it has no credentials to send, and follows no redirect. */
async function getDirectly(url: URL, signal: AbortSignal): Promise<ProxyReply> {
  const headers = { accept: "application/json", "user-agent": "shardloop" };
  const call = (url.protocol === "https:" ? https : http).get(url, { agent: false, headers, signal });
  try {
    // Once the reply has begun, a failure shows in reading it.
    const [reply] = (await once(
      call.on("error", () => {}),
      "response",
      { signal },
    )) as [IncomingMessage];
    if (reply.statusCode !== 200) return { status: reply.statusCode ?? 0, body: "" };
    const chunks: Buffer[] = [];
    let size = 0;
    for await (const chunk of reply as AsyncIterable<Buffer>) {
      size += chunk.length;
      if (size > MAX_REPLY_BYTES) throw new ShardloopError("KUBE_REPLY_TOO_LARGE", "The reply is too large.");
      chunks.push(chunk);
    }
    return { status: 200, body: Buffer.concat(chunks).toString() };
  } finally {
    call.destroy();
  }
}

function isRedirect(status = 0): boolean {
  return status >= 300 && status < 400;
}

function remedyFor(status: number, throughProxy: boolean): string {
  if (isRedirect(status)) return "Redirects are not followed, so set url to the REST API itself";
  if (throughProxy && status === 403) {
    return 'List this deployment under flink-status\'s namespaces or names and apply "shardloop manifests", or set url';
  }
  if (throughProxy && [404, 503].includes(status)) {
    return "Check that this Service exists and has a ready endpoint that the API server can reach";
  }
  return "Check the address, and the JobManager's log";
}

function countIn(body: string): number | undefined {
  try {
    return replySchema.parse(JSON.parse(body)).taskmanagers.length;
  } catch {
    return undefined;
  }
}

async function ask(
  namespace: string,
  address: string,
  { cluster, options, signal: deadline }: Caller,
  timeout: AbortSignal,
): Promise<Answer> {
  const throughProxy = options.url === undefined;
  const peer = throughProxy ? `the service proxy for ${address}` : address;
  const signal = AbortSignal.any([deadline, timeout]);
  try {
    const { status, body } = throughProxy
      ? await cluster.proxy({ namespace, service: address, path: PATH, maxBytes: MAX_REPLY_BYTES, signal })
      : await getDirectly(new URL(address), signal);
    if (status !== 200) {
      const problem = `${peer} answered ${status}. ${remedyFor(status, throughProxy)}`;
      return throughProxy ? { problem, status } : { problem };
    }
    const count = countIn(body);
    if (count !== undefined) return { count };
    return {
      problem: `${peer} did not answer with a list of TaskManagers. Check that it is Flink's REST API`,
    };
  } catch (error) {
    deadline.throwIfAborted();
    if (timeout.aborted) {
      const problem = `${peer} did not answer within ${formatDuration(options.timeout)}. Check the JobManager, and the network policies and security groups on the way, or raise timeout`;
      return { problem, timedOut: true };
    }
    const code = isRecord(error) ? error.code : undefined;
    if (code === "KUBE_REPLY_TOO_LARGE") {
      return {
        problem: `${peer} sent more than ${MAX_REPLY_BYTES} bytes. Check that it is Flink's REST API`,
      };
    }
    // Trouble with the API server says nothing about Flink, and is the engine's to retry.
    if (throughProxy && code !== "KUBE_UNREACHABLE") throw error;
    const remedy =
      code === "ENOTFOUND"
        ? "A Service's name resolves only inside the cluster. From outside it, as on Lambda, remove url or name a load balancer"
        : "Check the address and the network";
    return { problem: `the call to ${peer} failed (${code ?? "no reply"}). ${remedy}` };
  }
}

/** Through the service proxy, a failed call is made again with or without TLS, unless the spec settles that. */
export async function countTaskManagers(
  deployment: FlinkDeployment,
  caller: Caller,
  lastTls?: boolean,
): Promise<Answer> {
  const { name, namespace = "" } = deployment.metadata;
  // With a dot in its name, whoever creates a FlinkDeployment could choose the host that is called.
  if (!DNS_LABEL.test(name))
    return { problem: "no Service can be named after it. Give it a name without dots" };
  const { options } = caller;
  const timeout = AbortSignal.timeout(options.timeout);
  if (options.url !== undefined || tlsSetBySpec(deployment) !== undefined)
    return ask(namespace, addressOf(deployment, options), caller, timeout);

  const likely = usesTls(deployment);
  const askWith = async (tls: boolean): Promise<Answer> => {
    const answer = await ask(namespace, restService(name, tls), caller, timeout);
    return "count" in answer && tls !== likely ? { ...answer, tls } : answer;
  };
  const first = await askWith(lastTls ?? likely);
  // With no Service, or no time left, the other scheme fares no better.
  if ("count" in first || first.timedOut || first.status === 404) return first;
  const second = await askWith(!(lastTls ?? likely));
  // A Flink that wants TLS redirects a plain call, which says nothing of what is wrong.
  if ("count" in second || second.timedOut || isRedirect(first.status)) return second;
  // The problem must not change with what is remembered, or each would bring an Event.
  return (lastTls ?? likely) === likely || isRedirect(second.status) ? first : second;
}
