import { stat } from "node:fs/promises";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { type Admission, defineAdmission, isPolicy } from "../api/admission.ts";
import { defineHandler, type Handler } from "../api/handler.ts";
import { isKind } from "../api/kind.ts";
import { messageOf } from "../base/errors.ts";
import { isRecord } from "../base/json.ts";
import { BUILT_IN_HANDLERS, builtInFolder, builtInModule } from "../handlers/index.ts";
import { codeFingerprint, ownModules } from "./code-fingerprint.ts";
import { containHandler } from "./contained-handler.ts";
import { nearest, type Problem } from "./problems.ts";
import { newOrigin, runAs } from "./stray-errors.ts";
import { throwSite, withThrowSites } from "./throw-site.ts";

export interface LoadedHandler {
  /** As written under `handlers`. */
  readonly key: string;
  /** The absolute path of the module whose default export is the definition. */
  readonly module: string;
  readonly builtIn: boolean;
  readonly definition: Handler | Admission;
  readonly codeFingerprint: string;
}

type OnFile = (path: string) => void;

const MODULE_FILE = /\.m?[jt]s$/;
const EXPORT_REMEDY = "End it with: export default defineHandler({ name, for, reconcile })";

export async function loadBuiltIn(name: string): Promise<LoadedHandler> {
  const module = builtInModule(name);
  const exported: { default: Handler } = await import(pathToFileURL(module).href);
  return {
    key: name,
    module,
    builtIn: true,
    definition: exported.default,
    codeFingerprint: await codeFingerprint(await ownModules(builtInFolder(name))),
  };
}

/** Nothing has type-checked a user's file, so the parts that everything relies on are checked here. */
function flawOf(exported: unknown): string | undefined {
  if (exported === undefined) return `The file has no default export. ${EXPORT_REMEDY}`;
  if (!isRecord(exported)) return `The default export is not a handler. ${EXPORT_REMEDY}`;
  const reviews = "mutate" in exported || "validate" in exported;
  if (typeof exported.reconcile !== "function" && (!reviews || "reconcile" in exported))
    return "The handler has no reconcile function. Add one";
  const kinds = [exported.for].flat();
  if (kinds.length === 0 || !kinds.every(isKind)) {
    return 'The handler\'s "for" is not a kind. Import one from "shardloop", or make one with defineKind';
  }
  const unchecked = (["options", "state"] as const).find((key) => {
    const schema = exported[key];
    return schema !== undefined && !(isRecord(schema) && typeof schema.safeParse === "function");
  });
  return unchecked && `The handler's "${unchecked}" is not a schema. Write it as z.strictObject({ … })`;
}

async function loadFromPath(
  key: string,
  directory: string,
  onFile?: OnFile,
): Promise<LoadedHandler | readonly string[]> {
  const module = resolve(directory, key);
  onFile?.(module);
  const found = await stat(module).catch(() => undefined);
  if (!found?.isFile()) return [`There is no file ${module}. Give the path from the config's folder`];
  const { CompileError, compileUserModule } = await import("./user-module.ts");
  let files: readonly string[] = [];
  try {
    const compiled = await compileUserModule(module, onFile);
    files = compiled.files;
    const code = await codeFingerprint(compiled.codeFiles);
    const origin = newOrigin(key, files);
    const exported = (await runAs(origin, compiled.load)).default;
    const flaw = flawOf(exported);
    if (flaw) return [flaw];
    const given = exported as Handler | Admission;
    const definition = isPolicy(given) ? defineAdmission(given) : defineHandler(given);
    return {
      key,
      module,
      builtIn: false,
      codeFingerprint: code,
      definition: containHandler(withThrowSites(definition, files), origin),
    };
  } catch (error) {
    if (error instanceof CompileError) return error.complaints;
    const site = throwSite(error, files);
    return [`${site ? `${site}: ` : ""}The file threw while it was loading: ${messageOf(error)}`];
  }
}

async function loadOne(
  key: string,
  directory: string,
  onFile?: OnFile,
): Promise<LoadedHandler | readonly string[]> {
  if (BUILT_IN_HANDLERS.includes(key)) return loadBuiltIn(key);
  if (MODULE_FILE.test(key)) return loadFromPath(key, directory, onFile);
  if (/[\\/]/.test(key)) return ["A handler's path ends in .ts, .mts, .js or .mjs. Name the file in full"];
  const guess = nearest(key, BUILT_IN_HANDLERS);
  return [
    guess === undefined
      ? `Unknown handler. Use ${BUILT_IN_HANDLERS.join(", ")}, or a path such as ./handlers/mine.ts`
      : `Unknown handler. Did you mean "${guess}"?`,
  ];
}

/** Loads what it can of the handlers that a config in `directory` lists, and says what is wrong with the rest. */
export async function loadHandlers(
  keys: readonly string[],
  directory: string,
  onFile?: OnFile,
): Promise<{ handlers: LoadedHandler[]; problems: Problem[] }> {
  const handlers: LoadedHandler[] = [];
  const problems: Problem[] = [];
  for (const key of keys) {
    const path = ["handlers", key];
    const loaded = await loadOne(key, directory, onFile);
    if (!("definition" in loaded)) {
      problems.push(...loaded.map((message) => ({ path, message })));
      continue;
    }
    const { name } = loaded.definition;
    const twin = handlers.find(({ definition }) => definition.name === name);
    if (twin !== undefined) {
      const message = `${twin.key} is named "${name}" too, and the two would share checkpoints. Rename or remove one`;
      problems.push({ path, message });
    }
    handlers.push(loaded);
  }
  return { handlers, problems };
}
