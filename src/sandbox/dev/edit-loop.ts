import { dirname, resolve } from "node:path";
import { unlessAborted } from "../../base/abort.ts";
import { sleep, systemClock } from "../../base/clock.ts";
import { messageOf, UsageError } from "../../base/errors.ts";
import type { Manifest } from "../../kube/objects.ts";
import { Build, BuildError, type BuildProgram } from "./build.ts";
import type { BuildOptions, Loaded } from "./messages.ts";
import { changedFiles, restamp, type Stamps } from "./stamps.ts";

const POLL_MS = 100;
/** An editor may save in several steps, and a formatter may follow it. */
const QUIET_MS = 40;
const RELOAD_GRACE_MS = 750;
const EXIT_GRACE_MS = 30_000;

export interface EditLoopOptions {
  readonly build: BuildOptions;
  readonly program: BuildProgram;
  /** Called before a build takes over. If it rejects, the last good one stays. */
  installCrds?(crds: readonly Manifest[]): Promise<unknown>;
  /** A build is about to start. `changed` is empty the first time. */
  onLoaded(loaded: Loaded, changed: readonly string[]): void;
  onError(message: string, isStillRunning: boolean): void;
}

/** Runs the project, and replaces it with a new build whenever one of its files is saved. */
export class EditLoop {
  readonly #options: EditLoopOptions;
  #stamps: Stamps = new Map();
  /** Started ahead, since Node takes longer to load shardloop than shardloop takes to load a handler. */
  #spare: Build | undefined;
  #running: Build | undefined;
  #hasRun = false;

  constructor(options: EditLoopOptions) {
    this.#options = options;
  }

  /** Until the signal. It rejects only if the first build fails for a reason that no edit can mend. */
  async run(stop: AbortSignal): Promise<void> {
    try {
      for (let changed: string[] = []; !stop.aborted; ) {
        const config = resolve(this.#options.build.config);
        // An install changes package.json, and may mend an import.
        const beside = ["package.json", "tsconfig.json"].map((name) => resolve(dirname(config), name));
        this.#stamps = restamp([config, ...beside]);
        const outdated = new AbortController();
        const reloading = this.#reload(changed, outdated.signal);
        const saved = this.#nextSave(stop, outdated.signal);
        try {
          changed = await Promise.race([saved, reloading.then(() => saved)]);
        } finally {
          outdated.abort();
        }
        await reloading;
      }
    } finally {
      await Promise.all([this.#spare?.stop(0), this.#stopRunning(EXIT_GRACE_MS)]);
    }
  }

  async #nextSave(stop: AbortSignal, outdated: AbortSignal): Promise<string[]> {
    let changed: string[] = [];
    while (changed.length === 0 && !stop.aborted && !outdated.aborted) {
      await sleep(systemClock, POLL_MS, stop);
      changed = changedFiles(this.#stamps);
    }
    for (let isQuiet = false; !isQuiet && !stop.aborted; ) {
      const before = restamp(changed);
      await sleep(systemClock, QUIET_MS, stop);
      isQuiet = changedFiles(before).length === 0;
    }
    return changed;
  }

  async #reload(changed: readonly string[], outdated: AbortSignal): Promise<void> {
    const { build: options, program, installCrds, onLoaded, onError } = this.#options;
    const build = this.#spare ?? new Build(program);
    this.#spare = undefined;
    const stamps = this.#stamps;
    try {
      const loading = build.load(options, (path, stamp) => stamps.has(path) || stamps.set(path, stamp));
      const loaded = await unlessAborted(loading, outdated);
      await installCrds?.(loaded.crds);
      await this.#stopRunning(RELOAD_GRACE_MS);
      onLoaded(loaded, changed);
      await unlessAborted(build.start(), outdated);
      this.#running = build;
      this.#hasRun = true;
      void build.ended.then(({ message }) => {
        if (this.#running !== build) return;
        this.#running = undefined;
        onError(message, false);
      });
    } catch (error) {
      await build.stop(0);
      if (outdated.aborted) return;
      if (error instanceof BuildError && !error.inProject && !this.#hasRun)
        throw error.inFlags ? new UsageError(error.code, error.message) : error;
      onError(messageOf(error), this.#running !== undefined);
    }
    this.#spare = new Build(program);
  }

  async #stopRunning(graceMs: number): Promise<void> {
    const running = this.#running;
    this.#running = undefined;
    await running?.stop(graceMs);
  }
}
