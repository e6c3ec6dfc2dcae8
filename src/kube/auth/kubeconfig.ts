import { readFile } from "node:fs/promises";
import { isIPv6 } from "node:net";
import { homedir } from "node:os";
import { delimiter, dirname, join, resolve } from "node:path";
import { getBOMEncoding } from "@exodus/bytes/encoding-lite.js";
import { UsageError } from "../../base/errors.ts";
import { createCluster } from "../client.ts";
import type { Cluster } from "../cluster.ts";
import type { SocketLimits } from "../connection.ts";
import { type Chosen, choose, type Document, invalid, parseKubeconfig } from "./document.ts";
import { reasonOf, toConnection } from "./to-connection.ts";

export interface ContextOptions {
  context?: string;
  /** Default: the process's. */
  env?: NodeJS.ProcessEnv;
}

export interface KubeconfigOptions extends ContextOptions {
  /** One file, which must exist. Default: the KUBECONFIG list, else ~/.kube/config, else the pod's own account. */
  kubeconfig?: string;
  /** Only the pod's own account, whatever kubeconfig there is. */
  inCluster?: boolean;
  serviceAccountDirectory?: string;
}

export interface KubeconfigCluster extends Cluster {
  /** The context's name, or `in-cluster`. */
  readonly context: string;
  /** The context's namespace, or `default`. */
  readonly namespace: string;
}

const SERVICE_ACCOUNT_DIRECTORY = "/var/run/secrets/kubernetes.io/serviceaccount";

async function readDocument(file: string, required: boolean): Promise<Document[]> {
  const bytes = await readFile(file).catch((error: unknown) => {
    if (!required && reasonOf(error) === "ENOENT") return undefined;
    throw invalid(
      `Could not read the kubeconfig ${file} (${reasonOf(error)}). Check the path and its permissions.`,
    );
  });
  if (bytes === undefined) return [];
  const content = new TextDecoder(getBOMEncoding(bytes) ?? "utf-8").decode(bytes);
  return [parseKubeconfig(content, { label: file, directory: dirname(resolve(file)) })];
}

async function inCluster(host: string, port: string, directory: string): Promise<Chosen> {
  const source = { label: "The pod's service account", directory };
  const namespace = await readFile(join(directory, "namespace"), "utf8").catch(() => "");
  const server = `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  return {
    context: "in-cluster",
    namespace: namespace.trim(),
    cluster: { ...source, server, "certificate-authority": "ca.crt" },
    user: { ...source, tokenFile: "token" },
  };
}

async function connect(
  chosen: Chosen,
  env: NodeJS.ProcessEnv,
  sockets?: SocketLimits,
): Promise<KubeconfigCluster> {
  const cluster = createCluster({ ...(await toConnection(chosen, env)), sockets });
  return Object.assign(cluster, { context: chosen.context, namespace: chosen.namespace || "default" });
}

/**
 * Finds the cluster and credentials as kubectl does. @kubernetes/client-node's loader is not used: it
 * lets the last file win, fails on a missing file or a repeated name, and ignores tokenFile and as-groups.
 */
export async function connectKubeconfig(options: KubeconfigOptions = {}): Promise<KubeconfigCluster> {
  const { kubeconfig, context, env = process.env } = options;
  const listed = env.KUBECONFIG?.split(delimiter).filter(Boolean) ?? [];
  const usual = listed.length > 0 ? listed : [join(env.HOME || homedir(), ".kube", "config")];
  const files = options.inCluster ? [] : kubeconfig ? [kubeconfig] : usual;
  const documents = (await Promise.all(files.map((file) => readDocument(file, Boolean(kubeconfig))))).flat();

  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = env;
  const isEmpty = documents.every((document) => !document.contexts?.length && !document["current-context"]);
  if (isEmpty && !kubeconfig && !context && host && port) {
    const pod = await inCluster(host, port, options.serviceAccountDirectory ?? SERVICE_ACCOUNT_DIRECTORY);
    return connect({ ...pod, namespace: env.POD_NAMESPACE || pod.namespace }, env);
  }
  if (options.inCluster)
    throw invalid(
      "inCluster works only in a pod. From here, reach that cluster with a config that gives its context.",
    );
  if (documents.length === 0) {
    throw new UsageError(
      "KUBECONFIG_MISSING",
      `There is no kubeconfig at ${files.join(" or ")}. Give one with --kubeconfig or KUBECONFIG, or try "shardloop sandbox", which needs no cluster.`,
    );
  }
  return connect(choose(documents, context), env);
}

/** For a kubeconfig that is not a file, such as one from a secret store. */
export async function connectKubeconfigText(
  text: string,
  options: ContextOptions & { sockets?: SocketLimits } = {},
): Promise<KubeconfigCluster> {
  const document = parseKubeconfig(text, { label: "the kubeconfig", directory: process.cwd() });
  return connect(choose([document], options.context), options.env ?? process.env, options.sockets);
}
