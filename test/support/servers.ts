// Starting a control plane takes seconds of processor time, so test files take turns on a few of them.
//
//   let plane: ControlPlane;
//   beforeAll(async () => {
//     plane = await sharedPlane();
//   });
//
// Name the file `*.server.test.ts`, which keeps it out of `npm run test:unit`. It finds the plane empty, with
// no CRD and a blank audit log, and has it to itself: it may restart or compact it, or start controllers.
// Never stop it, and leave the objects that it was born with alone. `sharedMoto` and `sharedPostgres`
// work in the same way.
// Add a flag to `SHARED_OPTIONS` if no other test would notice it. Otherwise call `startControlPlane` with
// `LEAN_FLAGS` and your own, and stop that plane yourself.
import tls from "node:tls";
import { expect } from "vitest";
import { type EksStandIn, startEksStandIn } from "../../src/sandbox/aws/eks.ts";
import { type Moto, startMoto } from "../../src/sandbox/aws/moto.ts";
import { type ControlPlane, type ControlPlaneOptions, startControlPlane } from "../../src/testing/index.ts";
import { ServerGroup } from "../../src/testing/servers.ts";
import { type Postgres, startPostgres } from "./postgres.ts";

// Each watch opens a connection, and the curve that Node and the API server would agree on can take twice as long.
tls.DEFAULT_ECDH_CURVE = "X25519:P-256:P-384";

const usersIn = (groups: string[], ...names: string[]) =>
  Object.fromEntries(names.map((name) => [name, groups]));

/** Without fair queuing, which no test uses, an API server is quicker to start and to answer. */
export const LEAN_FLAGS = [
  "--enable-priority-and-fairness=false",
  "--runtime-config=flowcontrol.apiserver.k8s.io/v1=false",
  // What takes its place would refuse a burst that fair queuing holds back.
  "--max-requests-inflight=0",
  "--max-mutating-requests-inflight=0",
  "--profiling=false",
];

export const SHARED_OPTIONS = {
  audit: true,
  // Add the users that your test needs.
  users: {
    ...usersIn(
      ["system:masters"],
      "shardloop",
      "kube-controller-manager",
      "solo",
      "first",
      "second",
      "third",
    ),
    ...usersIn([], "nobody", "stranger", "reader", "narrow", "limited", "earlier"),
    "system:node:first": ["system:nodes", "system:masters"],
    observing: ["shardloop-prod-observing:reconcile"],
    applying: ["shardloop-prod-applying:reconcile"],
    confined: ["shardloop-prod-confined:reconcile"],
  },
  // With no kubelet and no controller, new nodes would stay tainted and deleted volume claims would stay.
  admission: { disable: ["TaintNodesByCondition", "StorageObjectInUseProtection"] },
  apiServerFlags: [
    ...LEAN_FLAGS,
    // Secrets are watched straight from etcd, so that `compact` expires their versions.
    "--watch-cache-sizes=secrets#0",
    "--service-node-port-range=10000-60000",
    // Without it the server drops a DeviceClass's extendedResourceName.
    "--feature-gates=DRAExtendedResource=true",
  ],
} satisfies ControlPlaneOptions;

/** One server for each vitest worker, started on first use and reset for each file. It ends with the worker. */
function shared<T extends { reset(): Promise<void> }>(start: () => Promise<T>): () => Promise<T> {
  let last: { file: string; server: Promise<T> } | undefined;
  const reuse = async (previous: Promise<T>) => {
    const server = await previous.catch(start);
    await server.reset();
    return server;
  };
  return () => {
    const file = expect.getState().testPath ?? "";
    if (!file.endsWith(".server.test.ts"))
      throw new Error(`${file} uses a server. Name it *.server.test.ts.`);
    if (last?.file !== file) last = { file, server: last ? reuse(last.server) : start() };
    return last.server;
  };
}

let eks: Promise<EksStandIn> | undefined;

/** The sign-in of EKS, which the shared plane accepts. It admits the roles of the stack that it last served. */
export function sharedEks(): Promise<EksStandIn> {
  eks ??= startEksStandIn(new ServerGroup().directory);
  return eks;
}

export const sharedPlane: () => Promise<ControlPlane> = shared(async () => {
  const apiServerFlags = [...SHARED_OPTIONS.apiServerFlags, ...(await sharedEks()).apiServerFlags];
  return startControlPlane({ ...SHARED_OPTIONS, apiServerFlags });
});

export const sharedMoto: () => Promise<Moto> = shared(startMoto);

export const sharedPostgres: () => Promise<Postgres> = shared(() => startPostgres());
