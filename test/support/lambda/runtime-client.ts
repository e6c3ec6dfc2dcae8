import { execFile } from "node:child_process";
import { mkdir } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { extract } from "tar";
import { cacheEntry, installOnce } from "../../../src/testing/programs/cache.ts";

// Not in package.json, where every `npm ci` would run its install script and compile curl.
const PACKAGE = "aws-lambda-ric@4.0.2";
const INTEGRITY =
  "sha512-FE5Vskx7mYNnqAnWWJXUOsLp2VGgdsJsCoRLFTa8L4Yk0QVtArqR8q58yPA++QC1a73ZWJXBQ2AH31nIAv7NOQ==";

/** The path of the JavaScript of AWS's runtime client, which is one file. It is fetched into the cache once. */
export async function findRuntimeClient(): Promise<string> {
  const entry = cacheEntry(process.env, "lambda-runtime-client", INTEGRITY);
  await installOnce(entry, undefined, async (cwd) => {
    await mkdir(cwd, { recursive: true });
    const args = ["pack", PACKAGE, "--ignore-scripts", "--json", "--pack-destination", cwd];
    // In the project, so that a registry in its .npmrc counts too.
    const { stdout } = await promisify(execFile)("npm", args, { cwd: join(import.meta.dirname, "../../..") });
    const [{ filename, integrity }] = JSON.parse(stdout);
    if (integrity !== INTEGRITY) throw new Error(`The registry's ${PACKAGE} has the digest ${integrity}.`);
    await extract({ file: join(cwd, filename), cwd, strip: 1 }, ["package/index.mjs"]);
  });
  return join(entry, "index.mjs");
}
