// Each of these has taken down someone's cluster, or silently turned off their policies.
import { copyFileSync, mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, it, onTestFinished } from "vitest";
import { defineAdmission, defineKind, Node } from "../../src/api/index.ts";
import { systemClock } from "../../src/base/clock.ts";
import { hooksOf } from "../../src/config/hooks.ts";
import { changePauses } from "../../src/engine/index.ts";
import { connectKubeconfig } from "../../src/kube/auth/kubeconfig.ts";
import { checkAdmission } from "../../src/ops/doctor/admission.ts";
import { chooseRuntime } from "../../src/runtime/index.ts";
import { runWebhookAddress } from "../../src/runtime/webhook-address.ts";
import type { ControlPlane } from "../../src/testing/index.ts";
import { VALIDATING } from "../../src/webhook/configurations.ts";
import { webhookConfigurations } from "../../src/webhook/hooks.ts";
import { selfSigned } from "../../src/webhook/identity.ts";
import { aPolicy, settingsOf } from "../engine/admission/support.ts";
import { install, newDirectory, removeDirectories } from "../infra/support.ts";
import { makeAuthority } from "../kube/certificates.ts";
import type { Postgres } from "../support/postgres.ts";
import { sharedPlane, sharedPostgres } from "../support/servers.ts";
import {
  applyManifests,
  create,
  GUARD,
  manifestsOf,
  outcomesDuring,
  type ReplicaOptions,
  removeHooks,
  startReplica,
  startService,
  trusted,
  untilEnforced,
} from "./support.ts";

let plane: ControlPlane;
let postgres: Postgres;
let shop: string;
let mesh: string;
let installed = 0;

beforeAll(async () => {
  [plane, postgres] = await Promise.all([sharedPlane(), sharedPostgres()]);
  [shop, mesh] = await Promise.all([plane.createNamespace("shop"), plane.createNamespace("mesh")]);
});
afterAll(removeDirectories);

/** A fail-closed policy, installed as `manifests --run` prints it. Its replicas have only that RBAC. */
async function failClosed(more: object = {}) {
  const service = await startService();
  const config = {
    cluster: { name: `c${++installed}` },
    handlers: { [GUARD]: {} },
    admission: { url: `${service.url}/hooks`, failurePolicy: "Fail", exemptNamespaces: [mesh] },
    ...more,
  };
  const installation = await install(config, { stage: "run" });
  const kubeconfig = await applyManifests(plane, installation);
  const address = runWebhookAddress(installation.config);
  return {
    installation,
    kubeconfig,
    name: address.name,
    start: (options: Partial<ReplicaOptions> = {}) =>
      startReplica(installation, { kubeconfig, service, store: postgres.url, ...options }),
    async problems(settings = installation.settings, cluster = plane.cluster) {
      const checks = await checkAdmission(settings, address, cluster);
      return checks
        .filter(({ status }) => status !== "ok")
        .map(({ status, detail }) => `${status}: ${detail}`);
    },
  };
}

const UNREACHABLE = "failed calling webhook";

it("with every replica gone, admits the Nodes and pods that it needs to come back", async () => {
  const { problems } = await failClosed();
  await expect.poll(() => create(plane, shop, {}, "pods")).toContain(UNREACHABLE);

  expect(await create(plane, "kube-system", {}, "pods")).toBe("unseen");
  expect(await create(plane, mesh, {}, "pods")).toBe("unseen");
  expect(await create(plane, "shardloop")).toBe("unseen");
  // The context's namespace.
  expect(await create(plane, "default", {}, "pods")).toContain(UNREACHABLE);

  const node = { apiVersion: "v1", kind: "Node", metadata: { name: "first" } };
  await expect(plane.cluster.create(Node, node)).rejects.toThrow(UNREACHABLE);
  const kubelet = await connectKubeconfig({ kubeconfig: plane.kubeconfigFor("system:node:first") });
  await kubelet.create(Node, node).finally(() => kubelet.close());
  expect(await problems()).toEqual([expect.stringMatching(/^failed: This machine cannot reach https:/)]);
});

