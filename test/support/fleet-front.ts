// Many clusters, served from a few real ones. Each has a loopback port of its own, a connection pool of its own and
// a kube-system uid of its own. Those that stand before the same control plane share every other object.
import { createHash } from "node:crypto";
import type { ControlPlane } from "../../src/testing/control-plane.ts";
import { type Fault, FaultProxy, faults } from "./fault-proxy.ts";

export interface FrontedCluster {
  readonly name: string;
  /** The path of its kubeconfig. */
  readonly kubeconfig: string;
  readonly plane: ControlPlane;
  readonly proxy: FaultProxy;
  /** The uid that it gives for kube-system. Change it to have the cluster rebuilt. Undefined passes on the real one. */
  uid: string | undefined;
  /** From now on it answers every request with this fault, by default never. Open watches go silent. */
  fail(fault?: Fault): void;
  recover(): void;
}

export interface FleetFront {
  readonly clusters: readonly FrontedCluster[];
  /** For the config's `clusters`. */
  readonly entries: readonly { readonly name: string; readonly kubeconfig: string }[];
  stop(): Promise<void>;
}

const KUBE_SYSTEM = "/api/v1/namespaces/kube-system";

export async function frontCluster(name: string, plane: ControlPlane, uid?: string): Promise<FrontedCluster> {
  const proxy = await FaultProxy.start(plane);
  let failure: Fault | undefined;
  const cluster: FrontedCluster = {
    name,
    plane,
    proxy,
    uid,
    kubeconfig: proxy.kubeconfigFor(),
    fail(fault = faults.hang) {
      failure = fault;
      proxy.interruptWatches(() => true, faults.hang);
    },
    recover() {
      failure = undefined;
    },
  };
  proxy.inject(
    () => failure !== undefined,
    (...args) => failure?.(...args),
  );
  proxy.inject(
    ({ method, path }) => cluster.uid !== undefined && method === "GET" && path === KUBE_SYSTEM,
    (...args) => {
      const partial = args[2].headers.accept?.includes("PartialObjectMetadata");
      const type = partial
        ? { apiVersion: "meta.k8s.io/v1", kind: "PartialObjectMetadata" }
        : { apiVersion: "v1", kind: "Namespace" };
      faults.reply(200, {
        ...type,
        metadata: { name: "kube-system", uid: cluster.uid, resourceVersion: "1" },
      })(...args);
    },
  );
  return cluster;
}

/** The planes take turns. The first cluster before each plane keeps its real uid. Names default to c-001 and so on. */
export async function startFleetFront(
  planes: readonly ControlPlane[],
  clustersOrCount: number | readonly string[],
): Promise<FleetFront> {
  const names =
    typeof clustersOrCount === "number"
      ? Array.from({ length: clustersOrCount }, (_, index) => `c-${String(index + 1).padStart(3, "0")}`)
      : clustersOrCount;
  const uidOf = (name: string): string =>
    createHash("sha256")
      .update(name)
      .digest("hex")
      .replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, "$1-$2-$3-$4-$5");
  const clusters = await Promise.all(
    names.map((name, index) =>
      frontCluster(
        name,
        planes[index % planes.length] as ControlPlane,
        index < planes.length ? undefined : uidOf(name),
      ),
    ),
  );
  return {
    clusters,
    entries: clusters.map(({ name, kubeconfig }) => ({ name, kubeconfig })),
    stop: async () => void (await Promise.all(clusters.map(({ proxy }) => proxy.stop()))),
  };
}
