// Node spends longer on finding and compiling a command's 400 modules than on running them. So the build joins
// them into one script (scripts/bundle-cli.js), and keeps V8's bytecode for it.
import { existsSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { fileURLToPath } from "node:url";
import { Script } from "node:vm";

/** The modules in this folder that start a process. */
export type Entry = "main" | "dev-build";

export const SCRIPT_FILE: string = fileURLToPath(new URL("../../cli/bundle.js", import.meta.url));

/** Any other Node compiles the script for itself, and so does this one when it is given V8 flags. */
export const BYTECODE_FILE: string = `${SCRIPT_FILE}.${process.version}-${process.platform}-${process.arch}.bytecode`;

export function compileBundle(): Script {
  return new Script(readFileSync(SCRIPT_FILE, "utf8"), {
    filename: SCRIPT_FILE,
    cachedData: existsSync(BYTECODE_FILE) ? readFileSync(BYTECODE_FILE) : undefined,
  });
}

export function runBundle(entry: Entry): Promise<void> {
  const start = compileBundle().runInThisContext();
  // A script has no require, import() or import.meta of its own.
  return start(entry, createRequire(import.meta.url), (url: string) => import(url), import.meta.url);
}
