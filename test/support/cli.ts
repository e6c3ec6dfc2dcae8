import { type ChildProcess, spawn } from "node:child_process";
import { homedir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { SHORT_LIVED } from "./node-flags.ts";

export const projectRoot = join(import.meta.dirname, "..", "..");

export interface CliOptions {
  /** Becomes KUBECONFIG. Without it the command finds no cluster at all. */
  kubeconfig?: string;
  cwd?: string;
  /** Undefined unsets a variable. */
  env?: NodeJS.ProcessEnv;
  input?: string | Uint8Array;
  /** Starts bin/shardloop.js, and not the same code joined into one script, which starts sooner. */
  asShipped?: boolean;
}

export interface CliResult {
  code: number | null;
  signal: NodeJS.Signals | null;
  stdout: string;
  stderr: string;
}

export interface RunningCli {
  readonly child: ChildProcess;
  /** What it has printed so far. */
  readonly stdout: string;
  readonly stderr: string;
  readonly exited: Promise<CliResult>;
  /** Default: SIGTERM. */
  stop(signal?: NodeJS.Signals): Promise<CliResult>;
}

/** The test's environment, less whatever would lead to the developer's own cluster or config. */
function isolatedEnv({ kubeconfig, env }: CliOptions): NodeJS.ProcessEnv {
  const inherited = Object.entries(process.env).filter(
    ([name]) =>
      !/^(KUBERNETES_|PG[A-Z]|SHARDLOOP_(?!CACHE$|ENVTEST_)|AWS_PROFILE$|FORCE_COLOR$|NO_COLOR$)/.test(name),
  );
  return { ...Object.fromEntries(inherited), KUBECONFIG: kubeconfig ?? "/nonexistent/kubeconfig", ...env };
}

/** For osls, whose HOME is a new folder. Without its cache it spends seconds on compiling its schema. */
export const OSLS_ENV = {
  SLS_SCHEMA_CACHE_BASE_DIR: homedir(),
  GOGC: process.env.GOGC,
  GOMAXPROCS: process.env.GOMAXPROCS,
};

function programFor({ asShipped, env }: CliOptions): string {
  // What NODE_OPTIONS preloads may watch the modules being loaded.
  return asShipped || env?.NODE_OPTIONS || !process.env.TEST_JOINED_CLI
    ? join(projectRoot, "bin", "shardloop.js")
    : join(import.meta.dirname, "joined-cli", "shardloop.js");
}

const running = new Set<ChildProcess>();
process.once("exit", () => {
  for (const child of running) child.kill("SIGKILL");
});

/** Starts the built command. One started in a test is killed with the test; stop others yourself. */
export function spawnCli(args: readonly string[], options: CliOptions = {}): RunningCli {
  const child = spawn(process.execPath, [...SHORT_LIVED, programFor(options), ...args], {
    cwd: options.cwd,
    env: isolatedEnv(options),
  });
  running.add(child);
  child.stdin.on("error", () => {}).end(options.input);
  const cli = {
    child,
    stdout: "",
    stderr: "",
    exited: new Promise<CliResult>((resolve, reject) => {
      child.once("error", reject).once("close", (code, signal) => {
        running.delete(child);
        resolve({ code, signal, stdout: cli.stdout, stderr: cli.stderr });
      });
    }),
    stop(signal: NodeJS.Signals = "SIGTERM"): Promise<CliResult> {
      child.kill(signal);
      return cli.exited;
    },
  };
  for (const stream of ["stdout", "stderr"] as const) {
    child[stream].setEncoding("utf8").on("data", (text: string) => {
      cli[stream] += text;
    });
  }
  try {
    onTestFinished(async () => void (await cli.stop("SIGKILL")));
  } catch {
    // Called from a hook, outside any test.
  }
  return cli;
}

/** Runs the built command to its end. A failure is a result, not an exception. */
export function runCli(args: readonly string[], options: CliOptions = {}): Promise<CliResult> {
  return spawnCli(args, options).exited;
}
