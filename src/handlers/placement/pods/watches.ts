import { type Kind, mapped, Pod, type Watch, watch } from "../../../api/index.ts";
import { type Options, type Rule, rulesFor } from "../rules.ts";
import { HALT_KEY, readHalt } from "./halt.ts";
import { PLACED_LABEL, readMark, unschedulableSince } from "./mark.ts";
import { POD_OWNERS } from "./owners.ts";

/** The part that a request names when a halt has begun or ended. */
export const HALTS = "halts";

/** A placed pod causes a reconcile only when it becomes unschedulable, and when that ends. */
const unschedulablePods = mapped(
  Pod,
  (pod) => {
    const mark = unschedulableSince(pod) === undefined ? undefined : readMark(pod.metadata);
    return mark ? [{ kind: mark.kind, namespace: pod.metadata.namespace, name: mark.name }] : [];
  },
  { labelSelector: PLACED_LABEL, changesIn: (pod) => unschedulableSince(pod) ?? null },
);

/** So that `explain` tells of a halt for every workload that the rule selects. */
function halts(kind: Kind, rules: readonly Rule[]): Watch {
  return watch<readonly string[]>({
    kind,
    labelSelector: HALT_KEY,
    metadataOnly: true,
    changesIn: () => null,
    link: ({ metadata }) => readHalt(metadata)?.rules ?? [],
    route: (names, index) =>
      [...index.all()]
        .filter((workload) => rulesFor(rules, workload).some(({ name }) => names.includes(name)))
        .map(({ group, kind, namespace, name }) => ({ group, kind, namespace, name, parts: [HALTS] })),
  });
}

export function watchesAtAdmission({ rules }: Options): Watch[] {
  return [unschedulablePods, ...POD_OWNERS.map(({ kind }) => halts(kind, rules))];
}
