import { type ChildProcess, spawn } from "node:child_process";
import { randomUUID } from "node:crypto";
import { createInterface } from "node:readline";

// As much of Lambda's Node runtime as a handler can tell. It ends with its parent.
const RUNTIME = `
process.on("disconnect", () => process.exit());
const [, file, name] = /^(.*)\\.([^.]+)$/.exec(process.env._HANDLER);
const { existsSync, readFileSync } = await import("node:fs");
const { pathToFileURL } = await import("node:url");
const path = [".js", ".mjs", ".cjs"].map((ending) => file + ending).find(existsSync);
const importedAt = performance.now();
const handler = (await import(pathToFileURL(path)))[name];
const importMs = performance.now() - importedAt;
if (handler.length > 2) throw new Error("Node 24 on Lambda refuses a handler that takes a callback");
// On Linux maxRSS starts at the size of the parent process.
const peakKb = () => process.platform === "linux"
  ? Number(/VmHWM:\\s*(\\d+)/.exec(readFileSync("/proc/self/status", "utf8"))[1])
  : process.resourceUsage().maxRSS;
process.on("message", async ({ event, awsRequestId, timeoutMs }) => {
  const start = performance.now();
  const cpuBefore = process.cpuUsage();
  const getRemainingTimeInMillis = () => Math.floor(start + timeoutMs - performance.now());
  const context = { awsRequestId, functionName: process.env.AWS_LAMBDA_FUNCTION_NAME, getRemainingTimeInMillis };
  const outcome = await Promise.resolve()
    .then(() => handler(event, context))
    .then((result) => ({ result }), (error) => ({ error: String(error?.message ?? error) }));
  const durationMs = performance.now() - start;
  const { user, system } = process.cpuUsage(cpuBefore);
  const cpuMs = (user + system) / 1000;
  process.send({ ...outcome, durationMs, cpuMs, maxMemoryMb: peakKb() / 1024 });
});
process.send({ importMs });
`;

/** What runs a bundle. Its process sends a message once it is ready, and answers each that it gets. */
export interface InstanceRuntime {
  command(node: string, flags: readonly string[]): readonly [string, ...string[]];
  /** Whether an idle instance is suspended. It must then end by other means when its input does. */
  readonly freezes: boolean;
}

const PLAIN_RUNTIME: InstanceRuntime = {
  command: (node, flags) => [node, ...flags, "--input-type=module", "--eval", RUNTIME],
  freezes: false,
};

export interface FunctionSpec {
  readonly name: string;
  /** The path of Node 24. */
  readonly node: string;
  /** The unzipped bundle. */
  readonly directory: string;
  /** Such as `index.handler`. */
  readonly handler: string;
  /** The whole environment: nothing is inherited. */
  readonly env: Readonly<Record<string, string>>;
  readonly timeoutMs: number;
  readonly memoryMb: number;
  /** Default: a small one that freezes nothing. */
  readonly runtime?: InstanceRuntime;
}

export interface Invocation {
  readonly result?: unknown;
  /** Set if the handler threw, timed out or lost its process. */
  readonly error?: string;
  readonly durationMs?: number;
  readonly cpuMs?: number;
  readonly maxMemoryMb?: number;
  /** On a cold start: how long the bundle took to import. */
  readonly importMs?: number;
}

/** The instance's next message, or an error when it ends first. */
function nextMessage(instance: ChildProcess): Promise<Invocation> {
  return new Promise((resolve) => {
    const settle = (message: Invocation): void => {
      instance.off("message", settle).off("close", ended);
      resolve(message);
    };
    const ended = (code: number | null, signal: string | null): void =>
      settle({ error: `The runtime exited (${signal ?? code})` });
    instance.on("message", settle).on("close", ended);
  });
}

/**
 * Runs a bundle as Lambda does: one process for each invocation at a time, reused while it lives, and
 * killed at the timeout. Of the memory, it limits only the heap.
 */
export class LocalFunction {
  readonly spec: FunctionSpec;
  /** Output and finished invocations, oldest first. Only the latest 10,000 or so of each are kept. */
  readonly lines: string[] = [];
  readonly invocations: Invocation[] = [];
  onLine: (line: string) => void = () => {};
  readonly #instances = new Set<ChildProcess>();
  readonly #idle = new Set<ChildProcess>();

  constructor(spec: FunctionSpec) {
    this.spec = spec;
  }

  /** The processes that are running or idle. */
  get instances(): ReadonlySet<ChildProcess> {
    return this.#instances;
  }

  /** The lines that are JSON: logs and embedded metrics. */
  get records(): Record<string, unknown>[] {
    return this.lines.filter((line) => line.startsWith("{")).map((line) => JSON.parse(line));
  }

  /** Never rejects. */
  async invoke(event: unknown, timeoutMs: number = this.spec.timeoutMs): Promise<Invocation> {
    const freezes = this.spec.runtime?.freezes;
    const [warm] = this.#idle;
    const instance = warm ?? this.#start();
    this.#idle.delete(instance);
    let invocation: Invocation = warm ? {} : await nextMessage(instance);
    let timedOut = false;
    if (invocation.error === undefined) {
      const timeout = setTimeout(() => {
        timedOut = instance.kill("SIGKILL");
      }, timeoutMs);
      instance.send({ event, awsRequestId: randomUUID(), timeoutMs }, () => {});
      if (freezes) instance.kill("SIGCONT");
      invocation = { ...invocation, ...(await nextMessage(instance)) };
      clearTimeout(timeout);
    }
    if (instance.connected && !timedOut) {
      this.#idle.add(instance);
      if (freezes) instance.kill("SIGSTOP");
    }
    keep(this.invocations, invocation);
    return invocation;
  }

  /** Ends every instance at once, as a crash would. The next invocation starts cold. */
  async kill(): Promise<void> {
    this.#idle.clear();
    await Promise.all(
      [...this.#instances].map(
        (instance) => new Promise((gone) => instance.once("close", gone).kill("SIGKILL")),
      ),
    );
  }

  #print(line: string): void {
    keep(this.lines, line);
    this.onLine(line);
  }

  #start(): ChildProcess {
    const { name, node, directory, handler, env, memoryMb, runtime = PLAIN_RUNTIME } = this.spec;
    // Lambda's bootstrap gives a tenth of the memory to the young generation, and the rest to the old.
    const young = Math.floor(memoryMb / 10);
    const heap = [
      `--max-semi-space-size=${Math.floor(young / 2)}`,
      `--max-old-space-size=${memoryMb - young}`,
    ];
    const [program, ...args] = runtime.command(node, heap);
    const instance = spawn(program, args, {
      cwd: directory,
      // So that Ctrl-C reaches only the parent, which stops things in order.
      detached: true,
      stdio: ["pipe", "pipe", "pipe", "ipc"],
      env: {
        ...env,
        _HANDLER: handler,
        AWS_LAMBDA_FUNCTION_NAME: name,
        AWS_LAMBDA_FUNCTION_MEMORY_SIZE: String(memoryMb),
        LAMBDA_TASK_ROOT: directory,
      },
    });
    for (const input of [instance.stdout, instance.stderr]) {
      if (input) createInterface({ input }).on("line", (line) => this.#print(line));
    }
    this.#instances.add(instance);
    return instance
      .on("error", (error) => this.#print(error.message))
      .on("exit", () => this.#idle.delete(instance))
      .on("close", () => this.#instances.delete(instance));
  }
}

function keep<T>(history: T[], entry: T): void {
  if (history.push(entry) > 11_000) history.splice(0, 1000);
}
