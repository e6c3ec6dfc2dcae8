import { type Context, isNewerVersion, resourceName } from "../../../../api/index.ts";
import { scopesKey } from "../../usage/charge-log.ts";
import { countedResourcesOf } from "../../usage/evaluators.ts";
import type { Gap } from "../../usage/gap.ts";
import { needNoClaims } from "../../usage/next-usage.ts";
import { earliest, recount } from "../../usage/recount.ts";
import type { QuotaSpec } from "../../usage/scopes.ts";
import type { ResourceList } from "../../usage/usage.ts";
import { enforcingEvidence, recentIn, type Watched } from "./figure.ts";
import { shortId } from "./record.ts";

/** One resource in one namespace, counted. */
export interface ResourceCount {
  /** Lacks the names that could not be counted. */
  readonly used: ResourceList;
  readonly version: string;
  /** By `shortId`, the objects that it includes or knows to be deleted, with a version that it has seen. */
  readonly covers: ReadonlyMap<string, string>;
  /** It comes from a list that began in this reconcile. */
  readonly isLive: boolean;
}

export interface MemberRecount {
  /** By resource. Undefined for one that could not be listed. */
  readonly resources: ReadonlyMap<string, ResourceCount | undefined>;
  readonly gaps: readonly Gap[];
  readonly changesAt: number | undefined;
}

export interface MemberQuestion {
  readonly spec: QuotaSpec;
  readonly namespace: string;
  /** Of the count in the record, by resource. Evidence is used only where there is one. */
  readonly versions: Readonly<Record<string, string>>;
  readonly hasReservations: boolean;
}

function newest(a: string, b: string): string {
  return isNewerVersion(a, b) ? a : b;
}

function only(names: readonly string[], list: ResourceList): ResourceList {
  return Object.fromEntries(Object.entries(list).filter(([name]) => names.includes(name)));
}

/** Whether the watch's count can take the place of the one that was saved at this version. */
function canFollow({ version, recentAfter }: Watched, saved: string | undefined): boolean {
  if (saved === undefined) return false;
  // A watch that lags lacks objects whose reservations that count has ended.
  const lags = isNewerVersion(saved, version);
  // An object that it counts without naming it would be charged twice.
  const skipsObjects = isNewerVersion(recentAfter, saved);
  return !lags && !skipsObjects;
}

/** Counts one namespace: each resource by evidence where that is safe, and otherwise from a list. */
export async function countMember(
  { spec, namespace, versions, hasReservations }: MemberQuestion,
  context: Pick<Context, "cluster" | "now" | "evidence">,
): Promise<MemberRecount> {
  const figure = context.evidence(enforcingEvidence, namespace);
  const resources = new Map<string, ResourceCount | undefined>();
  const toList = new Map<string, { names: string[]; version: string; covers: Map<string, string> }>();
  let changesAt: number | undefined;
  for (const { evaluator, names } of countedResourcesOf(spec).resources) {
    const resource = resourceName(evaluator.resource);
    const watched = figure?.watched.find((one) => one.resource === resource);
    // What the watch has seen was stored before any list of ours, so a list that lacks it shows it deleted.
    const seen = {
      version: watched?.version ?? "0",
      covers: watched ? recentIn(watched) : new Map<string, string>(),
    };
    const used = only(names, watched?.used ?? {});
    const isUsable =
      watched !== undefined &&
      figure?.scopes === scopesKey(spec) &&
      names.every((name) => name in used) &&
      (watched.changesAt ?? Infinity) > context.now &&
      canFollow(watched, versions[resource]) &&
      (await needNoClaims(names, context.cluster));
    if (isUsable) changesAt = earliest(changesAt, watched.changesAt);
    else toList.set(resource, { names, ...seen });
    resources.set(resource, isUsable ? { used, ...seen, isLive: false } : undefined);
  }

  const byEvidence = [...resources.values()].flatMap((count) => Object.keys(count?.used ?? {}));
  const hard = Object.entries(spec.hard ?? {}).filter(([name]) => !byEvidence.includes(name));
  const live = await recount(
    { ...spec, hard: Object.fromEntries(hard) },
    namespace,
    {
      // A pod that has finished costs nothing, but its reservation is waiting to see it.
      listsAll: hasReservations,
      onListed(resource, { metadata: { uid, resourceVersion } }) {
        const listed = toList.get(resourceName(resource));
        if (listed === undefined) return;
        listed.version = newest(listed.version, resourceVersion);
        listed.covers.set(shortId(uid), resourceVersion);
      },
    },
    context,
  );
  for (const [resource, { names, ...listed }] of toList) {
    const used = only(names, live.used);
    if (Object.keys(used).length > 0) resources.set(resource, { used, ...listed, isLive: true });
  }
  return { resources, gaps: live.gaps, changesAt: earliest(changesAt, live.changesAt) };
}
