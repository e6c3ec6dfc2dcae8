import { once } from "node:events";
import { type AddressInfo, connect, createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { expect, onTestFinished } from "vitest";
import type { Installation } from "../../infra/installation.ts";
import { clusterManifests } from "../../infra/manifests/index.ts";
import { connectKubeconfig } from "../../src/kube/auth/kubeconfig.ts";
import type { AdmissionOptions } from "../../src/ops/run/admission.ts";
import { runEngine } from "../../src/ops/run/run.ts";
import { chooseRuntime } from "../../src/runtime/index.ts";
import { runWebhookAddress } from "../../src/runtime/webhook-address.ts";
import type { ControlPlane } from "../../src/testing/index.ts";
import { decodeBundle } from "../../src/webhook/ca-bundle.ts";
import { MUTATING, readConfiguration, VALIDATING } from "../../src/webhook/configurations.ts";
import { projectRoot } from "../support/cli.ts";

export const GUARD = join(import.meta.dirname, "fixtures", "guard.ts");
export const host = "127.0.0.1";

/** As a Service does: it sends each new connection to a ready replica, and learns of readiness late. */
export async function startService() {
  const endpoints = new Set<number>();
  let turn = 0;
  const server = createServer({ noDelay: true }, (caller) => {
    const port = [...endpoints][turn++ % endpoints.size];
    if (port === undefined) return void caller.destroy();
    const replica = connect({ host, port, noDelay: true });
    replica.on("error", () => caller.destroy());
    caller.on("error", () => replica.destroy());
    caller.pipe(replica).pipe(caller);
  });
  await once(server.listen(0, host), "listening");
  onTestFinished(() => void server.close());
  return { url: `https://${host}:${(server.address() as AddressInfo).port}`, endpoints };
}

export type Service = Awaited<ReturnType<typeof startService>>;

export function manifestsOf(installation: Installation, warn?: (message: string) => void) {
  return clusterManifests(installation, {
    run: { image: "example.com/loops:1" },
    projectDirectory: projectRoot,
    warn,
  });
}

export async function removeHooks(plane: ControlPlane): Promise<void> {
  for (const { group, plural } of [MUTATING, VALIDATING])
    await plane.request("DELETE", `/apis/${group}/v1/${plural}`);
}

/** Applies what `manifests --run` prints, until the test ends. Gives the kubeconfig of its ServiceAccount. */
export async function applyManifests(plane: ControlPlane, installation: Installation): Promise<string> {
  onTestFinished(() => removeHooks(plane));
  await plane.apply(await manifestsOf(installation));
  return plane.kubeconfigForServiceAccount(installation.config.run.namespace, installation.names.stack);
}

/** The serial numbers in the first validating hook's caBundle. */
export async function trusted(plane: ControlPlane, name: string): Promise<string[]> {
  const { configuration } = await readConfiguration(plane.cluster, VALIDATING, name);
  return decodeBundle(configuration?.webhooks?.[0]?.clientConfig.caBundle).map((one) => one.serialNumber);
}

export interface ReplicaOptions extends Partial<AdmissionOptions> {
  readonly kubeconfig: string;
  readonly service: Service;
  readonly store?: string;
  readonly stateDir?: string;
}

/** `run --admission-addr` in this process, with short waits. It resolves once the Service sends it reviews. */
export async function startReplica(installation: Installation, options: ReplicaOptions) {
  const { kubeconfig, service, store, stateDir = "" } = options;
  const { settings, config } = installation;
  const lines: any[] = [];
  const write = (fields: object, message: string) => void lines.push({ ...fields, message });
  const logged = (message: string) => lines.filter((line) => line.message.startsWith(message));
  const stopping = new AbortController();
  const timing = { checkMs: 20, settleMs: 300, renewalSettleMs: 300, retireMs: 300, ...options.timing };
  const done = runEngine(
    {
      settings,
      runtime: await chooseRuntime({ store, stateDir }, installation),
      log: { debug() {}, info: write, warn: write, error: write },
      metricsAddr: `${host}:0`,
      admission: { host, port: 0, address: runWebhookAddress(config), drainMs: 0, ...options, timing },
      connect: (entry) => connectKubeconfig({ kubeconfig: entry?.kubeconfig ?? kubeconfig }),
      during: (_, step) => step(),
    },
    stopping.signal,
  );
  const stop = () => {
    stopping.abort();
    return done;
  };
  onTestFinished(async () => void (await stop().catch(() => {})));
  await Promise.race([done, expect.poll(() => logged("serving admission")).toHaveLength(1)]);
  const [{ admission, metrics }] = logged("serving admission");
  const port = Number(new URL(admission).port);
  const probe = (path: string) =>
    fetch(metrics + path).then(
      ({ status }) => status,
      () => 0,
    );
  void (async () => {
    for (let status = 1; status !== 0; await delay(30)) {
      status = await probe("/readyz");
      service.endpoints[status === 200 ? "add" : "delete"](port);
    }
  })();
  await expect.poll(() => service.endpoints.has(port) || lines).toBe(true);
  return { logged, lines, probe, stop, metrics: async () => (await fetch(`${metrics}/metrics`)).text() };
}

/** `seen` if the hooks admitted a dry-run create, `unseen` if it passed without them, or else the refusal. */
export function create(plane: ControlPlane, namespace: string, labels: object = {}, plural = "configmaps") {
  const spec = plural === "pods" ? { containers: [{ name: "app", image: "app" }] } : undefined;
  const path = `/api/v1/namespaces/${namespace}/${plural}?dryRun=All`;
  return plane.request<any>("POST", path, { metadata: { generateName: "a-", labels }, spec }).then(
    ({ metadata }) => (metadata.labels?.seen ? "seen" : "unseen"),
    (error: Error) => error.message,
  );
}

export async function untilEnforced(plane: ControlPlane, namespace: string): Promise<void> {
  await expect.poll(() => create(plane, namespace, { bad: "yes" })).toContain("it is bad");
  await expect.poll(() => create(plane, namespace)).toBe("seen");
}

/** Creates objects from three clients for as long as the work takes, and gives the distinct outcomes. */
export async function outcomesDuring(plane: ControlPlane, namespace: string, work: () => Promise<unknown>) {
  const outcomes = new Set<string>();
  let isOver = false;
  const clients = [1, 2, 3].map(async () => {
    for (let last = false; !last; await delay(10)) {
      last = isOver;
      outcomes.add(await create(plane, namespace));
    }
  });
  await work().finally(() => {
    isOver = true;
  });
  await Promise.all(clients);
  return [...outcomes];
}
