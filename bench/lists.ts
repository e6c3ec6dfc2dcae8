// How much is read from the API server where the work could grow faster than the cluster.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync } from "node:fs";
import { type AddressInfo, connect, createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { promisify } from "node:util";
import { Deployment, Hpa, Node, Pod, ResourceQuota } from "../src/api/index.ts";
import { ScaledObject } from "../src/handlers/hpa-cleanup/index.ts";
import { createCluster } from "../src/kube/client.ts";
import { listPages } from "../src/kube/cluster.ts";
import { writeKubeconfig } from "../src/testing/control-plane/credentials.ts";
import type { ControlPlane } from "../src/testing/control-plane.ts";
import { actorsIn } from "../test/handlers/hpa-cleanup/flagger.ts";
import { CANARY_CRD, canariesIn } from "../test/handlers/hpa-cleanup/many-canaries.ts";
import { aWorkload, thanos } from "../test/handlers/placement/builders.ts";
import { inParallel, numbered } from "../test/support/bulk.ts";
import { ETCD_REPORTS_PROGRESS } from "../test/support/etcd.ts";
import { quotaIn, realisticPod } from "./pods.ts";
import { BIN, follow, projectWith, startShardloop, withPlane } from "./support.ts";

const USER = "shardloop";

interface Relay {
  server: string;
  kubeconfig: string;
  /** The megabytes that the API server sent during `work`, and the full lists of this resource. */
  during(resource: string, work: () => Promise<unknown>): Promise<{ megabytes: string; lists: number }>;
}

/** A control plane behind a relay that counts bytes. */
function metered(
  measure: (plane: ControlPlane, relay: Relay) => Promise<string>,
  etcdFlags?: string[],
): Promise<string> {
  return withPlane({ etcdFlags, audit: true, users: { [USER]: ["system:masters"] } }, async (plane) => {
    let bytes = 0;
    const relay = createServer({ noDelay: true }, (client) => {
      const upstream = connect({
        port: Number(new URL(plane.server).port),
        host: "127.0.0.1",
        noDelay: true,
      });
      upstream.on("data", (chunk) => (bytes += chunk.length)).on("error", () => client.destroy());
      client
        .on("error", () => upstream.destroy())
        .pipe(upstream)
        .pipe(client);
    }).unref();
    await once(relay.listen(0, "127.0.0.1"), "listening");
    const server = `https://127.0.0.1:${(relay.address() as AddressInfo).port}`;
    const credentials = { server, ca: plane.ca, user: USER, token: plane.tokenFor(USER) };
    const listsOf = async (resource: string) =>
      (await plane.auditLog({ user: USER })).filter(
        ({ verb, objectRef, requestURI }) =>
          verb === "list" && objectRef?.resource === resource && !/continue=|limit=1$/.test(requestURI),
      ).length;
    return measure(plane, {
      server,
      kubeconfig: writeKubeconfig(mkdtempSync(join(plane.directory, "relay-")), credentials),
      async during(resource, work) {
        const before = { lists: await listsOf(resource), bytes };
        await work();
        const megabytes = ((bytes - before.bytes) / 1e6).toFixed(1);
        return { megabytes, lists: (await listsOf(resource)) - before.lists };
      },
    });
  });
}

function aNode(name: string) {
  const images = numbered("registry.example.com/team/image", 30).map((image) => ({
    names: [`${image}@sha256:${"0123456789abcdef".repeat(4)}`, `${image}:1`],
    sizeBytes: 1e8,
  }));
  return { apiVersion: "v1", kind: "Node", metadata: { name }, status: { images } };
}

async function nodes(plane: ControlPlane, { kubeconfig, during }: Relay): Promise<string> {
  const namespace = await plane.createNamespace();
  await inParallel(numbered("node", 200), (name) => plane.cluster.create(Node, aNode(name)));
  await inParallel(numbered("app", 400), (name) =>
    plane.cluster.create(Deployment, aWorkload("Deployment", name, { metadata: { namespace } })),
  );
  const cwd = projectWith(plane, { handlers: { placement: { rules: [thanos] } } });
  const plan = await during("nodes", () =>
    promisify(execFile)(process.execPath, [BIN, "plan", "--kubeconfig", kubeconfig], { cwd, maxBuffer: 1e8 }),
  );
  const shardloop = startShardloop(cwd, kubeconfig);
  await shardloop.ready;
  await delay(15_000);
  const waiting = await during("nodes", () => delay(60_000));
  await shardloop.stop();
  return (
    `400 workloads on 200 nodes: a plan makes ${plan.lists} lists of Nodes and reads ${plan.megabytes} MB in all; ` +
    `a minute of waiting for a slot makes ${waiting.lists} and reads ${waiting.megabytes} MB`
  );
}

async function scaledObjects(plane: ControlPlane, { kubeconfig, during }: Relay): Promise<string> {
  for (const crd of [CANARY_CRD, new URL("scaledobjects.yaml", CANARY_CRD)]) await plane.apply(crd);
  const namespace = await plane.createNamespace();
  const [apps, { manifest }] = [canariesIn(plane, namespace), actorsIn(plane.cluster, namespace)];
  await inParallel(numbered("app", 500), async (name) => {
    await apps.add(name, { orphaned: true });
    await plane.cluster.create(ScaledObject, manifest(ScaledObject, { name }));
  });
  const config = { limits: { deletesPerHour: 1000 }, handlers: { "hpa-cleanup": { gracePeriod: "0s" } } };
  const hpas = await follow(plane, Hpa);
  let elapsedMs = 0;
  const { lists, megabytes } = await during("scaledobjects", async () => {
    const shardloop = startShardloop(projectWith(plane, config), kubeconfig);
    elapsedMs = await hpas.time(
      () => shardloop.ready,
      () => hpas.objects.size === 0,
    );
    await shardloop.stop();
  });
  hpas.stop();
  return `Deleting 500 HPAs among 500 ScaledObjects: ${lists} lists of those, ${megabytes} MB in all, ${(elapsedMs / 1000).toFixed(0)} s`;
}

function processorMsOf(pid: number): number {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, "utf8").split(" ").slice(13, 15).map(Number);
  return (user! + system!) * 10;
}

