import * as z from "zod";
import { compilePattern } from "../../events/pattern.ts";
import { byOptions } from "../api/declarations.ts";
import type { Handler } from "../api/handler.ts";
import { messageOf, UsageError } from "../base/errors.ts";
import type { ActiveHandler, Mode, Settings } from "../engine/index.ts";
import { parseSelector } from "../kube/selector.ts";
import { isFleet } from "./fleet.ts";
import { ConfigError, check, type Problem, suggest } from "./problems.ts";
import type { Config } from "./schema.ts";

const DEFAULT_CONCURRENCY = 32;
/** By default the fleet may delete as much as this many of its clusters. */
const CLUSTERS_IN_FLEET_BUDGET = 5;
const RULE_KEYS = ["pattern", "objects", "affects"];

/** Each handler under its key in the config: a built-in name, or a path as it is written there. */
export type Definitions = Readonly<Record<string, Handler & Pick<ActiveHandler, "codeFingerprint">>>;

/** What the command line adds to the config. */
export interface Overrides {
  readonly dryRun?: boolean;
  readonly watchLabelSelector?: string;
}

/** A plain z.object would drop a mistyped key without a word. */
function refusingUnknownKeys(schema: z.ZodType): z.ZodType {
  return schema instanceof z.ZodObject && schema.def.catchall === undefined ? schema.strict() : schema;
}

function outsideEventProblems(key: string, { outsideEvents }: Handler, options: unknown): Problem[] {
  try {
    const rules = byOptions(outsideEvents, options);
    if (!Array.isArray(rules)) throw new TypeError("Write it as a list: [{ pattern, affects }]");
    for (const rule of rules) {
      compilePattern(rule?.pattern);
      // A mistyped function would make every event reconcile every object.
      const stray = Object.keys(rule).find((name) => !RULE_KEYS.includes(name));
      if (stray !== undefined) throw new TypeError(`Unknown key "${stray}". ${suggest(stray, RULE_KEYS)}`);
    }
    return [];
  } catch (error) {
    return [{ path: ["handlers", key], message: `In outsideEvents: ${messageOf(error)}` }];
  }
}

/** Checks one handler's section, less the key `mode`, against its schema, and the patterns that it leads to. */
export function checkOptions(
  key: string,
  handler: Handler,
  rawOptions: object,
): { value: unknown; problems: Problem[] } {
  const at = ["handlers", key];
  const schema = handler.options;
  const none = z.strictObject({}).transform(() => undefined);
  try {
    const checked = check(schema ? refusingUnknownKeys(schema) : none, rawOptions, {
      at,
      otherKeys: ["mode"],
    });
    if (checked.problems.length > 0) return checked;
    return { ...checked, problems: outsideEventProblems(key, handler, checked.value) };
  } catch (error) {
    const message = `The handler's options schema threw: ${messageOf(error)}. Make it report an issue instead`;
    return { value: undefined, problems: [{ path: at, message }] };
  }
}

/** A mistyped name would leave its handler on the shared budget. */
export function strayLimits(config: Config, definitions: readonly Handler[]): Problem[] {
  const names = definitions.map(({ name }) => name);
  return Object.keys(config.limits.handlers ?? {})
    .filter((name) => !names.includes(name))
    .map((name) => ({
      path: ["limits", "handlers", name],
      message: `No listed handler has this name. ${suggest(name, names)}`,
    }));
}

function activate(config: Config, definitions: Definitions, ceiling: Mode): ActiveHandler[] {
  return Object.entries(config.handlers).map(([key, { mode = ceiling, ...rawOptions }]) => {
    const loaded = Object.hasOwn(definitions, key) ? definitions[key] : undefined;
    if (loaded === undefined) {
      const message = "This handler was not loaded. Package and deploy again with the current config";
      throw new ConfigError("config", [{ path: ["handlers", key], message }]);
    }
    const { codeFingerprint, ...definition } = loaded;
    const { value: options, problems } = checkOptions(key, definition, rawOptions);
    if (problems.length > 0) throw new ConfigError("config", problems);
    const { clusterSelector, ...limits } =
      new Map(Object.entries(config.limits.handlers ?? {})).get(definition.name) ?? {};
    return {
      ...limits,
      ...(clusterSelector && { clusterSelector: parseSelector(clusterSelector) }),
      definition,
      codeFingerprint,
      options,
      rawOptions,
      mode: ceiling === "observe" ? ceiling : mode,
    };
  });
}

function watchSelector(text: string | undefined): Settings["watchSelector"] {
  if (text === undefined) return undefined;
  const selector = parseSelector(text);
  if (selector.length > 0) return { text, selector };
  // Most often an unset shell variable, which would make this process take every other one's objects.
  throw new UsageError(
    "SELECTOR_INVALID",
    "--watch-label-selector is empty. Give it a selector, or leave the flag out to watch every object.",
  );
}

function fleetOf({ cluster, clusters = [], discovery, limits }: Config): Settings["fleet"] {
  return {
    name: cluster.name,
    clusters,
    discovers: discovery !== undefined,
    deletesPerHour: limits.fleetDeletesPerHour ?? CLUSTERS_IN_FLEET_BUDGET * limits.deletesPerHour,
  };
}

export function toSettings(config: Config, definitions: Definitions, overrides: Overrides = {}): Settings {
  return {
    clusterName: config.cluster.name,
    ...(isFleet(config) && { fleet: fleetOf(config) }),
    handlers: activate(config, definitions, overrides.dryRun ? "observe" : config.mode),
    shards: config.shards.map(({ name, selector = "", concurrency = DEFAULT_CONCURRENCY }) => ({
      name,
      selectorText: selector,
      selector: parseSelector(selector),
      concurrency,
    })),
    namespaces: {
      // A name listed twice would be watched twice.
      include: config.namespaces.include && [...new Set(config.namespaces.include)],
      exclude: config.namespaces.exclude,
    },
    watchSelector: watchSelector(overrides.watchLabelSelector),
    deletesPerHour: config.limits.deletesPerHour,
    requestsPerSecond: config.limits.requestsPerSecond,
    reconcileTimeoutMs: config.limits.reconcileTimeout,
    resyncPeriodMs: config.resync.period,
    watchTimeoutMs: config.limits.watchTimeout,
  };
}
