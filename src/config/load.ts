import { dirname, resolve } from "node:path";
import { isRecord } from "../base/json.ts";
import { BUILT_IN_HANDLERS } from "../handlers/index.ts";
import { parseConfigText } from "./document.ts";
import { readConfigText } from "./file.ts";
import { fleetProblems, withAbsolutePaths } from "./fleet.ts";
import { type LoadedHandler, loadHandlers } from "./handlers.ts";
import { MAX_HANDLERS } from "./limits.ts";
import { ConfigError, check, type Problem } from "./problems.ts";
import { type Config, configSchema, sectionOf } from "./schema.ts";
import { checkOptions, type Definitions, strayLimits } from "./settings.ts";
import { unknownKeyWarnings } from "./unknown-keys.ts";

export interface LoadedConfig {
  /** The file's absolute path. */
  readonly path: string;
  /** The file as JSON, with anchors expanded and `x-*` keys gone. `configSchema` parses it to `config`. */
  readonly raw: Readonly<Record<string, unknown>>;
  readonly config: Config;
  readonly handlers: readonly LoadedHandler[];
  /** For `toSettings`. */
  readonly definitions: Definitions;
}

export interface LoadOptions {
  /** Given this, a handler that cannot be loaded or has wrong options is left out, rather than refused. */
  readonly onBrokenHandlers?: (error: ConfigError) => void;
  /** Told of each file that a handler is compiled from, before it is read, and of those looked for in vain. */
  readonly onFile?: (path: string) => void;
  /** Told of what looks like a mistake in a handler, and does not stop it from loading. */
  readonly onWarning?: (message: string) => void;
}

/** `x-*` keys hold anchors, and `$schema` is for editors. */
function withoutExtensions(root: Record<string, unknown>): Record<string, unknown> {
  return Object.fromEntries(
    Object.entries(root).filter(([key]) => !key.startsWith("x-") && key !== "$schema"),
  );
}

function homeOf(key: string): string | undefined {
  return BUILT_IN_HANDLERS.includes(key) ? "handlers" : sectionOf(key);
}

function optionProblems({ key, definition }: LoadedHandler, section: unknown): Problem[] {
  // The config's own schema reports a section that is no mapping.
  if (section !== null && !isRecord(section)) return [];
  const { mode: _mode, ...rawOptions } = section ?? {};
  return checkOptions(key, definition, rawOptions).problems;
}

/** Reads and checks a config, and loads its handlers. One ConfigError reports every mistake. */
export async function loadConfig(
  file: string,
  { onBrokenHandlers, onFile, onWarning }: LoadOptions = {},
): Promise<LoadedConfig> {
  const document = parseConfigText(file, await readConfigText(file));
  const refusal = (problems: readonly Problem[]): ConfigError =>
    new ConfigError(
      file,
      problems.map((problem) => ({ position: document.locate(problem.path), ...problem })),
    );
  const root = document.value ?? {};
  if (!isRecord(root)) {
    throw refusal([
      { path: [], message: 'A config is keys with values. Start with "handlers: { hpa-cleanup: {} }"' },
    ]);
  }

  const path = resolve(file);
  const raw = withoutExtensions(root);
  const sections = isRecord(raw.handlers) ? raw.handlers : {};
  const { value: config, problems: mistakes } = check(configSchema, raw, { homeOf });
  const { handlers, problems: unloaded } = await loadHandlers(
    Object.keys(sections).slice(0, MAX_HANDLERS),
    dirname(path),
    onFile,
  );
  for (const warning of handlers.flatMap(({ definition }) => unknownKeyWarnings(definition)))
    onWarning?.(warning);
  // A handler that did not load has no name to compare with.
  const stray =
    config && unloaded.length === 0
      ? strayLimits(
          config,
          handlers.map(({ definition }) => definition),
        )
      : [];
  const general = [...document.problems, ...mistakes, ...(config ? fleetProblems(config) : []), ...stray];
  const broken = [
    ...unloaded,
    ...handlers.flatMap((handler) => optionProblems(handler, sections[handler.key])),
  ];
  if (config === undefined || general.length > 0) throw refusal([...general, ...broken]);
  if (broken.length > 0) {
    if (onBrokenHandlers === undefined) throw refusal(broken);
    onBrokenHandlers(refusal(broken));
  }
  const sound = handlers.filter(({ key }) => !broken.some((problem) => problem.path[1] === key));
  const definitions = Object.fromEntries(
    sound.map(({ key, definition, codeFingerprint }) => [key, { ...definition, codeFingerprint }]),
  );
  const kept = Object.entries(config.handlers).filter(([key]) => Object.hasOwn(definitions, key));
  return {
    path,
    raw,
    config: {
      ...config,
      ...(config.clusters && { clusters: withAbsolutePaths(config.clusters, dirname(path)) }),
      handlers: Object.fromEntries(kept),
    },
    handlers: sound,
    definitions,
  };
}