async function compression(plane: ControlPlane, { server, during }: Relay): Promise<string> {
  const token = plane.tokenFor(USER);
  const rows = [];
  for (const compress of [false, true, false, true]) {
    const connection = { tls: { ca: plane.ca }, credentials: async () => ({ token }), compress };
    const list = async (url: string, times: number) => {
      const cluster = createCluster({ ...connection, server: url });
      for (let n = 0; n < times; n++) for await (const _ of listPages(cluster, Pod));
      await cluster.close();
    };
    const { megabytes } = await during("pods", () => list(server, 1));
    const before = [processorMsOf(plane.apiServerPid), processorMsOf(process.pid)];
    await list(plane.server, 5);
    const [theirs, ours] = [plane.apiServerPid, process.pid].map(
      (pid, n) => (processorMsOf(pid) - before[n]!) / 5,
    );
    rows.push(`${compress ? "gzip" : "plain"} ${megabytes} MB, API server ${theirs} ms, client ${ours} ms`);
  }
  return `A list of 1,000 pods, in processor time: ${rows.join("; ")}`;
}

async function pods(plane: ControlPlane, relay: Relay): Promise<string> {
  const namespace = await plane.createNamespace();
  const names = numbered("pod", 1000);
  await inParallel(names, (name) => plane.cluster.create(Pod, realisticPod(namespace, name)));
  const compressed = await compression(plane, relay);

  await plane.cluster.create(ResourceQuota, quotaIn(namespace));
  await plane.apply(new URL("clusterresourcequotas.yaml", CANARY_CRD));
  await plane.apply({
    apiVersion: "quota.openshift.io/v1",
    kind: "ClusterResourceQuota",
    metadata: { name: "all" },
    spec: { selector: {}, quota: quotaIn(namespace).spec },
  });
  const handlers = { "resource-quota": {}, "cluster-quota": {} };
  const shardloop = startShardloop(projectWith(plane, { handlers }), relay.kubeconfig);
  await shardloop.ready;
  await delay(8000);
  const { megabytes } = await relay.during("pods", async () => {
    const patch = { metadata: { labels: { edited: "yes" } } };
    await inParallel(names, (name) => plane.cluster.patch(Pod, { namespace, name }, patch));
    await delay(3000);
  });
  await shardloop.stop();
  return `${compressed}\n1,000 pod updates that both quota handlers watch: ${megabytes} MB`;
}

export const listBenchmarks: Record<string, () => Promise<string>> = {
  "lists-nodes": () => metered(nodes),
  "lists-scaled-objects": () => metered(scaledObjects, ETCD_REPORTS_PROGRESS),
  "lists-scaled-objects-old-etcd": () => metered(scaledObjects),
  "lists-pods": () => metered(pods),
};
