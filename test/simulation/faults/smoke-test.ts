import type { Engine } from "../../../src/engine/index.ts";
import { smokeCluster } from "../../../src/ops/smoke/smoke.ts";
import { assertion } from "../assertion.ts";
import type { Fault } from "../scene.ts";

const PASSES = assertion(10, "a healthy installation passes the smoke test");
const HONEST = assertion(9, "the smoke test passes only a shard whose worker stored a result");

/** An operator runs `doctor --smoke` among the faults, and again once all is right. */
export const smokeTest: Fault = {
  name: "smoke test",
  share: 0.15,
  inject(scene) {
    const { world } = scene;
    let command: Engine | undefined;
    const answered = new Set<string>();
    scene.on("stored", (process, { partition }, value) => {
      if (partition === "smoke" && value.result && !value.result.error)
        answered.add(process.name.split("-")[0]!);
    });

    async function run(): Promise<string[]> {
      answered.clear();
      // One process for both runs, since every command's tokens start alike.
      command ??= scene.startCommand();
      const legs = await smokeCluster(command, { waitMs: 20_000 });
      const failed = legs.filter(({ status }) => status === "failed");
      for (const shard of ["one", "two"]) {
        const passed = !failed.some((leg) => (leg.shard ?? shard) === shard && leg.leg !== "forwarder");
        if (passed && !answered.has(shard)) world.violate(HONEST, `${shard} passed: ${JSON.stringify(legs)}`);
      }
      return failed.map(({ shard, leg, code }) => `${shard} ${leg} ${code}`);
    }

    let running = false;
    scene.sometime("smoke test", async () => {
      running = true;
      await run();
      running = false;
    });
    scene.expectations.push(() => (running ? "a smoke test is running" : undefined));
    scene.on("quietBegan", async () => {
      const failed = await run();
      if (failed.length > 0) world.violate(PASSES, failed.join(", "));
    });
  },
};
