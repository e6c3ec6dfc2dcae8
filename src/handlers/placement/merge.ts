import { ShardloopError } from "../../api/index.ts";
import { findContradiction } from "./contradiction.ts";
import {
  expressionId,
  expressionIds,
  FIELDS,
  type Fields,
  fieldsOf,
  isEmpty,
  type Placement,
  type Preference,
  preferenceId,
  type Scheduling,
  TERM_PARTS,
  type Term,
  type Toleration,
  tolerationId,
  withField,
} from "./scheduling.ts";

/** ANDing alternatives multiplies them, and each product is stored twice: in the spec and in the record. */
const MAX_TERMS = 128;

/** One required term of the workload. It was written once for each entry of `added`, or left alone. */
export interface TermAddition {
  own: Term;
  added: Term[];
}

/** A term as the merge left it. `origin` tells which of the workload's terms it was made from. */
export interface WrittenTerm {
  readonly term: Term;
  readonly added: Term;
  readonly origin: number;
}

/** What a merge added, and so what can be taken back. */
export interface Additions {
  tolerations?: Toleration[];
  nodeSelector?: Record<string, string>;
  required?: TermAddition[];
  preferred?: Preference[];
  /** Which of these the workload had as `{}`. Dropping it later would not give the original template. */
  hadEmpty?: "affinity" | "nodeAffinity";
}

/** The placements cannot be combined with each other or with the pod spec. */
export class ContradictionError extends ShardloopError {
  constructor(problem: string) {
    super("PLACEMENT_CONTRADICTION", problem);
  }
}

function missingFrom<T>(present: readonly T[], wanted: readonly T[], idOf: (entry: T) => string): T[] {
  const seen = new Set(present.map(idOf));
  return wanted.filter((entry) => !seen.has(idOf(entry)) && seen.add(idOf(entry)));
}

export function joinTerms(term: Term, extra: Term): Term {
  const joined = { ...term };
  for (const part of TERM_PARTS) {
    if (extra[part]?.length) joined[part] = [...(term[part] ?? []), ...extra[part]];
  }
  return joined;
}

/** What to add to a term, once per alternative, so that it also demands one of the alternatives. */
function narrowings(term: Term, alternatives: readonly Term[]): Term[] {
  const extras = alternatives.map((alternative) =>
    joinTerms(
      {},
      Object.fromEntries(
        TERM_PARTS.map((part) => [
          part,
          missingFrom(term[part] ?? [], alternative[part] ?? [], expressionId),
        ]),
      ),
    ),
  );
  return extras.length === 0 || extras.some(isEmpty) ? [{}] : extras;
}

function addToTerms(terms: readonly Term[], wanted: readonly Fields[]): TermAddition[] {
  let count = 0;
  return (terms.length > 0 ? terms : [{}]).map((own) => {
    // An empty term matches no node, so anything added to it would widen the placement.
    if (terms.length > 0 && expressionIds(own).length === 0) return { own, added: [] };
    let added: Term[] = [{}];
    for (const { required } of wanted) {
      added = added.flatMap((soFar) =>
        narrowings(joinTerms(own, soFar), required).map((extra) => joinTerms(soFar, extra)),
      );
      if (added.length > 1 && count + added.length > MAX_TERMS) {
        throw new ContradictionError(
          `ANDing the required terms gives more than ${MAX_TERMS} alternatives, where one expression with several values may do`,
        );
      }
    }
    count += added.length;
    return { own, added: added.filter((extra) => !isEmpty(extra)) };
  });
}

/** Each of the workload's terms keeps its position. Further copies follow them all. */
export function writtenTerms(additions: readonly TermAddition[]): WrittenTerm[] {
  const copies = additions.map(({ own, added }, origin) =>
    (added.length > 0 ? added : [{}]).map((extra) => ({ term: joinTerms(own, extra), added: extra, origin })),
  );
  return [...copies.flatMap((terms) => terms.slice(0, 1)), ...copies.flatMap((terms) => terms.slice(1))];
}

function addToSelector(own: Fields["nodeSelector"], wanted: readonly Fields[]): Fields["nodeSelector"] {
  const merged = new Map(Object.entries(own));
  for (const [key, value] of wanted.flatMap(({ nodeSelector }) => Object.entries(nodeSelector))) {
    const present = merged.get(key) ?? value;
    if (present !== value)
      throw new ContradictionError(`no node can have ${key}=${present} and ${key}=${value}`);
    merged.set(key, value);
  }
  return Object.fromEntries([...merged].filter(([key]) => !Object.hasOwn(own, key)));
}

function emptyParent({ affinity }: Scheduling): Additions["hadEmpty"] {
  if (affinity && isEmpty(affinity)) return "affinity";
  return affinity?.nodeAffinity && isEmpty(affinity.nodeAffinity) ? "nodeAffinity" : undefined;
}

/**
 * Adds placements to a pod spec, which is not changed. Whatever the spec has stays where it is, and
 * nothing that it has is added again. Throws a ContradictionError if no node could match the result.
 */
export function mergePlacements<Spec extends Scheduling>(
  spec: Spec,
  placements: readonly Placement[],
): { spec: Spec; added: Additions } {
  const own = fieldsOf(spec);
  const wanted = placements.map(({ nodeAffinity, ...rest }) =>
    fieldsOf({ ...rest, affinity: { nodeAffinity } }),
  );
  const added = {
    tolerations: missingFrom(
      own.tolerations,
      wanted.flatMap(({ tolerations }) => tolerations),
      tolerationId,
    ),
    nodeSelector: addToSelector(own.nodeSelector, wanted),
    required: addToTerms(own.required, wanted),
    preferred: missingFrom(
      own.preferred,
      wanted.flatMap(({ preferred }) => preferred),
      preferenceId,
    ),
  };
  const merged: Fields = {
    tolerations: [...own.tolerations, ...added.tolerations],
    nodeSelector: { ...own.nodeSelector, ...added.nodeSelector },
    required: added.required.some((term) => term.added.length > 0)
      ? writtenTerms(added.required).map(({ term }) => term)
      : own.required,
    preferred: [...own.preferred, ...added.preferred],
  };
  const changed = FIELDS.filter((field) =>
    field === "required" ? merged.required !== own.required : !isEmpty(added[field]),
  );
  const narrowed = changed.includes("required") || changed.includes("nodeSelector");
  const contradiction = narrowed ? findContradiction(merged) : undefined;
  if (contradiction !== undefined) throw new ContradictionError(contradiction);

  const hadEmpty =
    changed.includes("required") || changed.includes("preferred") ? emptyParent(spec) : undefined;
  return {
    spec: changed.reduce((result, field) => withField(result, field, merged), spec),
    added: {
      ...Object.fromEntries(changed.map((field) => [field, added[field]])),
      ...(hadEmpty && { hadEmpty }),
    },
  };
}
