import { Pod } from "shardloop";
import { type ControlPlane, runScenario, startControlPlane } from "shardloop/testing";
import { afterAll, beforeAll, expect, it } from "vitest";
import handler from "./handler.ts";

const pod = (name: string, image: string) => `
apiVersion: v1
kind: Pod
metadata: { name: ${name} }
spec: { containers: [{ name: main, image: "${image}" }] }
`;

let plane: ControlPlane;
beforeAll(async () => {
  plane = await startControlPlane();
});
afterAll(() => plane?.stop());

it("labels a Pod from our registry, and refuses any other", () =>
  runScenario(plane, { handler, options: { allowed: ["registry.example.com"] } }, async (t) => {
    const namespace = await t.createNamespace("shop", { "example.com/registry-policy": "on" });

    const [web] = await t.apply(pod("web", "registry.example.com/web:1"), { namespace });
    expect(web?.metadata.labels).toEqual({ "example.com/registry-checked": "yes" });

    await expect(t.apply(pod("other", "nginx:1.29"), { namespace })).rejects.toThrow(
      "nginx:1.29 is not from registry.example.com",
    );

    const debug = { spec: { ephemeralContainers: [{ name: "debug", image: "busybox" }] } };
    await expect(
      t.patch(Pod, { namespace, name: "web" }, debug, { subresource: "ephemeralcontainers" }),
    ).rejects.toThrow("busybox is not from");
  }));
