import { defineEvidence, type Seen, z } from "../../../api/index.ts";
import { type ChargeLog, extendLog, startLog } from "../usage/charge-log.ts";
import { disagrees, type Figure, figureOf, figureSchema, type Sighting } from "../usage/figure.ts";
import type { QuotaSpec } from "../usage/scopes.ts";
import { type EnforcingFigure, enforcingEvidence, enforcingFigureOf } from "./enforce/figure.ts";
import type { ClusterResourceQuota } from "./kind.ts";
import { entriesOf } from "./status.ts";
import { enforcingWatch, type Summary, usageWatch } from "./watches.ts";

interface Memory {
  readonly spec: QuotaSpec;
  /** By member. */
  readonly logs: ReadonlyMap<string, ChargeLog>;
}

function sightingOf(seen: Seen<Summary, Memory>, namespace: string, log: ChargeLog): Sighting {
  const watch = seen.object.summary.isEnforced ? enforcingWatch : usageWatch;
  return { seen, watch, namespace, spec: seen.memory.spec, log };
}

/** The figure of a quota that is not enforced. */
export const usageEvidence = { schema: figureSchema };

export const evidence = defineEvidence<Figure | EnforcingFigure, Summary, Memory, ClusterResourceQuota>({
  schema: z.union([figureSchema, enforcingEvidence.schema]),
  remember({ metadata, spec: { quota: spec }, status }, earlier, now) {
    const logs = new Map<string, ChargeLog>();
    for (const [namespace, { used }] of entriesOf(status)) {
      // Nothing was charged to a namespace before it had an entry.
      const log =
        earlier && (earlier.logs.get(namespace) ?? startLog({ metadata, spec, used: undefined }, now));
      const account = { metadata, spec, used };
      logs.set(namespace, log ? extendLog(log, account, now) : startLog(account, now));
    }
    return { spec, logs };
  },
  figure(seen, namespace = "") {
    if (seen.object.summary.isEnforced) return enforcingFigureOf(seen, seen.memory.spec, namespace);
    const log = seen.memory.logs.get(namespace);
    return log && figureOf(sightingOf(seen, namespace, log));
  },
  isOutOfDate: (seen) =>
    [...seen.memory.logs].flatMap(([namespace, log]) =>
      disagrees(sightingOf(seen, namespace, log)) ? namespace : [],
    ),
});
