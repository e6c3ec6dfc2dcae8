import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../../base/errors.ts";
import { findProgram } from "../programs/find.ts";
import { etcd as etcdProgram, kubeApiserver } from "../programs/kubernetes.ts";
import { freePort, type Server, ServerGroup } from "../servers.ts";
import { AdminApi } from "./admin-api.ts";
import { prepareAudit } from "./audit.ts";
import { ADMIN, prepareCredentials } from "./credentials.ts";
import { Etcd } from "./etcd.ts";

export interface ControlPlaneOptions {
  /** Users besides `admin`, each with its groups. The group `system:masters` may do anything. */
  readonly users?: Readonly<Record<string, readonly string[]>>;
  /** Records every call, for `auditLog`. */
  readonly audit?: boolean;
  /** Changes to the default admission plugins. ServiceAccount is off unless enabled: it needs a controller. */
  readonly admission?: { readonly enable?: readonly string[]; readonly disable?: readonly string[] };
  /** More flags for kube-apiserver, such as `--client-ca-file=/path/ca.crt`. */
  readonly apiServerFlags?: readonly string[];
  /** More flags for etcd. */
  readonly etcdFlags?: readonly string[];
  /** Told before a missing server is installed. Default: a line on standard error. */
  readonly onInstall?: (message: string) => void;
  /** Gives up starting, and cleans up. */
  readonly signal?: AbortSignal;
}

/** etcd and an API server that is ready. */
export interface Launched {
  readonly group: ServerGroup;
  readonly server: string;
  readonly etcd: Etcd;
  /** etcd's revision when the API server was first ready. */
  readonly readyRevision: number;
  readonly ca: string;
  readonly tokens: ReadonlyMap<string, string>;
  readonly apiServer: Server;
  /** Starts another API server in place of one that was stopped. */
  startApiServer(): Promise<Server>;
}

const PORT_ATTEMPTS = 4;
const GO_ENV = {
  // Collecting garbage less often saves processor time. The limit is a soft one, near which Go collects sooner.
  GOGC: "600",
  GOMEMLIMIT: "1GiB",
  // Where tests keep every core busy, a server does the same work for less on one thread.
  GOMAXPROCS: process.env.GOMAXPROCS,
};

export async function launch(options: ControlPlaneOptions): Promise<Launched> {
  const paths = {
    etcd: await findProgram(etcdProgram, options),
    apiServer: await findProgram(kubeApiserver, options),
  };
  for (let attempt = 1; ; attempt++) {
    const group = new ServerGroup();
    try {
      return await launchIn(group, paths, options);
    } catch (error) {
      await group.stop();
      // Another process can take a port between our choosing it and the server binding it.
      if (attempt === PORT_ATTEMPTS || !messageOf(error).includes("address already in use")) throw error;
    }
  }
}

async function launchIn(
  group: ServerGroup,
  paths: { readonly etcd: string; readonly apiServer: string },
  options: ControlPlaneOptions,
): Promise<Launched> {
  const { directory } = group;
  const [port, etcdPort, peerPort] = await Promise.all([freePort(), freePort(), freePort()]);
  const server = `https://127.0.0.1:${port}`;
  const etcdUrl = `http://127.0.0.1:${etcdPort}`;
  const etcdFlags = [
    `--data-dir=${join(directory, "etcd")}`,
    "--unsafe-no-fsync",
    `--listen-client-urls=${etcdUrl}`,
    `--advertise-client-urls=${etcdUrl}`,
    `--listen-peer-urls=http://127.0.0.1:${peerPort}`,
    // A lone member still waits for an election, though quicker heartbeats would keep an idle one busy.
    "--heartbeat-interval=100",
    "--election-timeout=500",
    // Nothing here has to survive a crash.
    "--backend-batch-interval=2s",
    ...(options.etcdFlags ?? []),
  ];
  group.start("etcd", paths.etcd, etcdFlags, GO_ENV);

  const { tokens, flags: credentialFlags } = prepareCredentials(directory, options.users ?? {});
  const flags = [
    `--etcd-servers=${etcdUrl}`,
    "--bind-address=127.0.0.1",
    "--advertise-address=127.0.0.1",
    `--secure-port=${port}`,
    "--endpoint-reconciler-type=none",
    `--cert-dir=${join(directory, "certs")}`,
    "--authorization-mode=RBAC",
    "--service-cluster-ip-range=10.96.0.0/16",
    "--allow-privileged",
    ...credentialFlags,
    ...admissionFlags(options.admission),
    ...(options.audit ? prepareAudit(directory) : []),
    ...(options.apiServerFlags ?? []),
  ];
  // The API server makes this certificate itself, and keeps it across restarts.
  const readCa = (): Promise<string> => readFile(join(directory, "certs", "apiserver.crt"), "utf8");
  const isReady = async (): Promise<boolean> => {
    const api = new AdminApi(server, await readCa(), tokens.get(ADMIN) ?? "");
    try {
      for (const path of ["/readyz", "/api/v1/namespaces/default", "/api/v1/namespaces/kube-system"]) {
        await api.request("GET", path);
      }
      return true;
    } finally {
      await api.close();
    }
  };
  const startApiServer = async (signal?: AbortSignal): Promise<Server> => {
    const started = group.start("kube-apiserver", paths.apiServer, flags, GO_ENV);
    await group.waitUntil("kube-apiserver", isReady, signal);
    return started;
  };
  const apiServer = await startApiServer(options.signal);
  const etcd = new Etcd(etcdUrl);
  const readyRevision = await etcd.advance();
  return { group, server, etcd, readyRevision, ca: await readCa(), tokens, apiServer, startApiServer };
}

function admissionFlags({ enable = [], disable = [] }: ControlPlaneOptions["admission"] = {}): string[] {
  const off = enable.includes("ServiceAccount") ? disable : ["ServiceAccount", ...disable];
  return [`--enable-admission-plugins=${enable.join(",")}`, `--disable-admission-plugins=${off.join(",")}`];
}
