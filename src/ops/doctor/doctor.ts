import { describeObject } from "../../../events/request.ts";
import { byOptions, ownKinds } from "../../api/declarations.ts";
import type { Kind } from "../../api/kind.ts";
import { kindsServed } from "../../config/crd/kinds-served.ts";
import type { ActiveHandler, Settings, Store } from "../../engine/index.ts";
import {
  hasSlot,
  ownershipOf,
  ownSources,
  preflight,
  refTo,
  checkCluster as requireOwnCluster,
  slotsOf,
} from "../../engine/index.ts";
import { type Cluster, listPages } from "../../kube/cluster.ts";
import { KindNotServedError, VersionNotServedError } from "../../kube/errors.ts";
import { resourceName } from "../../kube/objects.ts";
import { engineGrants, handlerGrants, hookGrants } from "../grants.ts";
import { attempt, type Check, sample } from "./checks.ts";
import { checkObjects } from "./objects.ts";
import { checkGrants } from "./permissions.ts";
import { requireConnection } from "./preflight.ts";

export interface CheckTarget {
  readonly settings: Settings;
  readonly cluster: Cluster;
  /** With a store, it is checked to be this cluster's. */
  readonly store?: Store;
  readonly signal?: AbortSignal;
}

async function checkConnection({ cluster, signal }: CheckTarget): Promise<Check> {
  await requireConnection(cluster, signal);
  return { name: "connection", status: "ok", detail: `${cluster.server} accepts the credentials` };
}

/** Discovery gives only the preferred version, so any other is tried. */
async function isServed(
  kind: Kind,
  { cluster, signal }: CheckTarget,
): Promise<boolean | VersionNotServedError> {
  const served = await cluster.discover(kind, { signal });
  if (served === undefined || served.version === kind.version) return served !== undefined;
  return cluster.list(kind, { limit: 1, metadataOnly: true, signal }).then(
    () => true,
    (error) => (error instanceof VersionNotServedError ? error : !(error instanceof KindNotServedError)),
  );
}

async function checkKinds(name: string, handler: ActiveHandler, target: CheckTarget): Promise<Check> {
  const own = ownKinds(handler.definition);
  const watched = byOptions(handler.definition.watches, handler.options).flatMap(({ kind }) => kind ?? []);
  const kinds = [...own, ...watched];
  const served = await Promise.all(kinds.map((kind) => isServed(kind, target)));
  const otherVersions = served.find((answer) => answer instanceof VersionNotServedError);
  if (otherVersions !== undefined) throw otherVersions;
  const missing = kinds.filter((_, index) => !served[index]);
  const listed = (some: Kind[]): string =>
    [...new Set(some.map((kind) => `${resourceName(kind)} ${kind.version}`))].join(", ");
  if (missing.length === 0) return { name, status: "ok", detail: `The cluster serves ${listed(kinds)}` };
  const detail = `The cluster does not serve ${listed(missing)}`;
  const printed = kindsServed(target.settings).flatMap((kind) => (kind.crd ? resourceName(kind) : []));
  if (missing.some((kind) => printed.includes(resourceName(kind))))
    return { name, status: "failed", detail, remedy: 'Apply the output of "shardloop manifests".' };
  if (missing.some((kind) => own.includes(kind))) {
    const remedy =
      "Install the CustomResourceDefinition with that version, or take the handler out of the config.";
    return { name, status: "failed", detail, remedy };
  }
  const remedy = "Nothing, if you do not use it. Once it is installed, it is picked up without a restart.";
  return { name, status: "warning", detail, remedy };
}

async function checkShards(name: string, handler: ActiveHandler, target: CheckTarget): Promise<Check[]> {
  const { settings, cluster, signal } = target;
  const counts = new Map(settings.shards.map((shard) => [shard.name, 0]));
  // The check of the store reports one that cannot be read.
  const slots = await slotsOf(target.store, handler).catch(() => undefined);
  const unsharded: string[] = [];
  const overlapping: string[] = [];
  for (const { kind, namespace } of ownSources(settings, handler)) {
    try {
      for await (const { items } of listPages(cluster, kind, { namespace, metadataOnly: true, signal })) {
        for (const item of items) {
          const ref = refTo(kind, item.metadata);
          const ownership = ownershipOf(settings, handler, {
            ref,
            object: item,
            hasSlot: hasSlot(ref, slots),
          });
          if (!ownership.ours) continue;
          if (ownership.shard === undefined) unsharded.push(describeObject(ref));
          else counts.set(ownership.shard, (counts.get(ownership.shard) ?? 0) + 1);
          if (ownership.overlapping.length > 0) overlapping.push(describeObject(ref));
        }
      }
    } catch (error) {
      // The check of the kinds reports both.
      if (!(error instanceof KindNotServedError || error instanceof VersionNotServedError)) throw error;
    }
  }

  const checks: Check[] = [];
  if (unsharded.length > 0) {
    const remedy = "Relabel them, or add a last shard with no selector.";
    checks.push({ name, status: "failed", detail: `No shard matches ${sample(unsharded)}`, remedy });
  }
  if (overlapping.length > 0) {
    const remedy = "The first shard in the config takes each. If that is not intended, narrow the selectors.";
    checks.push({ name, status: "warning", detail: `Several shards match ${sample(overlapping)}`, remedy });
  }
  const spread = [...counts].map(([shard, count]) => `${count} in ${shard}`).join(", ");
  return checks.length > 0 ? checks : [{ name, status: "ok", detail: `Every object has one: ${spread}` }];
}

async function checkPreflight(name: string, handler: ActiveHandler, target: CheckTarget): Promise<Check[]> {
  const found = await preflight(handler, target.settings, target.cluster, target.signal);
  return found.map(({ problem, remedy }) => ({ name, status: "failed", detail: problem, remedy }));
}

/** Checks a cluster with the connection's own credentials. It changes nothing and never rejects. */
export async function checkCluster(target: CheckTarget): Promise<Check[]> {
  const { settings, cluster, store } = target;
  const checks = await attempt("connection", () => checkConnection(target));
  if (checks.some(({ status }) => status === "failed")) return checks;
  const run = async (name: string, check: (name: string) => Promise<Check | Check[]>): Promise<void> => {
    checks.push(...(await attempt(name, () => check(name))));
  };

  await run("engine permissions", (name) => checkGrants(name, engineGrants(), target));
  if (store !== undefined) {
    await run("store", async (name) => {
      await requireOwnCluster({ store, cluster });
      return { name, status: "ok", detail: "It is readable, and belongs to no other cluster" };
    });
  }
  for (const handler of settings.handlers) {
    const owner = handler.definition.name;
    await run(`${owner} preflight`, (name) => checkPreflight(name, handler, target));
    await run(`${owner} kinds`, (name) => checkKinds(name, handler, target));
    await run(`${owner} permissions`, (name) => checkGrants(name, handlerGrants(handler, settings), target));
    await run(`${owner} shards`, (name) => checkShards(name, handler, target));
    await run(`${owner} objects`, (name) => checkObjects(name, handler, target));
  }
  for (const hook of new Map(settings.admission?.hooks.map((one) => [one.name, one])).values())
    await run(`${hook.name} admission permissions`, (name) =>
      checkGrants(name, hookGrants(hook, settings), target),
    );
  return checks;
}
