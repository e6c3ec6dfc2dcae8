// Makes the script that src/cli/bundle.ts runs. Each module in it is still evaluated only once it is imported.
// The separate modules stay in dist too: the exports and the Lambda bundles are made of them.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { isBuiltin } from "node:module";
import { dirname, join, relative, resolve, sep } from "node:path";
import { setFlagsFromString } from "node:v8";
import { build, transform } from "esbuild";
import { BYTECODE_FILE, compileBundle, SCRIPT_FILE } from "../dist/src/cli/bundle.js";
import { BUILT_IN_HANDLERS, builtInModule } from "../dist/src/handlers/index.js";

const DIST = resolve("dist");
const CLI = join(DIST, "src", "cli");

/** These have native parts, are optional, or are large and few commands need them. Each must have a CommonJS build. */
const LEFT_OUT =
  /^(@aws-lambda-powertools|@aws-sdk|@peculiar|@smithy|@opentelemetry|esbuild|lmdb|pg|socks|tar|undici)(\/|$)/;

const text = JSON.stringify;
const urlOf = (path) => `new URL(${text(relative(CLI, path).replaceAll(sep, "/"))}, __base).href`;

// Loaded by its path, a built-in handler would bring a second copy of the API, whose errors the engine would miss.
const builtIns = BUILT_IN_HANDLERS.map(builtInModule).map(
  (path) => `[${urlOf(path)}]: () => import(${text(path)})`,
);
const start = `
  __metaOf = (url) => {
    const filename = require("node:url").fileURLToPath(url);
    return { url, filename, dirname: require("node:path").dirname(filename) };
  };
  const builtIns = { ${builtIns.join(", ")} };
  __import = (url) => builtIns[url]?.() ?? __nativeImport(url);
  await (__entry === "main" ? import("./main.js") : import("./dev-build.js"));`;

/** A script cannot import, so it requires. */
const leftOut = {
  name: "left-out",
  setup(bundler) {
    bundler.onResolve({ filter: /^[^./]/ }, ({ path, kind, importer, namespace }) => {
      // What a library in the script depends on may be out of our reach once installed.
      const isLeftOut = (importer.startsWith(DIST) || namespace === "required") && LEFT_OUT.test(path);
      if (!isBuiltin(path) && !isLeftOut) return undefined;
      return kind === "require-call" ? { external: true } : { path, namespace: "required" };
    });
    bundler.onLoad({ filter: /^/, namespace: "required" }, ({ path }) => ({
      contents: `module.exports = require(${text(path)});`,
    }));
  },
};

/** A module goes on finding files from its own place in dist, and importing those that it names at run time. */
const ownModules = {
  name: "own-modules",
  setup(bundler) {
    bundler.onLoad({ filter: /[\\/]dist[\\/](src|infra)[\\/]/ }, async ({ path }) => {
      if (!path.startsWith(DIST)) return undefined;
      // tsc wraps the argument of each import() that is not a constant.
      const source = readFileSync(path, "utf8").replace(/\bimport(?=\(__rewriteRelativeImport)/g, "__import");
      if (!source.includes("import.meta")) return { contents: source };
      const { code } = await transform(source, { define: { "import.meta": "__meta" } });
      if (code.includes("__meta.resolve")) throw new Error(`In ${path}, resolve with createRequire instead.`);
      return { contents: `const __meta = __metaOf(${urlOf(path)});\n${code}` };
    });
  },
};

function licenceOf(folder) {
  const { name, version, license } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));
  const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  const texts = files.map((file) => readFileSync(join(folder, file), "utf8"));
  return [`===== ${name} ${version} (${license})`, ...texts].join("\n\n");
}

const { metafile } = await build({
  stdin: { contents: start, resolveDir: CLI },
  outfile: SCRIPT_FILE,
  bundle: true,
  // For its top-level await. No import or export is left.
  format: "esm",
  platform: "node",
  // Errors are named after their classes.
  keepNames: true,
  metafile: true,
  banner: {
    js: '(async (__entry, require, __nativeImport, __base) => { "use strict"; let __import, __metaOf;',
  },
  footer: { js: "})" },
  plugins: [leftOut, ownModules],
});

const packages = Object.keys(metafile.inputs).flatMap(
  (input) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(input)?.[0] ?? [],
);
const licences = [...new Set(packages)].sort().map(licenceOf);
writeFileSync(join(dirname(SCRIPT_FILE), "LICENSES.txt"), licences.join("\n\n"));

// `shardloop dev` starts this file.
writeFileSync(
  join(CLI, "dev-build.js"),
  'import { runBundle } from "./bundle.js";\n\nawait runBundle("dev-build");\n',
);

// V8 would otherwise compile each function at its first call, and so leave it out of the bytecode.
setFlagsFromString("--no-lazy");
const script = compileBundle();
setFlagsFromString("--lazy");
writeFileSync(BYTECODE_FILE, script.createCachedData());
