import { pathToFileURL } from "node:url";
import { beforeAll, describe, expect, it, onTestFinished, vi } from "vitest";
import { Hpa } from "../../../src/api/index.ts";
import { systemClock } from "../../../src/base/clock.ts";
import { configSchema } from "../../../src/config/schema.ts";
import { toSettings } from "../../../src/config/settings.ts";
import { plan } from "../../../src/engine/plan.ts";
import handler from "../../../src/handlers/hpa-cleanup/index.ts";
import { Canary, ScaledObject } from "../../../src/handlers/hpa-cleanup/kinds.ts";
import type { Cluster } from "../../../src/kube/cluster.ts";
import { type ControlPlane, runScenario } from "../../../src/testing/index.ts";
import { inParallel, numbered } from "../../support/bulk.ts";
import { sharedPlane } from "../../support/servers.ts";
import { type Actors, actorsIn, hpaRef, kedaRef } from "./flagger.ts";
import { canariesIn } from "./many-canaries.ts";
import { CASES } from "./table.ts";

/** Point this at a folder of Flagger's and KEDA's own CRDs to run the tests against those. */
const CRDS = process.env.TEST_CRDS ?? "examples/crds";

type Scenario = Parameters<Parameters<typeof runScenario>[2]>[0];

let plane: ControlPlane;
beforeAll(async () => {
  plane = await sharedPlane();
  await plane.apply(pathToFileURL(`${CRDS}/canaries.yaml`));
});

function scenario(body: (t: Scenario, actors: Actors) => Promise<void>, gracePeriod = "0s", faults = false) {
  return () =>
    runScenario(plane, { handler, options: { gracePeriod }, faults }, (t) =>
      body(t, actorsIn(plane.cluster, t.namespace)),
    );
}

/** A Canary with its primary HPA in use, and the handler settled on it. */
async function inUse(t: Scenario, actors: Actors) {
  const canary = await actors.canary({ autoscalerRef: hpaRef() });
  await actors.primary(Hpa, canary);
  await t.settle();
  return canary;
}

const hpaNames = async (t: Scenario) => (await t.list(Hpa)).map(({ metadata }) => metadata.name);

async function planIn(namespace: string, gracePeriod: string, cluster: Cluster = plane.cluster) {
  const config = configSchema.parse({
    namespaces: { include: [namespace] },
    handlers: { [handler.name]: { gracePeriod } },
  });
  const now = Date.now();
  const { objects } = await plan({
    settings: toSettings(config, { [handler.name]: handler }),
    cluster,
    // Stands still, so that what is shared does not depend on the speed of the machine.
    clock: { ...systemClock, now: () => now, monotonic: () => 0 },
  });
  expect(objects.flatMap(({ error }) => error ?? [])).toEqual([]);
  return objects.flatMap(({ decision }) => [
    ...decision!.actions.map(({ verb, ref, reason }) => ({ decision: verb, name: ref.name, reason })),
    ...decision!.notes.map(({ type, ref, reason }) => ({ decision: type, name: ref.name, reason })),
  ]);
}

/** The real client, with a hook before each call. */
function spying(before: (method: string, type: any) => unknown): Cluster {
  return new Proxy(plane.cluster, {
    get(target: any, method: string) {
      if (typeof target[method] !== "function") return target[method];
      return async (...args: any[]) => {
        await before(method, args[0]);
        return target[method](...args);
      };
    },
  });
}

