import * as z from "zod";
import { jsonBytes } from "../src/base/json.ts";
import { isNewer } from "../src/base/versions.ts";

/** Of all the evidence in one request. What does not fit is left out, and is read live. */
export const MAX_EVIDENCE_BYTES = 8 * 1024;

/** By watch: the resourceVersion that it had reached. Those of two watches cannot be compared. */
const versionsSchema = z.record(z.string(), z.string());

const figureSchema = z.object({
  /** Absent when the figure is for the whole object. */
  part: z.string().optional(),
  uid: z.string(),
  /** When the forwarder made it, in epoch milliseconds. */
  at: z.number(),
  versions: versionsSchema,
  value: z.unknown(),
});

export const evidenceSchema = z.array(figureSchema);

export type Figure = z.infer<typeof figureSchema>;
export type Versions = Figure["versions"];

/** A request, or several merged. */
interface Asking {
  readonly parts?: readonly string[];
  readonly evidence?: readonly Figure[];
}

/** Whether any watch stood further back than it does in the other. */
function isBehind(versions: Versions, other: Versions): boolean {
  return Object.entries(other).some(([watch, version]) => isNewer(version, versions[watch] ?? version));
}

export function boundedEvidence(figures: readonly Figure[]): Figure[] | undefined {
  let bytes = 0;
  const kept = figures.filter((figure) => {
    bytes += jsonBytes(figure);
    return bytes <= MAX_EVIDENCE_BYTES;
  });
  return kept.length > 0 ? kept : undefined;
}

/** Two forwarders can each be ahead with one watch, and then neither figure will do. */
export function newerFigure(a: Figure, b: Figure): Figure[] {
  const [earlier, later] = a.at > b.at ? [b, a] : [a, b];
  if (!isBehind(later.versions, earlier.versions)) return [later];
  return isBehind(earlier.versions, later.versions) ? [] : [earlier];
}

/** A request with no figure may know of a change that no figure shows, so what it asks for is read live. */
export function mergeEvidence(a: Asking, b: Asking): Figure[] | undefined {
  if (a.evidence === undefined && b.evidence === undefined) return undefined;
  const asksFor = ({ parts }: Asking, part: string | undefined): boolean =>
    parts === undefined || part === undefined || parts.includes(part);
  const fromA = (a.evidence ?? []).flatMap((figure) => {
    const other = b.evidence?.find(({ part }) => part === figure.part);
    if (other !== undefined) return newerFigure(figure, other);
    return asksFor(b, figure.part) ? [] : [figure];
  });
  return boundedEvidence([...fromA, ...(b.evidence ?? []).filter(({ part }) => !asksFor(a, part))]);
}
