import type { X509Certificate } from "node:crypto";
import { once } from "node:events";
import type { IncomingMessage } from "node:http";
import { get } from "node:https";
import type { TLSSocket } from "node:tls";
import { isRecord } from "../../base/json.ts";
import type { Cluster } from "../../kube/cluster.ts";
import { certificatesIn } from "../../webhook/ca-bundle.ts";
import type { ServiceAddress, StoredWebhook } from "../../webhook/configurations.ts";
import { HEALTH_PATH } from "../../webhook/query.ts";

const TIMEOUT_MS = 5000;

/** What one replica answered. */
export interface Served {
  readonly chain: readonly X509Certificate[];
  /** Whether this machine's own authorities vouch for it. */
  readonly isPublic: boolean;
}

/** From this machine, and with no credentials. */
export async function probeUrl(base: string): Promise<Served> {
  // A stale certificate is what it looks for, so the caller does the checking.
  const options = { rejectUnauthorized: false, agent: false, signal: AbortSignal.timeout(TIMEOUT_MS) };
  const request = get(base + HEALTH_PATH, options).on("error", () => {});
  try {
    const [response] = (await once(request, "response")) as [IncomingMessage];
    if (response.statusCode !== 200) throw new Error(`it answered ${response.statusCode}`);
    const socket = response.socket as TLSSocket;
    const chain: X509Certificate[] = [];
    for (let one = socket.getPeerX509Certificate(); one && chain.length < 10; one = one.issuerCertificate)
      chain.push(one);
    return { chain, isPublic: socket.authorized };
  } finally {
    request.destroy();
  }
}

/** Whether a replica says that it has no hook at this path. A GET is no review, so it changes nothing. */
export async function isUnknownPath(
  cluster: Cluster,
  { url, service }: StoredWebhook["clientConfig"],
): Promise<boolean> {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  if (service !== undefined) {
    const call = { ...proxied(service), path: service.path ?? "/", signal };
    return (await cluster.proxy(call)).status === 404;
  }
  const request = get(url ?? "", { rejectUnauthorized: false, agent: false, signal }).on("error", () => {});
  const [response] = (await once(request, "response").finally(() => request.destroy())) as [IncomingMessage];
  return response.statusCode === 404;
}

function proxied({ namespace, name, port = 443 }: ServiceAddress): {
  namespace: string;
  service: string;
  maxBytes: number;
} {
  return { namespace, service: `https:${name}:${port}`, maxBytes: 65_536 };
}

/** Through the API server, so from where reviews come. Undefined if this user may not. */
export async function probeService(cluster: Cluster, service: ServiceAddress): Promise<Served | undefined> {
  const { status, body } = await cluster.proxy({
    ...proxied(service),
    path: HEALTH_PATH,
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  if (status === 403) return undefined;
  let reply: unknown;
  try {
    reply = JSON.parse(body);
  } catch {
    // Something other than shardloop answered.
  }
  const { certificate, message } = isRecord(reply) ? reply : {};
  if (status === 200 && typeof certificate === "string")
    return { chain: certificatesIn(certificate), isPublic: false };
  throw new Error(typeof message === "string" ? message.slice(0, 200) : `it answered ${status}`);
}
