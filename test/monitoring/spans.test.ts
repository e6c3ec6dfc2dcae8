import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from "@opentelemetry/sdk-trace-base";
import { expect, it } from "vitest";
import { allow, ConfigMap, effect, patch } from "../../src/api/index.ts";
import { newRequest, Worker } from "../../src/engine/index.ts";
import { ApiError } from "../../src/kube/errors.ts";
import { newTrace } from "../../src/telemetry/traces/spans.ts";
import { aHandler, virtualEngine } from "../engine/virtual.ts";

async function spansOf(
  reconcile: (map: any, context: any) => any,
  intercept = (_verb: string): unknown => undefined,
) {
  const exporter = new InMemorySpanExporter();
  const tracer = new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }).getTracer(
    "test",
  );
  const virtual = virtualEngine([
    aHandler("keeper", reconcile, { permissions: [allow(ConfigMap, "get", "patch")] }),
  ]);
  virtual.engine.observer.trace = () => newTrace(tracer);
  virtual.intercept = intercept;
  virtual.put("web");
  while (virtual.reports.length === 0) await virtual.runFor(50);
  const all = exporter.getFinishedSpans();
  const spans = all.slice(0, all.findIndex(({ name }) => name === "reconcile keeper") + 1);
  expect(
    JSON.stringify(spans.map(({ attributes, status, events }) => [attributes, status, events])),
  ).not.toContain("hunter2");
  return spans;
}

const outline = (spans: any[]) =>
  spans.map(({ name, attributes }) => `${name} ${attributes["error.type"] ?? "ok"}`);

it("gives a refused write its code, and neither its body nor its message", async () => {
  const spans = await spansOf(
    (map) => ({ actions: [patch(map, { data: { password: "hunter2" } }, "hunter2")] }),
    (verb) => verb === "patch" && Promise.reject(new ApiError(422, "hunter2 is invalid")),
  );
  expect(outline(spans)).toEqual([
    "get configmaps ok",
    "patch configmaps KUBE_422",
    "reconcile keeper KUBE_422",
  ]);
});

it("has a span for an effect", async () => {
  const spans = await spansOf(() => ({
    actions: [effect("hunter2", () => Promise.reject(new Error("hunter2")))],
  }));
  expect(outline(spans)).toEqual(["get configmaps ok", "effect _OTHER", "reconcile keeper Error"]);
});

it("names the class of what a handler threw", async () => {
  const spans = await spansOf(() => {
    throw Object.assign(new RangeError("hunter2"), { name: "hunter2", code: "hunter2" });
  });
  expect(outline(spans).at(-1)).toBe("reconcile keeper RangeError");
});

it("logs a handler's stack with the object and the change's id", async () => {
  const virtual = virtualEngine([aHandler("keeper", () => Promise.reject(new Error("broken")))]);
  const lines: Record<string, any> = {};
  const debug = (fields: object, message: string) => void Object.assign(lines, { [message]: fields });
  Object.assign(virtual.engine, { log: { ...virtual.engine.log, debug } });
  const object = { group: "", kind: "ConfigMap", namespace: "shop", name: "web" };
  const request = newRequest(virtual.engine, { handler: "keeper", shard: "a", object }, "changed");
  virtual.put("web");
  void new Worker(virtual.engine, "a").handleBatch([
    { request: { ...request, changes: ["8844524b3ff3"] }, redelivered: false },
  ]);
  while (virtual.reports.length === 0) await virtual.runFor(1);

  expect(lines["reconcile threw"]).toMatchObject({
    handler: "keeper",
    object: "ConfigMap/shop/web",
    changes: expect.arrayContaining(["8844524b3ff3"]),
    stack: expect.stringContaining("broken"),
  });
});

it("counts the calls past its limit", async () => {
  const spans = await spansOf(async (_, { cluster }) => {
    await Promise.all(
      Array.from({ length: 509 }, (_, n) => cluster.get(ConfigMap, { namespace: "shop", name: `m${n}` })),
    );
    return {};
  });
  expect([spans.length, spans.at(-1)?.attributes["shardloop.dropped_calls"]]).toEqual([501, 10]);
});