it("keeps a hanging hook away from leader election and heartbeats, and answers for it in time", async () => {
  const Lease = defineKind({ group: "coordination.k8s.io", version: "v1", kind: "Lease", plural: "leases" });
  for (const kind of [Lease, { ...Lease, group: "apps", plural: "*" }]) {
    const policy = defineAdmission({ name: "slow", for: kind, validate: () => ({}) });
    expect(() => hooksOf(policy, undefined, "apply")).toThrow(/leader election|wildcard/);
  }
  const { start, name } = await failClosed();
  await plane.apply({ apiVersion: "v1", kind: "Namespace", metadata: { name: "leaders" } });
  await start();
  await untilEnforced(plane, shop);
  const labels = { hang: "yes" };
  await plane.request("POST", "/api/v1/nodes", { metadata: { name: "beating" } });
  await plane.request("PATCH", "/api/v1/nodes/beating/status", { metadata: { labels } });
  await plane.request("POST", "/apis/coordination.k8s.io/v1/namespaces/leaders/leases", {
    metadata: { name: "a", labels },
  });

  const path = `/apis/${VALIDATING.group}/v1/${VALIDATING.plural}/${name}`;
  const shorter = [{ op: "replace", path: "/webhooks/0/timeoutSeconds", value: 2 }];
  await plane.request("PATCH", path, shorter, "application/json-patch+json");
  await expect
    .poll(() => create(plane, shop, labels))
    .toContain("denied the request: guard did not answer in time");
});

it("keeps its policies on, with no restart, when the manifests are applied again or replaced", async () => {
  const { start, installation, name, problems } = await failClosed();
  await start();
  await untilEnforced(plane, shop);
  const manifests = await manifestsOf(installation);
  const bundle = await trusted(plane, name);
  expect(bundle).toHaveLength(1);
  expect(await outcomesDuring(plane, shop, () => plane.apply(manifests))).toEqual(["seen"]);
  expect(await problems()).toEqual([]);

  await removeHooks(plane);
  await expect.poll(() => create(plane, shop)).toBe("unseen");
  await plane.apply(manifests.slice(-2));
  await untilEnforced(plane, shop);
  expect(await trusted(plane, name)).toEqual(bundle);
});

it("stays closed when scaled to zero, is found by doctor if left behind, and can always be deleted", async () => {
  const { start, installation, problems, name } = await failClosed();
  const replica = await start();
  await untilEnforced(plane, shop);
  await replica.stop();
  expect(await create(plane, shop)).toContain(UNREACHABLE);
  expect(await trusted(plane, name)).toEqual([]);

  const withoutHooks = { ...installation.settings, admission: undefined };
  expect(await problems(withoutHooks)).toEqual([
    expect.stringMatching(/^failed: MutatingWebhookConfiguration .* is left behind.* refuses/),
    expect.stringMatching(/^failed: ValidatingWebhookConfiguration .* is left behind.* refuses/),
  ]);
  const oldRbac = await connectKubeconfig({ kubeconfig: plane.kubeconfigFor("nobody") });
  expect(await problems(withoutHooks, oldRbac).finally(() => oldRbac.close())).toEqual([]);

  await removeHooks(plane);
  await expect.poll(() => create(plane, shop)).toBe("unseen");
  expect(await problems(withoutHooks)).toEqual([]);
});

it("starts, stays ready and answers while the database is away, and then takes it up", async () => {
  const { start, installation } = await failClosed();
  onTestFinished(postgres.start);
  await postgres.shutDown();
  const replica = await start();
  await untilEnforced(plane, shop);
  // The database's own pod, in a namespace that is not exempt.
  expect(await create(plane, shop, {}, "pods")).toBe("seen");
  expect(await create(plane, shop, { reserve: "yes" })).toContain("denied the request: guard failed");
  expect(replica.logged("cannot reconcile")[0].error).toContain("PostgreSQL at");

  await postgres.start();
  await expect.poll(() => replica.logged("ready")).toHaveLength(1);
  expect(await create(plane, shop, { reserve: "yes" })).toBe("seen");
  const state = (await (await chooseRuntime({ store: postgres.url, stateDir: "" }, installation)).open())!;
  await changePauses({ store: state.store, clock: systemClock }, () => ({ guard: { at: 1 } })).finally(
    state.close,
  );
  await expect.poll(() => create(plane, shop, { bad: "yes" })).toBe("unseen");

  await postgres.shutDown("crash");
  await expect.poll(() => replica.logged("the database is away")).toHaveLength(1);
  expect([await replica.probe("/readyz"), await replica.probe("/livez")]).toEqual([200, 200]);
  expect(await create(plane, shop, { bad: "yes" })).toBe("unseen");
});

it("goes on answering when its state directory is lost", async () => {
  const { start } = await failClosed();
  const stateDir = join(newDirectory(), "state");
  const replica = await start({ store: undefined, stateDir });
  await expect.poll(() => replica.logged("ready")).toHaveLength(1);
  rmSync(stateDir, { recursive: true });
  await expect.poll(() => replica.probe("/livez")).toBe(503);
  expect(await replica.probe("/readyz")).toBe(200);
  await untilEnforced(plane, shop);
  await expect(replica.stop()).rejects.toThrow(stateDir);
});

