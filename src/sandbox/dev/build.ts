import { type ChildProcess, fork } from "node:child_process";
import { messageOf, ShardloopError } from "../../base/errors.ts";
import type { BuildOptions, Failure, FromBuild, Loaded, ToBuild } from "./messages.ts";

export class BuildError extends ShardloopError {
  readonly inProject: boolean;
  readonly inFlags: boolean;

  constructor({ message, inProject, inFlags = false }: Failure) {
    super("BUILD_FAILED", message);
    this.inProject = inProject;
    this.inFlags = inFlags;
  }
}

/** The module that calls `serveBuild`, and its arguments. */
export interface BuildProgram {
  readonly module: URL;
  readonly args: readonly string[];
}

/** One version of the user's code, in a process of its own, so that its timers and endless loops end with it. */
export class Build {
  /** Resolves once the process is gone, for whatever reason. */
  readonly ended: Promise<BuildError>;
  readonly #child: ChildProcess;
  readonly #waiting: Promise<unknown>;

  constructor({ module, args }: BuildProgram) {
    const child = fork(module, args, { stdio: ["ignore", "inherit", "inherit", "ipc"] });
    this.#child = child;
    const kill = (): boolean => child.kill("SIGKILL");
    process.once("exit", kill);
    let failure: Failure | undefined;
    void this.#next("failed").then((message) => {
      failure = message;
    });
    this.#waiting = this.#next("waiting");
    this.ended = new Promise((resolve) => {
      const end = (why: string): void => {
        process.off("exit", kill);
        resolve(
          new BuildError(failure ?? { message: `The handlers' process ended: ${why}.`, inProject: true }),
        );
      };
      child.once("error", (error) => end(messageOf(error)));
      child.once("close", (code, signal) => end(signal ?? `exit code ${code}`));
    });
  }

  /** Compiles and checks the project, without touching the store. `onFile` hears of each file to watch. */
  async load(options: BuildOptions, onFile: (path: string, stamp: string) => void): Promise<Loaded> {
    this.#child.on("message", (message: FromBuild) => {
      if (message.type === "file") onFile(message.path, message.stamp);
    });
    await this.#unlessEnded(this.#waiting);
    this.#send({ type: "load", options });
    return this.#unlessEnded(this.#next("loaded"));
  }

  async start(): Promise<void> {
    this.#send({ type: "start" });
    await this.#unlessEnded(this.#next("started"));
  }

  /** Lets the reconciles under way finish, for so long. After that it is a crash, which the engine makes good. */
  async stop(graceMs: number): Promise<void> {
    this.#send({ type: "stop" });
    const timer = setTimeout(() => this.#child.kill("SIGKILL"), graceMs);
    await this.ended;
    clearTimeout(timer);
  }

  #send(message: ToBuild): void {
    // `ended` tells of a process that no longer listens.
    this.#child.send(message, () => {});
  }

  #next<Type extends FromBuild["type"]>(type: Type): Promise<FromBuild & { type: Type }> {
    return new Promise((resolve) =>
      this.#child.on("message", (message: FromBuild) => {
        if (message?.type === type) resolve(message as FromBuild & { type: Type });
      }),
    );
  }

  #unlessEnded<T>(work: Promise<T>): Promise<T> {
    return Promise.race([work, this.ended.then((error) => Promise.reject(error))]);
  }
}
