// What keeps a bundle small and quick to load. None of these changes what it does on Lambda, and if a dependency moves
// a file, the bundle only grows again.
import { existsSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, extname, join, sep } from "node:path";
import type { Metafile, Plugin } from "esbuild";
import { packageFile } from "./installation.ts";

const API_IMPORT = /^import \{([\w\s,$]*)\} from (["'](?:shardloop|[./]+api\/index\.[jt]s)["'])/gm;
const OWN_ZOD = "shardloop:zod";

function withDirectZod(source: string): string {
  return source.replace(API_IMPORT, (statement, list: string, from: string) => {
    const names = list.split(",");
    const others = names.filter((name) => name.trim() !== "z");
    if (others.length === names.length) return statement;
    return `import * as z from "${OWN_ZOD}"; import {${others.join(",")}} from ${from}`;
  });
}

/** esbuild drops the unused parts of `import * as z`, but not of the `z` that the API passes on. */
const directZod: Plugin = {
  name: "direct-zod",
  setup(bundler) {
    const root = packageFile("");
    bundler.onResolve({ filter: new RegExp(`^${OWN_ZOD}$`) }, ({ kind }) =>
      bundler.resolve("zod", { kind, resolveDir: root }),
    );
    bundler.onLoad({ filter: /\.m?[jt]s$/, namespace: "file" }, async ({ path }) => {
      if (path.replace(root, sep).includes(`${sep}node_modules${sep}`)) return undefined;
      const contents = withDirectZod(await readFile(path, "utf8"));
      return { contents, loader: extname(path).endsWith("ts") ? "ts" : "js" };
    });
  },
};

/** undici carries its HTTP parser twice, the second for processors without SIMD. */
const oneParser: Plugin = {
  name: "one-parser",
  setup(bundler) {
    bundler.onResolve({ filter: /^\.\.\/llhttp\/llhttp-wasm\.js$/ }, async ({ kind, resolveDir }) => {
      const { path } = await bundler.resolve("../llhttp/llhttp_simd-wasm.js", { kind, resolveDir });
      return path === "" ? undefined : { path };
    });
  },
};

/** undici loads its fetch code only to send a form, and the cluster is sent nothing but JSON. */
export const noForms: Plugin = {
  name: "no-forms",
  setup(bundler) {
    bundler.onResolve({ filter: /^\.\.\/web\/fetch\/body\.js$/ }, ({ importer }) =>
      importer.includes(join("undici", "lib", "dispatcher")) ? { external: true } : undefined,
    );
  },
};

/** Whether a handler uses undici itself, and so might send a form after all. */
export function mayPostForms({ inputs }: Metafile): boolean {
  return Object.keys(inputs).some((path) => /(^|\/)undici\/index(-fetch)?\.js$/.test(path));
}

/** What yaml gives Node is CommonJS. Its ES modules are the same parser, and shed what is unused. */
const yamlModules: Plugin = {
  name: "yaml-modules",
  setup(bundler) {
    bundler.onResolve({ filter: /^yaml$/ }, ({ importer }) => {
      if (!importer.includes(join("src", "kube", "kubeconfig"))) return undefined;
      const path = join(dirname(createRequire(importer).resolve("yaml/package.json")), "browser", "index.js");
      return existsSync(path) ? { path, sideEffects: false } : undefined;
    });
  },
};

/** The SDK would load these only in a browser, or with no credentials in the environment. Lambda sets them. */
const neverLoaded: Plugin = {
  name: "never-loaded",
  setup(bundler) {
    const importers = ["credential-provider-node", "core"].map((name) => join("@aws-sdk", name) + sep);
    bundler.onResolve(
      { filter: /^(bowser|@(aws-sdk|smithy)\/credential-provider-.*)$/ },
      ({ kind, importer }) =>
        kind === "dynamic-import" && importers.some((part) => importer.includes(part))
          ? { external: true }
          : undefined,
    );
  },
};

/** Importing one of Node's modules runs all its lazy getters, and node:http's load a whole second undici. */
const requiredBuiltIns: Plugin = {
  name: "required-built-ins",
  setup(bundler) {
    bundler.onResolve({ filter: /^node:/ }, ({ path, kind }) =>
      kind === "import-statement" ? { path, namespace: "required" } : undefined,
    );
    bundler.onLoad({ filter: /^/, namespace: "required" }, ({ path }) => ({
      contents: `module.exports = require(${JSON.stringify(path)});`,
    }));
  },
};

export const trims: readonly Plugin[] = [directZod, oneParser, yamlModules, neverLoaded, requiredBuiltIns];
