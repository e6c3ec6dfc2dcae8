import { spawnSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { createRequire, isBuiltin } from "node:module";
import { join } from "node:path";
import { expect, it } from "vitest";
import { projectRoot } from "../support/cli.ts";

const built = (path: string) => join(projectRoot, "dist", path);

it("has bytecode that this Node accepts, and loads no package for --help", () => {
  const script = `
    const { compileBundle, runBundle } = require(${JSON.stringify(built("src/cli/bundle.js"))});
    const rejected = compileBundle().cachedDataRejected;
    const packages = () => Object.keys(require.cache).filter((file) => file.includes("node_modules"));
    process.on("exit", () => console.error(JSON.stringify({ rejected, packages: packages() })));
    runBundle("main");`;
  const { stdout, stderr } = spawnSync(process.execPath, ["-e", script, "--", "--help"], {
    encoding: "utf8",
  });
  expect(stdout).toContain("Examples:");
  expect(JSON.parse(stderr)).toEqual({ rejected: false, packages: [] });
});

it("requires only what shardloop depends on, and carries the licences of the rest", () => {
  const manifest = createRequire(import.meta.url)("../../package.json");
  const dependencies = { ...manifest.dependencies, ...manifest.peerDependencies };
  const code = readFileSync(built("cli/bundle.js"), "utf8");
  const required = code.match(/(?<=^\/\/ required:)(@[^/\n]+\/)?[^/\n]+/gm)!;
  expect(required).toContain("lmdb");
  expect(required.filter((name) => !isBuiltin(name) && !(name in dependencies))).toEqual([]);
  expect(readFileSync(built("cli/LICENSES.txt"), "utf8")).toMatch(/^===== zod .*\n\nMIT License/m);
});
