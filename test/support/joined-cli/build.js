// Most of a command's time goes on finding and compiling its 500 modules, and the tests start 200 commands.
// So this joins the built modules and their libraries into one script, and keeps V8's bytecode for it.
// Users never get that script: no update would reach the libraries in it.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { setFlagsFromString } from "node:v8";
import { Script } from "node:vm";
import { build, transform } from "esbuild";
import { BUILT_IN_HANDLERS, builtInModule } from "../../../dist/src/handlers/index.js";

const dist = join(import.meta.dirname, "..", "..", "..", "dist");
const outfile = process.argv[2];
const text = JSON.stringify;

/** These find files beside themselves, or few commands need them. */
const LEFT_OUT = /^(node:|(@opentelemetry|@peculiar|esbuild|fflate|lmdb|pg-native|socks|tar|undici)(\/|$))/;

// Loaded by its path, a built-in handler would bring a second copy of the API, whose errors the engine would miss.
const builtIns = BUILT_IN_HANDLERS.map(builtInModule).map(
  (path) => `${text(pathToFileURL(path))}: () => import(${text(path)})`,
);

/** A script cannot import, so it requires. */
const leftOut = {
  name: "left-out",
  setup(bundler) {
    bundler.onResolve({ filter: LEFT_OUT }, ({ path, kind }) =>
      kind === "require-call" ? { external: true } : { path, namespace: "required" },
    );
    bundler.onLoad({ filter: /^/, namespace: "required" }, ({ path }) => ({
      contents: `module.exports = require(${text(path)});`,
    }));
  },
};

/** A module goes on finding files from its own place in dist, and importing those that it names at run time. */
const ownModules = {
  name: "own-modules",
  setup(bundler) {
    bundler.onLoad({ filter: /\/dist\/(src|infra)\// }, async ({ path }) => {
      if (!path.startsWith(dist)) return undefined;
      // tsc wraps the argument of each import() that is not a constant.
      const source = readFileSync(path, "utf8").replace(/\bimport(?=\(__rewriteRelativeImport)/g, "__import");
      if (!source.includes("import.meta")) return { contents: source };
      const define = { "import.meta.url": text(pathToFileURL(path)) };
      return { contents: (await transform(source, { define })).code };
    });
  },
};

await build({
  stdin: {
    contents: `
      const builtIns = { ${builtIns.join(", ")} };
      __import = (url) => builtIns[url]?.() ?? __nativeImport(url);
      await import("./src/cli/main.js");`,
    resolveDir: dist,
  },
  outfile,
  bundle: true,
  // For its top-level await. No import or export is left.
  format: "esm",
  platform: "node",
  // As Node resolves: without the bundlers' "module" condition.
  conditions: [],
  // Errors are named after their classes.
  keepNames: true,
  minifyWhitespace: true,
  lineLimit: 200,
  banner: { js: '(async (require, __nativeImport) => { "use strict"; let __import;' },
  footer: { js: "})" },
  plugins: [leftOut, ownModules],
});

// V8 would otherwise compile each function at its first call, and so leave it out of the bytecode.
setFlagsFromString("--no-lazy");
const script = new Script(readFileSync(outfile, "utf8"), { filename: outfile });
setFlagsFromString("--lazy");
writeFileSync(`${outfile}.bytecode`, script.createCachedData());
