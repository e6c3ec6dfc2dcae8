import { type Diagnostic, type PreflightContext, TerminalError } from "../api/handler.ts";
import { unlessAborted } from "../base/abort.ts";
import { UsageError } from "../base/errors.ts";
import type { Cluster } from "../kube/cluster.ts";
import type { ActiveHandler, Settings } from "./settings.ts";

export const HANDLER_REFUSES = "HANDLER_REFUSES";

const PASS_KEEP_MS = 600_000;

type Where = Pick<Settings, "clusterName" | "clusterLabels">;

/** What the handler's `preflight` finds. It rejects if that cannot tell. */
export async function preflight(
  { definition, options }: ActiveHandler,
  { clusterName, clusterLabels }: Where,
  cluster: PreflightContext["cluster"] | Cluster,
  signal: AbortSignal = new AbortController().signal,
): Promise<readonly Diagnostic[]> {
  const found = definition.preflight?.({
    cluster: {
      discover: (resource) => cluster.discover(resource, { signal }),
      serverVersion: () => cluster.serverVersion({ signal }),
    },
    clusterName,
    clusterLabels: { ...clusterLabels },
    options,
    signal,
  });
  return [...((await unlessAborted(Promise.resolve(found), signal)) ?? [])];
}

export function describeRefusal({ definition }: ActiveHandler, found: readonly Diagnostic[]): string {
  const sentences = found.flatMap(({ problem, remedy }) => [problem, remedy]);
  return `${definition.name} cannot run on this cluster. ${sentences.map((one) => one.replace(/\.?$/, ".")).join(" ")}`;
}

interface Reconciling {
  readonly handler: ActiveHandler;
  readonly settings: Where;
  readonly shared: PreflightContext["cluster"];
  readonly signal: AbortSignal;
  readonly now: number;
}

/** When each handler last passed, by the reads that one cluster's reconciles share. */
const passes = new WeakMap<object, Map<ActiveHandler, number>>();

/** For each reconcile, since a function has no start, and a start may have been unable to tell. */
export async function requirePreflight({
  handler,
  settings,
  shared,
  signal,
  now,
}: Reconciling): Promise<void> {
  const passed = passes.get(shared) ?? new Map<ActiveHandler, number>();
  passes.set(shared, passed);
  if (now - (passed.get(handler) ?? Number.NEGATIVE_INFINITY) < PASS_KEEP_MS) return;
  const found = await preflight(handler, settings, shared, signal);
  if (found.length > 0) throw new TerminalError(describeRefusal(handler, found));
  passed.set(handler, now);
}

/** Why not to start on this cluster. A preflight that fails or is cut short refuses nothing. */
export async function refusalToStart(
  settings: Settings,
  cluster: Cluster,
  signal: AbortSignal,
): Promise<UsageError | undefined> {
  const refusals = await Promise.all(
    settings.handlers.map(async (handler) => {
      const found = await preflight(handler, settings, cluster, signal).catch(() => []);
      return found.length > 0 ? [describeRefusal(handler, found)] : [];
    }),
  );
  const message = refusals.flat().join(" ");
  return message === "" ? undefined : new UsageError(HANDLER_REFUSES, message);
}
