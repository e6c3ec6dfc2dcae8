import { mkdtemp, readFile, rm } from "node:fs/promises";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { build, type Plugin } from "esbuild";
import type { Mutation } from "./mutations.ts";
import type { simulate } from "./simulate.ts";

const require = createRequire(import.meta.url);
const root = join(import.meta.dirname, "..", "..");

function applying({ file, find, replace }: Mutation): Plugin {
  return {
    name: "mutation",
    setup: (bundler) =>
      bundler.onLoad({ filter: /\.ts$/ }, async ({ path }) => {
        if (path !== join(root, file)) return undefined;
        const pieces = (await readFile(path, "utf8")).split(find);
        if (pieces.length !== 2)
          throw new Error(`${file} no longer holds ${find} exactly once. Update mutations.ts.`);
        return { contents: pieces.join(replace), loader: "ts" };
      }),
  };
}

/** All bundles share one zod, which is most of their size. */
const sharedZod: Plugin = {
  name: "shared-zod",
  setup: (bundler) =>
    bundler.onResolve({ filter: /^zod$/ }, () => ({ path: require.resolve("zod"), external: true })),
};

/** The simulation as one bundle, with the engine's source edited if a mutation is given. */
export async function bundledSimulation(mutation?: Mutation): Promise<typeof simulate> {
  const directory = await mkdtemp(join(tmpdir(), "shardloop-simulation-"));
  const outfile = join(directory, "simulate.cjs");
  try {
    const entryPoints = [join(import.meta.dirname, "simulate.ts")];
    await build({
      entryPoints,
      outfile,
      bundle: true,
      platform: "node",
      logLevel: "silent",
      plugins: mutation ? [sharedZod, applying(mutation)] : [sharedZod],
    });
    return require(outfile).simulate;
  } finally {
    await rm(directory, { recursive: true });
  }
}
