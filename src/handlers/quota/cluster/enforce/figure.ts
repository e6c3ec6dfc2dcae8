import { type RecentChanges, resourceName, type Seen, z } from "../../../../api/index.ts";
import { tallyGroups } from "../../usage/charge.ts";
import { scopesKey } from "../../usage/charge-log.ts";
import { countedResourcesOf } from "../../usage/evaluators.ts";
import type { QuotaSpec } from "../../usage/scopes.ts";
import { printUsage, resourceListSchema } from "../../usage/usage.ts";
import { watchedAs } from "../../usage/watching.ts";
import { enforcingWatch } from "../watches.ts";
import { shortId } from "./record.ts";

const watchedSchema = z.object({
  resource: z.string(),
  /** How far the watch had come. */
  version: z.string(),
  /** Absent where only a list can tell. */
  used: resourceListSchema.optional(),
  changesAt: z.number().optional(),
  /** The objects that it has just seen change or go. */
  recent: z.string().regex(/^(?:\S*@\d+ )*$/),
  /** No object that changed after this version is missing there. */
  recentAfter: z.string(),
});

/** The evidence of an enforced quota in one namespace. Beside each count, it says which new objects that covers. */
export const enforcingEvidence = {
  schema: z.object({ scopes: z.string(), watched: z.array(watchedSchema) }),
};

export type Watched = z.infer<typeof watchedSchema>;
export type EnforcingFigure = z.infer<typeof enforcingEvidence.schema>;

/** For each, its `shortId` and how many versions ago it changed, which is shorter than the version. */
function spellRecent({ changes }: RecentChanges, version: string): string {
  const latest = BigInt(version);
  return changes.reduce(
    (text, one) => `${text}${shortId(one.uid)}@${latest - BigInt(one.resourceVersion)} `,
    "",
  );
}

/** By `shortId`, the version of each object's last change. */
export function recentIn({ recent, version }: Watched): Map<string, string> {
  const changes = Array.from(recent.matchAll(/(\S*)@(\d+) /g));
  return new Map(changes.map(([, id = "", ago = ""]) => [id, `${BigInt(version) - BigInt(ago)}`]));
}

export function enforcingFigureOf(seen: Seen, spec: QuotaSpec, namespace: string): EnforcingFigure {
  const watched = countedResourcesOf(spec).resources.flatMap((counted): Watched | [] => {
    const folded = seen.folded(enforcingWatch, { namespace, resource: watchedAs(counted, spec) });
    if (counted.needs === "nothing" || folded?.recent === undefined) return [];
    const tally = tallyGroups(folded.total?.stored, counted, spec, seen.now);
    return {
      resource: resourceName(counted.evaluator.resource),
      version: folded.resourceVersion,
      used: tally && printUsage(tally.used),
      changesAt: tally?.changesAt,
      recent: spellRecent(folded.recent, folded.resourceVersion),
      recentAfter: folded.recent.after,
    };
  });
  return { scopes: scopesKey(spec), watched };
}
