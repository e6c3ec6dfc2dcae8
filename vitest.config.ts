import { availableParallelism } from "node:os";
import { relative } from "node:path";
import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";

const SLOW =
  /simulation|operators|end-to-end|sandbox\/.*server|process|package|hpa-cleanup.server|upstream|path-handler|stores|replicas|watch-(recovery|stream)|surface|engine\/worker/;
const ORDER = [SLOW, /\.server\.test|^examples/, /./];

/** Slow files go first, so that the run does not end with one of them on one core. */
class SlowFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const rank = ({ moduleId }: TestSpecification): number =>
      ORDER.findIndex((files) => files.test(relative(this.ctx.config.root, moduleId)));
    return (await super.sort(files)).sort((a, b) => rank(a) - rank(b));
  }
}

export default defineConfig({
  test: {
    include: ["test/**/*.test.ts", "examples/**/*.test.ts"],
    exclude: ["test/flink/**", "test/peers/**", "test/pgbouncer/**"],
    globalSetup: ["test/support/global-setup.ts"],
    // Deadlines only catch hangs: no test measures speed.
    testTimeout: 120_000,
    hookTimeout: 180_000,
    expect: { poll: { timeout: 60_000, interval: 100 } },
    // Most tests wait on a server, so more files than cores can run at once. Each worker keeps a control plane.
    maxWorkers: Math.min(2 * availableParallelism(), 8),
    execArgv: [
      // A larger heap is collected less often.
      "--min-semi-space-size=32",
      "--max-semi-space-size=64",
      "--initial-old-space-size=512",
      "--no-memory-reducer",
      // No core is free for work in the background, and little code runs long enough to repay much optimising.
      "--single-threaded-gc",
      "--no-turbo-inlining",
      "--no-wasm-tier-up",
      "--no-wasm-dynamic-tiering",
    ],
    // Loading the source and the AWS SDK again for each file would take a tenth of the run.
    isolate: false,
    experimental: { fsModuleCache: true },
    // The built code needs no compiling.
    server: { deps: { external: [/\/dist\/(src|infra|events|functions)\//] } },
    sequence: { sequencer: SlowFirst },
    env: {
      // Tests call loopback only, and each Node process would spend 0.1 s on loading these.
      NODE_EXTRA_CA_CERTS: "",
      // For esbuild, which otherwise spends a quarter of its time on collecting garbage.
      GOGC: "600",
      // For esbuild and the control planes. The cores are busy anyway, and Go's spare threads spin.
      GOMAXPROCS: "1",
      AWS_EC2_METADATA_DISABLED: "true",
      AWS_ACCESS_KEY_ID: "testing",
      AWS_SECRET_ACCESS_KEY: "testing",
      AWS_REGION: "us-east-1",
      AWS_ENDPOINT_URL: "http://127.0.0.1:1",
    },
  },
});