describe("without KEDA", () => {
  it(
    "deletes the leftover once and says what is left, whatever crashes or gets lost",
    scenario(
      async (t, actors) => {
        await actors.deployment(7);
        await inUse(t, actors);
        await actors.editCanary({ autoscalerRef: null });
        await t.settle();
        expect(await hpaNames(t)).toEqual([]);
        expect(await t.events()).toMatchObject([
          {
            involvedObject: { kind: "Canary", name: "web" },
            reason: "OrphanedAutoscalerDeleted",
            message:
              "Deleted HorizontalPodAutoscaler web-primary (orphaned: the Canary has no autoscalerRef). " +
              "Deployment web-primary is left with 7 replicas.",
          },
        ]);
      },
      "0s",
      true,
    ),
  );

  it(
    "deletes the HPA of a Canary that names a ScaledObject",
    scenario(async (t, actors) => {
      await inUse(t, actors);
      await actors.editCanary({ autoscalerRef: kedaRef() });
      await t.settle();
      expect(await hpaNames(t)).toEqual([]);
    }),
  );

  it("shows the replica count in a plan, during the grace period too", async () => {
    const actors = actorsIn(plane.cluster, await plane.createNamespace());
    await actors.deployment(1);
    await actors.primary(Hpa, await actors.canary());
    const reason = "orphaned: the Canary has no autoscalerRef; Deployment web-primary is left with 1 replica";
    expect(await planIn(actors.namespace, "0s")).toEqual([
      { decision: "delete", name: "web-primary", reason },
    ]);
    expect(await planIn(actors.namespace, "15m")).toEqual([
      { decision: "later", name: "web-primary", reason },
    ]);
  });

  it("lists a namespace's HPAs once for all its Canaries", async () => {
    const actors = actorsIn(plane.cluster, await plane.createNamespace());
    const names = Array.from({ length: 20 }, (_, index) => `app${index}`);
    await Promise.all(
      names.map(async (name) =>
        actors.primary(Hpa, await actors.canary({}, name), { name: `old-${name}-primary` }),
      ),
    );
    let lists = 0;
    const counting = spying((method, type) => method === "list" && type === Hpa && lists++);
    const decisions = await planIn(actors.namespace, "0s", counting);
    expect([decisions.map(({ decision }) => decision), lists]).toEqual([names.map(() => "delete"), 1]);
  });

  it("deletes nothing if the reference came back while it was reading", async () => {
    const actors = actorsIn(plane.cluster, await plane.createNamespace());
    await actors.primary(Hpa, await actors.canary());
    const racing = spying(
      (method, type) => method === "get" && type === Hpa && actors.editCanary({ autoscalerRef: hpaRef() }),
    );
    expect(await planIn(actors.namespace, "0s", racing)).toEqual([]);
  });

  it(
    "keeps the successor of a renamed autoscaler, and another Canary's",
    scenario(async (t, actors) => {
      const canary = await inUse(t, actors);
      await actors.primary(Hpa, await actors.canary({ autoscalerRef: hpaRef("cart") }, "cart"), {
        name: "cart-primary",
      });
      await actors.editCanary({ autoscalerRef: hpaRef("new") });
      await actors.primary(Hpa, canary, { name: "new-primary" });
      await t.settle();
      expect(await hpaNames(t)).toEqual(["cart-primary", "new-primary"]);
    }),
  );

  it(
    "finds a leftover that appears, alone or together with an edit of the Canary",
    scenario(async (t, actors) => {
      const canary = await inUse(t, actors);
      await actors.primary(Hpa, canary, { name: "alone-primary" });
      await t.settle();
      expect(await hpaNames(t)).toEqual(["web-primary"]);
      await actors.primary(Hpa, canary, { name: "together-primary" });
      await actors.editCanary({ skipAnalysis: true });
      await t.settle();
      await t.advance("5s");
      expect(await hpaNames(t)).toEqual(["web-primary"]);
    }),
  );

  it(
    "goes on when the rollout ends and the Canary is resumed",
    scenario(async (t, actors) => {
      await inUse(t, actors);
      await actors.setStatus(Canary, "web", { phase: "Progressing" });
      for (const spec of [{ autoscalerRef: null }, { suspend: true }, { suspend: false }]) {
        await actors.editCanary(spec);
        await t.settle();
      }
      await t.advance("5s");
      expect(await hpaNames(t)).toEqual(["web-primary"]);
      await actors.setStatus(Canary, "web", { phase: "Succeeded" });
      await t.settle();
      expect(await hpaNames(t)).toEqual([]);
    }),
  );

  it("does not poll a deletion that the budget holds", () =>
    runScenario(
      plane,
      { handler, options: { gracePeriod: "0s" }, config: { limits: { deletesPerHour: 0 } } },
      async (t) => {
        const actors = actorsIn(plane.cluster, t.namespace);
        await inUse(t, actors);
        await actors.editCanary({ autoscalerRef: null });
        await t.advance("1m");
        expect(t.reconciles.filter(({ outcome }) => outcome === "over-budget")).toHaveLength(1);
        expect(await hpaNames(t)).toEqual(["web-primary"]);
      },
    ));

  it(
    "hears nothing of status ticks",
    scenario(async (t, actors) => {
      await inUse(t, actors);
      const before = t.reconciles.length;
      for (const [tick, phase] of ["Progressing", "Promoting", "Succeeded"].entries()) {
        await actors.setStatus(Hpa, "web-primary", { desiredReplicas: tick }, "kube-controller-manager");
        await actors.setStatus(Canary, "web", { phase, canaryWeight: tick * 10 });
        await t.settle();
      }
      expect([t.reconciles.length, t.writes]).toEqual([before, []]);
    }),
  );
});

