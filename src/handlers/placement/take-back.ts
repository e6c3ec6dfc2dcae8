import { type Additions, joinTerms, type TermAddition, type WrittenTerm, writtenTerms } from "./merge.ts";
import {
  expressionId,
  expressionIds,
  FIELDS,
  type Fields,
  fieldsOf,
  isEmpty,
  preferenceId,
  type Scheduling,
  TERM_PARTS,
  type Term,
  termId,
  tolerationId,
  withField,
} from "./scheduling.ts";

/** Removes one occurrence of each, so a copy that the owner has added stays. */
function without<T>(present: readonly T[] = [], ours: readonly T[] = [], idOf: (entry: T) => string): T[] {
  const rest = [...present];
  for (const id of ours.map(idOf)) {
    const index = rest.findLastIndex((entry) => idOf(entry) === id);
    if (index !== -1) rest.splice(index, 1);
  }
  return rest;
}

function countShared(one: readonly string[], other: readonly string[]): number {
  return one.length - without(one, other, String).length;
}

/** From 0 to 1. An expression that is the same counts in full, and one about the same label by half. */
function likeness(one: Term, other: Term): number {
  const traits = (term: Term): string[] => [
    ...expressionIds(term),
    ...TERM_PARTS.flatMap((part) => (term[part] ?? []).map(({ key }) => key)),
  ];
  const [a, b] = [traits(one), traits(other)];
  const shared = countShared(a, b);
  return a.length + b.length === 0 ? 1 : shared / (a.length + b.length - shared);
}

/**
 * Terms have no names, and the owner may have edited, moved, added or removed some. Each written term
 * is paired with at most one live term, the most alike first. A live term left over is the owner's.
 */
function pairTerms(live: readonly Term[], additions: readonly TermAddition[]): Map<number, WrittenTerm> {
  const written = writtenTerms(additions);
  const candidates = live
    .flatMap((term, index) =>
      written.map((entry) => ({
        index,
        entry,
        // An untouched term has even kept its order.
        score:
          likeness(term, entry.term) +
          Number(expressionIds(term).join() === expressionIds(entry.term).join()),
      })),
    )
    .filter(({ score }) => score > 0)
    .sort((one, other) => other.score - one.score);
  const pairs = new Map<number, WrittenTerm>();
  const taken = new Set<WrittenTerm>();
  for (const { index, entry } of candidates) {
    if (pairs.has(index) || taken.has(entry)) continue;
    pairs.set(index, entry);
    taken.add(entry);
  }
  return pairs;
}

function restoreTerms(live: readonly Term[], additions: readonly TermAddition[] = []): Term[] {
  const pairs = pairTerms(live, additions);
  const restored = new Set<string>();
  return live.flatMap((term, index) => {
    const written = pairs.get(index);
    if (written === undefined || isEmpty(written.added)) return [term];
    const rest = joinTerms(
      {},
      Object.fromEntries(
        TERM_PARTS.map((part) => [part, without(term[part], written.added[part], expressionId)]),
      ),
    );
    // An empty term would match no node, and the copies of one term become one again.
    const id = `${written.origin} ${termId(rest)}`;
    if (isEmpty(rest) || restored.has(id)) return [];
    restored.add(id);
    return [rest];
  });
}

/** Undoes a merge, whatever the owner has done since. An entry that they have changed is theirs, and stays. */
export function takeBack<Spec extends Scheduling>(spec: Spec, added: Additions): Spec {
  const live = fieldsOf(spec);
  const ourLabels = new Map(Object.entries(added.nodeSelector ?? {}));
  const rest: Fields = {
    tolerations: without(live.tolerations, added.tolerations, tolerationId),
    nodeSelector: Object.fromEntries(
      Object.entries(live.nodeSelector).filter(([key, value]) => ourLabels.get(key) !== value),
    ),
    required: restoreTerms(live.required, added.required),
    preferred: without(live.preferred, added.preferred, preferenceId),
  };
  const result = FIELDS.filter((field) => added[field] !== undefined && !isEmpty(live[field])).reduce(
    (soFar, field) => withField(soFar, field, rest),
    spec,
  );
  if (added.hadEmpty === undefined || spec.affinity?.nodeAffinity === undefined) return result;
  const empty = added.hadEmpty === "nodeAffinity" ? { nodeAffinity: {} } : {};
  return { ...result, affinity: { ...empty, ...result.affinity } };
}
