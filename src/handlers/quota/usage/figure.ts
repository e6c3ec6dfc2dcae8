import { type Folding, type Seen, z } from "../../../api/index.ts";
import { type Tally, tallyGroups } from "./charge.ts";
import { type ChargeLog, chargeLogSchema, type Dated, datedSchema, oldestUnsettled } from "./charge-log.ts";
import { namesSharedWithClaims } from "./devices.ts";
import { type CountedResource, countedResourcesOf } from "./evaluators.ts";
import type { QuotaSpec } from "./scopes.ts";
import type { Groups, UsageTotal } from "./totals.ts";
import { changedNames, printUsage, resourceListSchema } from "./usage.ts";
import { WHOLE_CLAIMS, watchedAs } from "./watching.ts";

/** One resource's names, as its watch has seen them. */
const countSchema = z.object({
  used: resourceListSchema,
  /** Each charge of an earlier second has its object in `used`, or never had one. */
  unsettledFrom: z.number(),
  /** What the objects that were created from that second on were charged. */
  arrived: z.array(datedSchema),
  changesAt: z.number().optional(),
});

/** The evidence of one quota in one namespace. */
export const figureSchema = z.object({
  counts: z.array(countSchema),
  log: chargeLogSchema,
  /** The log lacks no version of the quota up to this one. */
  watchedTo: z.string(),
});

export type WatchedCount = z.infer<typeof countSchema>;
export type Figure = z.infer<typeof figureSchema>;

/** What the forwarder has seen of one quota in one namespace. */
export interface Sighting {
  readonly seen: Seen;
  readonly watch: Folding<UsageTotal>;
  readonly namespace: string;
  readonly spec: QuotaSpec;
  readonly log: ChargeLog;
}

function countOf(counted: CountedResource, { seen, watch, namespace, spec }: Sighting): WatchedCount | [] {
  const folded = seen.folded(watch, { namespace, resource: watchedAs(counted, spec) });
  if (folded === undefined) return [];
  const tallyOf = (groups: Groups | undefined): Tally | undefined =>
    tallyGroups(groups, counted, spec, seen.now);
  const stored = tallyOf(folded.total?.stored);
  if (stored === undefined) return [];
  const unsettledFrom = oldestUnsettled(folded.completeUntil);
  const arrived = [...(folded.total?.arrived ?? [])]
    .filter(([second]) => second >= unsettledFrom)
    .flatMap(([second, groups]) =>
      Object.entries(printUsage(tallyOf(groups)?.used ?? new Map())).map(
        (named): Dated => [second, ...named],
      ),
    );
  return { used: printUsage(stored.used), unsettledFrom, arrived, changesAt: stored.changesAt };
}

function countsOf(sighting: Sighting): WatchedCount[] {
  return countedResourcesOf(sighting.spec)
    .resources.filter(({ needs }) => needs !== "nothing")
    .flatMap((counted) => countOf(counted, sighting));
}

export function figureOf(sighting: Sighting): Figure {
  const { log, seen } = sighting;
  const counts = countsOf(sighting);
  const charges = log.charges.filter(
    ([second, name]) => second >= (counts.find(({ used }) => name in used)?.unsettledFrom ?? 0),
  );
  return { counts, log: { ...log, charges }, watchedTo: seen.resourceVersion };
}

/** Whether the stored usage differs from what the watches show, as after a create that failed. */
export function disagrees(sighting: Sighting): boolean {
  const { seen, watch, namespace, spec, log } = sighting;
  const claims = seen.folded(watch, { namespace, resource: WHOLE_CLAIMS });
  const unknown = claims?.total === undefined ? [] : namesSharedWithClaims(spec);
  const watched = Object.assign({}, ...countsOf(sighting).map(({ used }) => used));
  return changedNames(log.used, watched).some(
    (name) => name in watched && name in log.used && !unknown.includes(name),
  );
}