describe("the grace period", () => {
  const graceful = (body: Parameters<typeof scenario>[0]) =>
    scenario(async (t, actors) => {
      await inUse(t, actors);
      await actors.editCanary({ autoscalerRef: null });
      await t.settle();
      await t.advance("10m");
      await body(t, actors);
    }, "15m");

  async function expectDeletionIn(t: Scenario, minutes: number) {
    await t.advance(`${minutes - 2}m`);
    expect(await hpaNames(t)).toContain("web-primary");
    await t.advance("3m");
    expect(await hpaNames(t)).not.toContain("web-primary");
  }

  it(
    "runs on through a restart and an unrelated edit",
    graceful(async (t, actors) => {
      await t.restart();
      await actors.editCanary({ skipAnalysis: true });
      await t.settle();
      await expectDeletionIn(t, 5);
    }),
  );

  it.each(["seen", "unseen"])("starts again after a reference that is %s", (how) =>
    graceful(async (t, actors) => {
      await actors.editCanary({ autoscalerRef: hpaRef() });
      if (how === "seen") await t.settle();
      await actors.editCanary({ autoscalerRef: null });
      await t.settle();
      await expectDeletionIn(t, 15);
    })(),
  );

  it(
    "starts again for a new autoscaler of the same name",
    graceful(async (t, actors) => {
      await t.delete(Hpa, "web-primary");
      await actors.primary(Hpa, (await t.get(Canary, "web"))!);
      await t.settle();
      await expectDeletionIn(t, 15);
    }),
  );

  it(
    "is each autoscaler's own",
    graceful(async (t, actors) => {
      await actors.primary(Hpa, (await t.get(Canary, "web"))!, { name: "late-primary" });
      await t.settle();
      await expectDeletionIn(t, 5);
      expect(await hpaNames(t)).toEqual(["late-primary"]);
    }),
  );

  it(
    "ends with the Canary, whose autoscalers are the garbage collector's",
    graceful(async (t) => {
      await t.delete(Canary, "web");
      await t.advance("20m");
      expect([await hpaNames(t), t.writes]).toEqual([["web-primary"], []]);
    }),
  );

  it(
    "leaves time to adopt, and warns once",
    graceful(async (t, actors) => {
      await actors.apply(Hpa, "kustomize-controller");
      await t.settle();
      await t.advance("20m");
      await t.resync();
      expect(await hpaNames(t)).toEqual(["web-primary"]);
      expect(await t.events()).toMatchObject([
        {
          type: "Warning",
          reason: "AdoptedAutoscalerKept",
          message: expect.stringContaining("deleting the Canary would still delete it"),
        },
      ]);
    }),
  );

  it(
    "ends as soon as someone edits the spec, which the watch does not see",
    graceful(async (t, actors) => {
      await actors.update(Hpa, "kubectl-edit", { spec: { maxReplicas: 9 } });
      await t.settle();
      expect(await t.events()).toMatchObject([{ reason: "AdoptedAutoscalerKept" }]);
    }),
  );
});

