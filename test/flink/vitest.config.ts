import { defineConfig } from "vitest/config";
import base from "../../vitest.config.ts";

export default defineConfig({
  test: {
    ...base.test,
    include: ["test/flink/*.test.ts"],
    exclude: [],
    // The first run downloads Flink, and Flink takes up to 50 s to miss a killed TaskManager.
    hookTimeout: 1_200_000,
    testTimeout: 900_000,
    expect: { poll: { timeout: 180_000, interval: 250 } },
  },
});
