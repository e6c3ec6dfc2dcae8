import { Deployment, PodDisruptionBudget } from "shardloop";
import { type ControlPlane, runScenario, startControlPlane } from "shardloop/testing";
import { afterAll, beforeAll, expect, it } from "vitest";
import handler from "./disruption-budget.ts";

const web = `
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels: { example.com/budget: "true" }
spec:
  replicas: 3
  selector: { matchLabels: { app: web } }
  template:
    metadata: { labels: { app: web } }
    spec: { containers: [{ name: web, image: nginx }] }
`;

// A real API server on loopback. Your own cluster is never touched.
let plane: ControlPlane;
beforeAll(async () => {
  plane = await startControlPlane();
});
afterAll(() => plane?.stop());

it("keeps a budget for as long as there are several replicas", () =>
  // `faults` repeats the scenario with a crash after each write, and with duplicated and lost events.
  runScenario(plane, { handler, options: { maxUnavailable: 2 }, faults: true }, async (t) => {
    await t.apply(web);
    await t.settle();
    expect(await t.get(PodDisruptionBudget, "web")).toMatchObject({ spec: { maxUnavailable: 2 } });

    await t.delete(PodDisruptionBudget, "web");
    await t.settle();
    expect(await t.get(PodDisruptionBudget, "web")).toBeDefined();

    await t.patch(Deployment, "web", { spec: { replicas: 1 } });
    await t.settle();
    expect(await t.get(PodDisruptionBudget, "web")).toBeUndefined();
  }));

it("leaves alone a budget that someone else made", () =>
  runScenario(plane, { handler }, async (t) => {
    await t.apply(web.replace("replicas: 3", "replicas: 1"));
    await t.apply("{ apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: { name: web } }");
    await t.settle();
    expect(t.writes).toEqual([]);
  }));