describe("with KEDA", () => {
  beforeAll(() => plane.apply(pathToFileURL(`${CRDS}/scaledobjects.yaml`)));

  const reusing = (name: string) => ({
    name: "successor",
    spec: { advanced: { horizontalPodAutoscalerConfig: { name } } },
  });

  it.each(CASES)("row $row: $decision when $when", ({ kind = Hpa, ...given }) =>
    scenario(async (t, actors) => {
      const canary = await actors.canary(given.canary);
      if (given.phase) await actors.setStatus(Canary, "web", { phase: given.phase });
      const { name, uid } = (await actors.primary(kind, canary, given.primary?.(t.namespace, canary)))
        .metadata;
      await given.next?.(actors);
      const warning = { decision: "warning", name, reason: expect.stringContaining("deleting the Canary") };
      expect(await planIn(t.namespace, "0s")).toEqual([
        { decision: given.decision, name, reason: expect.stringMatching(given.reason) },
        ...([4, 5].includes(given.row) ? [warning] : []),
      ]);
      await t.settle();
      expect(t.writes).toMatchObject(
        given.decision === "delete" ? [{ verb: "delete", kind: kind.kind, name }] : [],
      );
      if (given.decision !== "delete") expect((await t.get(kind, name))?.metadata.uid).toBe(uid);
    })(),
  );

  it("lists a namespace's ScaledObjects once for all the HPAs that a move to KEDA orphans", async () => {
    const actors = actorsIn(plane.cluster, await plane.createNamespace());
    const names = Array.from({ length: 20 }, (_, index) => `app${index}`);
    for (const name of names) {
      await actors.primary(Hpa, await actors.canary({ autoscalerRef: kedaRef(name) }, name), {
        name: `${name}-primary`,
      });
    }
    await actors.create(ScaledObject, reusing("app9-primary"));
    let lists = 0;
    const counting = spying((method, type) => method === "list" && type === ScaledObject && lists++);
    const decisions = await planIn(actors.namespace, "0s", counting);
    expect(decisions.filter(({ decision }) => decision !== "delete")).toMatchObject([
      { name: "app9-primary" },
    ]);
    // One finds the Canaries' own, and one the successors.
    expect([decisions.length, lists]).toEqual([20, 2]);
  });

  it(
    "deletes HPAs among many ScaledObjects with one more list of them at most, and still sees a late claim",
    scenario(async (t, actors) => {
      await inParallel(numbered("other", 100), (name) =>
        plane.cluster.create(ScaledObject, actors.manifest(ScaledObject, { name })),
      );
      const names = numbered("app", 3);
      for (const name of names)
        await actors.primary(Hpa, await actors.canary({}, name), { name: `${name}-primary` });
      await t.settle();
      await actors.create(ScaledObject, reusing("app-1-primary"));
      const list = vi.spyOn(plane.cluster, "list");
      onTestFinished(() => list.mockRestore());
      await t.advance("2s");
      const whole = list.mock.calls.filter(([type, query]) => type === ScaledObject && !query?.metadataOnly);
      expect(await hpaNames(t)).toEqual(["app-1-primary"]);
      // It takes none where etcd reports its progress on request.
      expect(whole.length).toBeLessThanOrEqual(1);
      expect(list).toHaveBeenCalledWith(ScaledObject, expect.objectContaining({ limit: 1 }));
    }, "2s"),
  );

  it(
    "repeats three reads for a deletion only if an earlier list of ScaledObjects first answered it",
    scenario(async (t) => {
      const canaries = canariesIn(plane, t.namespace);
      for (const name of ["first", "second"]) await canaries.add(name);
      await t.settle();
      await t.advance("1m");
      const get = vi.spyOn(plane.cluster, "get");
      const remove = vi.spyOn(plane.cluster, "delete");
      onTestFinished(() => void vi.restoreAllMocks());
      async function readsToDelete(name: string) {
        await canaries.dropReference(name);
        for (const spy of [get, remove]) spy.mockClear();
        await t.settle();
        return get.mock.calls
          .filter((_, n) => get.mock.invocationCallOrder[n]! < remove.mock.invocationCallOrder[0]!)
          .map(([{ plural }]) => plural)
          .filter((plural) => plural !== "namespaces");
      }
      const three = [Hpa.plural, "deployments", "canaries"];

      expect(await readsToDelete("first")).toEqual(["canaries", ...three]);
      expect(await readsToDelete("second")).toEqual(["canaries", ...three, ...three]);
    }),
  );

  it(
    "keeps an HPA that a ScaledObject claims in the last moment of the grace period",
    scenario(async (t, actors) => {
      await actors.primary(Hpa, await actors.canary());
      await t.settle();
      await t.advance("896s");
      await t.resync();
      await actors.create(ScaledObject, reusing("web-primary"));
      await t.advance("1m");
      expect(await hpaNames(t)).toEqual(["web-primary"]);
    }, "15m"),
  );

  it(
    "gives the count that KEDA restores",
    scenario(async (t, actors) => {
      await actors.deployment(9);
      const canary = await actors.canary({ autoscalerRef: kedaRef() });
      await actors.primary(ScaledObject, canary, {
        spec: { advanced: { restoreToOriginalReplicaCount: true } },
      });
      await actors.setStatus(ScaledObject, "web-primary", { originalReplicaCount: 2 }, "keda");
      await t.settle();
      await actors.editCanary({ autoscalerRef: hpaRef() });
      await t.settle();
      // KEDA's finalizer holds it, and it is deleted only once.
      expect(await t.list(ScaledObject)).toMatchObject([
        { metadata: { deletionTimestamp: expect.any(String) } },
      ]);
      expect(t.writes).toMatchObject([{ verb: "delete" }]);
      expect(await t.events()).toMatchObject([
        { message: expect.stringContaining("is left with 2 replicas") },
      ]);
    }),
  );
});
