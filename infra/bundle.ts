import { createRequire } from "node:module";
import { basename, extname } from "node:path";
import { fileURLToPath } from "node:url";
import { build, formatMessages, type Message, type Plugin } from "esbuild";
import { zipSync } from "fflate";
import { UsageError } from "../src/base/errors.ts";
import { isRecord } from "../src/base/json.ts";
import { isFleet } from "../src/config/fleet.ts";
import { FLEET_ENTRY_MODULES } from "../src/runtime/aws/fleet/names.ts";
import { ENTRY_MODULES, type FunctionKind } from "../src/runtime/aws/names.ts";
import { INSTALL_TRACING, TRACING_PACKAGES } from "../src/telemetry/traces/environment.ts";
import { trims } from "./bundle-trims.ts";
import { type Installation, packageFile } from "./installation.ts";

/** By file name. `index.mjs` exports the handler. */
export type Bundle = Readonly<Record<string, Uint8Array>>;

/** CommonJS dependencies call require() for Node's own modules. */
const REQUIRE = 'import{createRequire as __cr}from"node:module";const require=__cr(import.meta.url);';

/** A module beside this one, whether that is source or built code. */
function ownModule(path: string): string {
  return fileURLToPath(new URL(`../${path}${extname(import.meta.url)}`, import.meta.url));
}

/** Empty for a function that makes no spans. */
function tracingImport({ config, path }: Pick<Installation, "config" | "path">, kind: FunctionKind): string {
  if (!config.aws.tracing || kind === "resync" || kind === "forward") return "";
  try {
    for (const name of TRACING_PACKAGES) createRequire(import.meta.url).resolve(name);
  } catch (cause) {
    throw new UsageError("TRACING_NOT_INSTALLED", `${path}: aws.tracing is set. ${INSTALL_TRACING}`, {
      cause,
    });
  }
  return `import { createTracing } from ${JSON.stringify(ownModule("src/telemetry/traces/sdk"))};`;
}

function entryModules(
  config: Installation["config"],
  kind: FunctionKind,
): Record<"main" | "connector", string> {
  const { functions, connectors } = ENTRY_MODULES;
  if (!isFleet(config))
    return { main: functions[kind], connector: connectors[config.aws.kubeconfigSecret ? "secret" : "eks"] };
  return {
    main: { ...functions, ...FLEET_ENTRY_MODULES.functions }[kind],
    connector: FLEET_ENTRY_MODULES.connector,
  };
}

function entrySource({ config, raw, handlers, path }: Installation, kind: FunctionKind): string {
  const tracing = tracingImport({ config, path }, kind);
  const text = JSON.stringify;
  const { main, connector } = entryModules(config, kind);
  // The functions read one key of these sections, and a change to another should not replace their code.
  const { aws: _aws, forwarder: _forwarder, ...rest } = raw;
  const embedded = config.aws.metrics ? rest : { ...rest, aws: { metrics: false } };
  const definitions = handlers.map(
    ({ key, codeFingerprint }, index) =>
      `${text(key)}: { ...handler${index}, codeFingerprint: ${text(codeFingerprint)} }`,
  );
  return [
    `import { createHandler } from ${text(ownModule(main))};`,
    `import { connect } from ${text(ownModule(connector))};`,
    tracing,
    `import { importContained } from ${text(ownModule("src/config/contained-handler"))};`,
    ...handlers.map(({ key, module, builtIn }, index) =>
      builtIn
        ? `import handler${index} from ${text(module)};`
        : `const handler${index} = await importContained(${text(key)}, () => import(${text(module)}));`,
    ),
    `const handlers = { ${definitions.join(", ")} };`,
    `const config = JSON.parse(${text(text(embedded))});`,
    `export const handler = createHandler({ config, handlers, connect, ${tracing && "createTracing"} });`,
  ].join("\n");
}

/** A user's handler gets the engine's copy of the API: with two, `instanceof` would miss its errors. */
const oneApi: Plugin = {
  name: "one-api",
  setup(bundler) {
    bundler.onResolve({ filter: /^shardloop$/ }, () => ({ path: ownModule("src/api/index") }));
  },
};

async function explain(error: unknown): Promise<never> {
  if (!isRecord(error) || !Array.isArray(error.errors)) throw error;
  const complaints = await formatMessages(error.errors as Message[], { kind: "error", color: false });
  throw new UsageError(
    "BUNDLE_FAILED",
    `The handlers cannot be bundled for Lambda. They may import only JavaScript, TypeScript and JSON.\n${complaints.join("").trim()}`,
  );
}

/** One function's code, with the config and only the handlers that it lists. */
export async function bundleFunction(installation: Installation, kind: FunctionKind): Promise<Bundle> {
  const contents = entrySource(installation, kind);
  const entry: Plugin = {
    name: "entry",
    setup(bundler) {
      bundler.onResolve({ filter: /^shardloop:entry$/ }, () => ({ path: kind, namespace: "entry" }));
      bundler.onLoad({ filter: /^/, namespace: "entry" }, () => ({
        contents,
        resolveDir: packageFile(""),
      }));
    },
  };
  const { outputFiles } = await build({
    entryPoints: { index: "shardloop:entry" },
    absWorkingDir: packageFile(""),
    outdir: kind,
    outExtension: { ".js": ".mjs" },
    write: false,
    bundle: true,
    format: "esm",
    // What is imported on demand, such as the SDK's other sources of credentials, stays out of a cold start.
    splitting: true,
    platform: "node",
    target: "node24",
    // The AWS SDK sheds what is unused only in its ESM build.
    mainFields: ["module", "main"],
    minify: true,
    // Errors are named after their classes.
    keepNames: true,
    banner: { js: REQUIRE },
    logLevel: "silent",
    plugins: [entry, oneApi, ...trims],
  }).catch(explain);
  return Object.fromEntries(outputFiles.map(({ path, contents }) => [basename(path), contents]));
}

/** The same bundle gives the same bytes, so that osls can skip a deploy that changes nothing. */
export function zipBundle(bundle: Bundle): Uint8Array {
  // Lambda runs as another user, so the files must be readable by all.
  const unixFile = { os: 3, attrs: 0o100644 * 0x10000 };
  return zipSync(bundle, { ...unixFile, mtime: new Date(2020, 0, 1) });
}
