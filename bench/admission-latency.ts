import { execFileSync } from "node:child_process";
import { freePort } from "../src/testing/servers.ts";
import { BIN, median, projectWith, startShardloop, until, withPlane } from "./support.ts";

const POLICY = `import { defineAdmission, Pod } from "shardloop";
export default defineAdmission({
  name: "registry",
  for: Pod,
  namespaceSelector: "reviewed",
  validate: (pod) =>
    pod.spec.containers.every(({ image }) => image.startsWith("example.com/")) ? {} : { deny: "use example.com" },
});`;

const CREATES = Math.max(Math.round(1000 * Number(process.env.BENCH_SCALE ?? 1)), 20);

/** Creates Pods one at a time, in a namespace that the policy sees and in one that it does not, by turns. */
export function policyLatency(): Promise<string> {
  return withPlane({}, async (plane) => {
    const address = `127.0.0.1:${await freePort()}`;
    const config = {
      cluster: { name: "bench" },
      admission: { url: `https://${address}`, failurePolicy: "Fail" },
      handlers: { "./registry.ts": {} },
    };
    const project = projectWith(plane, config, { "registry.ts": POLICY });
    const [plain, reviewed] = [
      await plane.createNamespace("plain"),
      await plane.createNamespace("reviewed", { reviewed: "yes" }),
    ];
    await plane.apply(execFileSync(process.execPath, [BIN, "manifests"], { cwd: project, encoding: "utf8" }));
    const create = async (namespace: string, image = "example.com/app:1"): Promise<number> => {
      const pod = { metadata: { generateName: "app-" }, spec: { containers: [{ name: "app", image }] } };
      const start = performance.now();
      await plane.request("POST", `/api/v1/namespaces/${namespace}/pods`, pod);
      return performance.now() - start;
    };

    const shardloop = startShardloop(project, plane.kubeconfig, undefined, [
      "--admission-addr",
      address,
      "--admission-drain=0s",
    ]);
    try {
      await shardloop.ready;
      await until("the policy refuses", () =>
        create(reviewed, "other").then(
          () => false,
          (error: Error) => error.message.includes("use example.com"),
        ),
      );
      const times: [number, number][] = [];
      for (let count = 0; count < CREATES * 1.2; count++)
        times.push([await create(plain), await create(reviewed)]);
      // The first warm up both servers.
      const [without, including] = [0, 1].map((side) =>
        median(times.slice(-CREATES).map((pair) => pair[side]!)),
      ) as [number, number];
      const [added, most] = [including - without, Math.max(5, without / 3)];
      return (
        `Time that a simple policy adds to a create: ${added.toFixed(2)} ms, from ${without.toFixed(2)} to ${including.toFixed(2)} ms ` +
        `(medians of ${CREATES}; at most ${most.toFixed(1)} ms: ${added <= most ? "met" : "MISSED"})`
      );
    } finally {
      await shardloop.stop();
    }
  });
}
