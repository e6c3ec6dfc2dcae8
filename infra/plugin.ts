import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { ShardloopError } from "../src/base/errors.ts";
import { printableLines } from "../src/base/printable.ts";
import { bundleFunction, zipBundle } from "./bundle.ts";
import { type Installation, loadInstallation } from "./installation.ts";
import { artifactPath, functionDefinition, stackFunctions } from "./template/functions.ts";
import { checkSize, completeTemplate, makeRoom, type Template } from "./template/index.ts";

/** The part of osls that the plugin uses. */
interface Serverless {
  readonly serviceDir: string;
  readonly processedInput: { readonly isHelpRequest: boolean };
  readonly classes: { readonly Error: new (message: string, code: string) => Error };
  readonly service: { readonly provider: { readonly compiledCloudFormationTemplate: Template } };
  extendConfiguration(path: readonly string[], value: unknown): void;
}

interface Flags {
  readonly stage?: string;
  readonly region?: string;
}

/** The osls plugin that turns a config into functions, resources and zips. */
export class StackPlugin {
  readonly hooks = {
    "before:package:createDeploymentArtifacts": this.#step((installation) => this.#bundle(installation)),
    "before:package:function:package": this.#step((installation) => this.#bundle(installation)),
    // Before osls merges the `resources` of serverless.yml, so that those can extend ours.
    "before:package:finalize": this.#step((installation) => completeTemplate(this.#template, installation)),
    "before:aws:package:finalize:saveServiceState": this.#step((installation) => {
      const warning = makeRoom(this.#template, installation);
      checkSize(this.#template, installation);
      if (warning !== undefined) process.stderr.write(`Warning: ${warning}\n`);
    }),
  };

  readonly #serverless: Serverless;
  readonly #flags: Flags;
  #installation: Promise<Installation> | undefined;

  constructor(serverless: Serverless, flags: Flags) {
    this.#serverless = serverless;
    this.#flags = flags;
  }

  async asyncInit(): Promise<void> {
    if (this.#serverless.processedInput.isHelpRequest) return;
    await this.#step((installation) => this.#configure(installation))();
  }

  get #template(): Template {
    return this.#serverless.service.provider.compiledCloudFormationTemplate;
  }

  /** osls prints a stack trace for any error but its own. */
  #step(work: (installation: Installation) => void | Promise<void>): () => Promise<void> {
    return async () => {
      try {
        this.#installation ??= loadInstallation(
          process.env.SHARDLOOP_CONFIG || "shardloop.yaml",
          this.#flags,
        );
        await work(await this.#installation);
      } catch (error) {
        if (!(error instanceof ShardloopError)) throw error;
        throw new this.#serverless.classes.Error(printableLines(error.message), error.code);
      }
    };
  }

  #configure(installation: Installation): void {
    const { config, names, stage, region } = installation;
    const set = (path: string[], value: unknown): void => this.#serverless.extendConfiguration(path, value);
    set(["provider", "stage"], stage);
    set(["provider", "region"], region);
    set(["provider", "stackName"], names.stack);
    // In a deployment bucket that stacks share, a rollback must not find another cluster's template.
    set(["provider", "deploymentPrefix"], names.stack);
    for (const [key, value] of Object.entries(config.aws.tags)) set(["provider", "stackTags", key], value);
    for (const entry of stackFunctions(installation)) {
      const key = entry.id.charAt(0).toLowerCase() + entry.id.slice(1);
      set(["functions", key], functionDefinition(installation, entry));
    }
  }

  async #bundle(installation: Installation): Promise<void> {
    const kinds = new Set(stackFunctions(installation).map(({ kind }) => kind));
    await Promise.all(
      [...kinds].map(async (kind) => {
        const zip = zipBundle(await bundleFunction(installation, kind));
        const path = join(this.#serverless.serviceDir, artifactPath(kind));
        await mkdir(dirname(path), { recursive: true });
        await writeFile(path, zip);
      }),
    );
  }
}
