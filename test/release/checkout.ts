import { execFile } from "node:child_process";
import { readdirSync, readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { SHORT_LIVED } from "../support/node-flags.ts";

/** Set by record.ts. */
export const isRecording = process.env.RECORD_CHECKOUT !== undefined;

/** The built package that is examined: this one, or the one that is being recorded. */
export const checkout = resolve(process.env.RECORD_CHECKOUT ?? join(import.meta.dirname, "..", ".."));

export const packageJson = JSON.parse(readFileSync(join(checkout, "package.json"), "utf8"));

/** The versions that have a folder of data here. */
export const releases: string[] = isRecording
  ? [packageJson.version]
  : readdirSync(import.meta.dirname).filter((name) => /^\d+\.\d+\.\d+$/.test(name));

export function dataFile(release: string, name: string): string {
  return join(import.meta.dirname, release, name);
}

export function importBuilt(path: string): Promise<any> {
  return import(pathToFileURL(join(checkout, path)).href);
}

export interface Place {
  readonly cwd?: string;
  readonly env?: Readonly<Record<string, string>>;
}

/** Has nothing that could lead to a real cluster or account. */
export const isolatedEnv = {
  PATH: process.env.PATH,
  KUBECONFIG: "/nonexistent/kubeconfig",
  AWS_ENDPOINT_URL: "http://127.0.0.1:1",
  AWS_ACCESS_KEY_ID: "testing",
  AWS_SECRET_ACCESS_KEY: "testing",
  AWS_EC2_METADATA_DISABLED: "true",
};

/** Starts the checkout's command. */
export function start(args: readonly string[], { cwd, env }: Place = {}) {
  const command = [...SHORT_LIVED, join(checkout, packageJson.bin.shardloop), ...args];
  const child = execFile(process.execPath, command, { cwd, env: { ...isolatedEnv, ...env } });
  child.stdin!.end();
  const printed = { stdout: "", stderr: "" };
  for (const stream of ["stdout", "stderr"] as const) {
    child[stream]!.on("data", (text) => {
      printed[stream] += text;
    });
  }
  const exited = new Promise<typeof printed & { code: number | null }>((done) =>
    child.once("close", (code) => done({ code, ...printed })),
  );
  return { child, printed, exited };
}

export function run(args: readonly string[], place?: Place) {
  return start(args, place).exited;
}