it("fails no request in a rolling update, or as each replica renews its certificate", async () => {
  const { start, name } = await failClosed();
  const old = await Promise.all([start({ drainMs: 500 }), start({ drainMs: 500 })]);
  await untilEnforced(plane, shop);
  const before = await trusted(plane, name);
  expect(before).toHaveLength(2);
  let isDue = false;
  // Certificates of an hour, which are 45 minutes old until the test says that it is time.
  const source = () =>
    selfSigned(["127.0.0.1"], { lifetimeMs: 3_600_000, now: () => Date.now() - (isDue ? 0 : 2_700_000) });

  const outcomes = await outcomesDuring(plane, shop, async () => {
    const updated = [];
    for (const replica of old) {
      updated.push(await start({ source: source() }));
      await replica.stop();
    }
    const afterUpdate = await trusted(plane, name);
    expect(afterUpdate.filter((serial) => !before.includes(serial))).toEqual([
      afterUpdate[0],
      afterUpdate[1],
    ]);
    isDue = true;
    const renewed = async () => (await trusted(plane, name)).map((serial) => !afterUpdate.includes(serial));
    await expect.poll(renewed).toEqual([true, true]);
    expect(JSON.stringify(updated.map(({ lines }) => lines))).not.toContain("PRIVATE KEY");
  });
  expect(outcomes).toEqual(["seen"]);
});

it("fails no request as its files change to another authority, and outlasts files that are half written", async () => {
  const [certDir, next] = [join(newDirectory(), "tls"), newDirectory()];
  mkdirSync(certDir);
  for (const directory of [certDir, next])
    (await makeAuthority(directory))("tls", "ca", "-addext", "subjectAltName=IP:127.0.0.1");
  const { start, name, problems } = await failClosed();
  const replica = await start({ certDir });
  await untilEnforced(plane, shop);
  const [first] = await trusted(plane, name);

  const outcomes = await outcomesDuring(plane, shop, async () => {
    copyFileSync(join(next, "tls.crt"), join(certDir, "tls.crt"));
    await expect.poll(() => replica.logged("cannot renew").at(-1)?.error).toContain("tls.key is not the key");
    for (const file of ["tls.key", "ca.crt"]) copyFileSync(join(next, file), join(certDir, file));
    await expect
      .poll(async () => (await trusted(plane, name)).map((serial) => serial === first))
      .toEqual([false]);
  });
  expect(outcomes).toEqual(["seen"]);
  expect(await problems()).toEqual([]);
  await replica.stop();
  expect(await trusted(plane, name)).toHaveLength(1);
});

it("writes nothing but the caBundle while it observes, and locks nothing when it is gone", async () => {
  const { start, name } = await failClosed({ mode: "observe" });
  const replica = await start();
  await expect
    .poll(async () => (await create(plane, shop, { bad: "yes" })) === "unseen" && replica.metrics())
    .toMatch(/admission.*controller="guard".*} [1-9]/);
  await replica.stop();
  expect(await create(plane, shop)).toBe("unseen");
  const writes = await plane.auditLog({ user: `system:serviceaccount:shardloop:${name}`, writes: true });
  expect(new Set(writes.map(({ verb, objectRef }) => `${verb} ${objectRef?.resource}`))).toEqual(
    new Set(["update mutatingwebhookconfigurations", "update validatingwebhookconfigurations"]),
  );
});

it("lets an API server start, which must first write its own roles as it does after an upgrade", async () => {
  const ClusterRole = defineKind({
    group: "rbac.authorization.k8s.io",
    version: "v1",
    kind: "ClusterRole",
    plural: "clusterroles",
    namespaced: false,
  });
  const unused = { name: "system:heapster" };
  await plane.cluster.patch(ClusterRole, unused, { rules: [] });
  const service = await startService();
  const admission = { url: service.url, failurePolicy: "Fail" };
  const settings = settingsOf([aPolicy({ for: ClusterRole })], { admission });
  await plane.apply(webhookConfigurations(settings, { name: "roles", keepCaBundle: false }));
  onTestFinished(() => removeHooks(plane));
  const path = "/apis/rbac.authorization.k8s.io/v1/clusterroles";
  const createRole = () =>
    plane.request("POST", `${path}?dryRun=All`, { metadata: { name: "mine" } }).then(() => "", String);
  await expect.poll(createRole).toContain(UNREACHABLE);

  await plane.restartApiServer();
  expect(await plane.cluster.get(ClusterRole, unused)).toHaveProperty("rules.0");
  expect(await createRole()).toContain(UNREACHABLE);
});
