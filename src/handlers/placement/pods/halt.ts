// A halt is kept on the workload whose pods are stuck, where admission can read it without the store.
import { isDeepStrictEqual } from "node:util";
import { type ObjectMeta, type Pod, patch, type Result, z } from "../../../api/index.ts";
import { digestOf } from "../change.ts";
import { parseJson } from "../record.ts";
import { describeRules, type Rule } from "../rules.ts";
import { controllerOf, type Workload } from "../workload.ts";
import { readMark, unschedulableSince } from "./mark.ts";

/** A label that lets the halts be listed, and an annotation that holds one. */
export const HALT_KEY = "shardloop.dev/placement-halt";

const MAX_NOTED_PODS = 20;

export const haltSchema = z.object({
  /** Of the workload, since Flagger copies labels and annotations to its primary. */
  uid: z.string(),
  rules: z.array(z.string()),
  /** Of the rules that selected the workload. The halt ends when that changes. */
  digest: z.string(),
  /** The uids of some of the stuck pods. */
  pods: z.array(z.string()),
});

export type Halt = z.output<typeof haltSchema>;

/** The annotation alone is none: `kubectl rollout undo` brings old annotations back. */
export function readHalt({ labels, annotations, uid }: ObjectMeta): Halt | undefined {
  const halt = haltSchema.safeParse(parseJson(annotations?.[HALT_KEY] ?? "")).data;
  return labels?.[HALT_KEY] !== undefined && halt?.uid === uid ? halt : undefined;
}

export function hasHaltKey({ labels, annotations }: ObjectMeta): boolean {
  return (labels?.[HALT_KEY] ?? annotations?.[HALT_KEY]) !== undefined;
}

/** The result, after making the workload show this halt or none. That is outside the template. */
export function withHalt<T extends Pick<Result, "actions">>(
  workload: Workload,
  halt: Halt | undefined,
  result: T,
): T {
  const { metadata } = workload;
  const isShown = halt ? isDeepStrictEqual(readHalt(metadata), halt) : !hasHaltKey(metadata);
  if (isShown || controllerOf(metadata) !== undefined) return result;
  const changes = {
    labels: { [HALT_KEY]: halt ? "true" : null },
    annotations: { [HALT_KEY]: halt ? JSON.stringify(halt) : null },
  };
  const reason = halt ? `halt ${describeRules(halt.rules)}` : "end the halt";
  const record = patch(workload, { metadata: changes }, `${reason}, which restarts no pod`);
  return { ...result, actions: [record, ...(result.actions ?? [])] };
}

export interface HaltInputs {
  readonly workload: Workload;
  readonly rules: readonly Rule[];
  /** The workload's placed pods. */
  readonly pods: readonly Pod[];
  /** The store's copy, for when a deploy has wiped the workload's. */
  readonly stored: Halt | undefined;
  readonly now: number;
  readonly timeout: number;
}

export interface HaltDecision {
  readonly halt?: Halt;
  /** How many pods are unschedulable under the rules as they are, and under earlier ones. */
  readonly waiting: number;
  readonly outdated: number;
  /** When the first of them will have waited too long. */
  readonly dueAt?: number;
}

export function decideHalt({ workload, rules, pods, stored, now, timeout }: HaltInputs): HaltDecision {
  const digest = digestOf(rules);
  const unschedulable = pods.flatMap((pod) => {
    const [since, mark] = [unschedulableSince(pod), readMark(pod.metadata)];
    return since === undefined || mark === undefined ? [] : [{ ...mark, uid: pod.metadata.uid, since }];
  });
  const waiting = unschedulable.filter((pod) => pod.digest === digest);
  const counts = { waiting: waiting.length, outdated: unschedulable.length - waiting.length };
  const uids = waiting
    .map(({ uid }) => uid)
    .sort()
    .slice(0, MAX_NOTED_PODS);

  const halt = [readHalt(workload.metadata), stored].find((one) => one?.digest === digest);
  if (halt !== undefined) {
    const noted = pods.filter(({ metadata }) => halt.pods.includes(metadata.uid));
    // Deleting the stuck pods proves nothing. One of them has to get a node.
    if (waiting.length === 0 && noted.some(({ spec }) => spec?.nodeName)) return counts;
    return { ...counts, halt: noted.length === 0 && uids.length > 0 ? { ...halt, pods: uids } : halt };
  }
  if (waiting.length === 0) return counts;
  const stuck = waiting.filter(({ since }) => now - since >= timeout);
  const names = rules.map(({ name }) => name).filter((name) => stuck.some((pod) => pod.rules.includes(name)));
  if (names.length > 0)
    return { ...counts, halt: { uid: workload.metadata.uid, rules: names, digest, pods: uids } };
  const first = waiting.reduce((earliest, { since }) => Math.min(earliest, since), now);
  return stuck.length > 0 ? counts : { ...counts, dueAt: first + timeout };
}
