import { expect, it, onTestFinished, vi } from "vitest";
import { ConfigMap } from "../../../src/api/index.ts";
import { createHost } from "../../../src/runtime/aws/host/host.ts";
import { ENV } from "../../../src/runtime/aws/names.ts";

it("counts a function's frozen time towards the age of what it has cached, and never goes back", () => {
  onTestFinished(() => void vi.useRealTimers().unstubAllEnvs());
  vi.useFakeTimers({ toFake: ["Date", "performance"] });
  for (const name of [ENV.stack, ENV.table, ENV.bus, "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"])
    vi.stubEnv(name, "test");
  vi.stubEnv("AWS_ENDPOINT_URL", "http://127.0.0.1:1").stubEnv("AWS_EC2_METADATA_DISABLED", "true");
  const { clock } = createHost({
    config: { handlers: { "./maps.ts": {} } },
    handlers: { "./maps.ts": { name: "maps", for: ConfigMap, reconcile: () => ({}) } },
    connect: () => Promise.reject(new Error("unused")),
  }).engine;
  const start = clock.monotonic();

  const ages = [60_000, -3_600_000, 1000].map((stepMs) => {
    vi.setSystemTime(Date.now() + stepMs);
    vi.advanceTimersByTime(10);
    return clock.monotonic() - start;
  });

  expect(ages).toEqual([60_010, 60_020, 61_030]);
});
