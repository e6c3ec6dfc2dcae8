import { defineConfig } from "vitest/config";

export default defineConfig({
  // The first run may have to download a control plane.
  test: { testTimeout: 120_000, hookTimeout: 600_000 },
});
