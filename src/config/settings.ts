import * as z from "zod";
import { compilePattern } from "../../events/pattern.ts";
import { type Admission, isPolicy } from "../api/admission.ts";
import { byOptions } from "../api/declarations.ts";
import type { Handler } from "../api/handler.ts";
import { messageOf, UsageError } from "../base/errors.ts";
import type { ActiveHandler, Mode, Settings } from "../engine/index.ts";
import { parseSelector } from "../kube/selector.ts";
import { isFleet } from "./fleet.ts";
import { OWN_NAMESPACE } from "./forwarder.ts";
import { hooksOf } from "./hooks.ts";
import { ConfigError, check, type Problem, suggest } from "./problems.ts";
import type { Config } from "./schema.ts";

const DEFAULT_CONCURRENCY = 32;
/** By default the fleet may delete as much as this many of its clusters. */
const CLUSTERS_IN_FLEET_BUDGET = 5;
const RULE_KEYS = ["pattern", "objects", "affects"];

/** Each handler under its key in the config: a built-in name, or a path as it is written there. */
export type Definitions = Readonly<
  Record<string, (Handler | Admission) & Pick<ActiveHandler, "codeFingerprint">>
>;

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

function hookProblems(key: string, definition: Handler | Admission, options: unknown): Problem[] {
  try {
    hooksOf(definition, options, "observe");
    return [];
  } catch (error) {
    const where = isPolicy(definition) ? "" : "In admission: ";
    return [{ path: ["handlers", key], message: where + messageOf(error) }];
  }
}

/** Checks one handler's section, less the key `mode`, against its schema, and the patterns that it leads to. */
export function checkOptions(
  key: string,
  handler: Handler | Admission,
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
    const ofEvents = isPolicy(handler) ? [] : outsideEventProblems(key, handler, checked.value);
    return { ...checked, problems: [...ofEvents, ...hookProblems(key, handler, checked.value)] };
  } catch (error) {
    const message = `The handler's options schema threw: ${messageOf(error)}. Make it report an issue instead`;
    return { value: undefined, problems: [{ path: at, message }] };
  }
}

/** A mistyped name would leave its handler on the shared budget. */
export function strayLimits(config: Config, definitions: readonly (Handler | Admission)[]): Problem[] {
  const names = definitions.map(({ name }) => name);
  return Object.keys(config.limits.handlers ?? {})
    .filter((name) => !names.includes(name))
    .map((name) => ({
      path: ["limits", "handlers", name],
      message: `No listed handler has this name. ${suggest(name, names)}`,
    }));
}

type Listed = Omit<ActiveHandler, "definition"> & { readonly definition: Handler | Admission };

function activate(config: Config, definitions: Definitions, ceiling: Mode): Listed[] {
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
      ...(clusterSelector && {
        clusterSelector: parseSelector(clusterSelector),
        clusterSelectorText: clusterSelector,
      }),
      definition,
      codeFingerprint,
      options,
      rawOptions,
      mode: ceiling === "observe" ? ceiling : mode,
    };
  });
}

function admissionSettings(config: Config, listed: readonly Listed[]): Pick<Settings, "admission"> {
  const hooks = listed.flatMap(
    ({ definition, options, rawOptions, mode, clusterSelector, clusterSelectorText }) =>
      hooksOf(definition, options, mode).map((hook) => ({
        ...hook,
        rawOptions,
        clusterSelector,
        clusterSelectorText,
      })),
  );
  if (hooks.length === 0) return {};
  const { url, failurePolicy, exemptNamespaces } = config.admission;
  // A hook must never stand between its own pods and the cluster.
  const exempt = new Set(["kube-system", OWN_NAMESPACE, config.run.namespace, ...exemptNamespaces]);
  return {
    admission: { hooks, url: url?.replace(/\/+$/, ""), failurePolicy, exemptNamespaces: [...exempt] },
  };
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
  const listed = activate(config, definitions, overrides.dryRun ? "observe" : config.mode);
  return {
    clusterName: config.cluster.name,
    ...(isFleet(config) && { fleet: fleetOf(config) }),
    handlers: listed.filter((one): one is ActiveHandler => !isPolicy(one.definition)),
    ...admissionSettings(config, listed),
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
