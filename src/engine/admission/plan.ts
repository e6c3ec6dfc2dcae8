import pMap from "p-map";
import { isPolicy, type Operation } from "../../api/admission.ts";
import type { Kind } from "../../api/kind.ts";
import { Namespace } from "../../api/kinds.ts";
import { applyMergePatch } from "../../api/merge-patch.ts";
import { messageOf } from "../../base/errors.ts";
import { listPages } from "../../kube/cluster.ts";
import { type KubeObject, type Labels, resourceName } from "../../kube/objects.ts";
import { matchesSelector } from "../../kube/selector.ts";
import { SharedReads } from "../decide/shared-reads.ts";
import { classifyError } from "../errors.ts";
import type { ReviewReport } from "../observer.ts";
import type { Planner, SkippedKind } from "../plan.ts";
import { RateLimit } from "../rate-limit.ts";
import type { Store } from "../store.ts";
import { kindToReview } from "./exemptions.ts";
import type { ActiveHook } from "./hook.ts";
import { answerOf, describeReview } from "./report.ts";
import type { ReviewRequest } from "./wire.ts";

const CONCURRENCY = 16;
const PLAN_USER = { username: "shardloop:plan", groups: [] };

const refuseWrite = (): Promise<never> => Promise.reject(new Error("A plan writes nothing."));
const NO_STORE: Store = {
  get: async () => undefined,
  list: async () => ({ items: [] }),
  put: refuseWrite,
  delete: refuseWrite,
};

/** What one hook would answer if each object that exists were sent again. */
export interface HookPlan {
  readonly hook: ActiveHook;
  /** Absent if the hook sees nothing that a stored object can stand for, such as only a subresource. */
  readonly operation?: Operation;
  checked: number;
  /** Those that it would not allow as they are. */
  readonly reviews: Omit<ReviewReport, "durationMs">[];
}

export interface AdmissionPlan {
  readonly hooks: readonly HookPlan[];
  readonly skipped: readonly SkippedKind[];
  /** How many objects some hook saw. */
  readonly objects: number;
}

function operationOf({ operations, subresources }: ActiveHook): Operation | undefined {
  if (!subresources.includes("")) return undefined;
  return (["CREATE", "UPDATE", "DELETE"] as const).find((operation) => operations.includes(operation));
}

const idOf = (kind: Kind): string => `${resourceName(kind)}/${kind.version}`;

async function namespaceLabels({ cluster }: Planner): Promise<Map<string, Labels | undefined>> {
  const labels = new Map<string, Labels | undefined>();
  for await (const { items } of listPages(cluster, Namespace, { metadataOnly: true }))
    for (const { metadata } of items) labels.set(metadata.name, metadata.labels);
  return labels;
}

/** Runs the hooks over the objects that exist, as the API server would: first those that mutate. It writes nothing. */
export async function planAdmission(planner: Planner, handler?: string): Promise<AdmissionPlan> {
  const { settings, cluster, clock, store = NO_STORE } = planner;
  const plans = (settings.admission?.hooks ?? [])
    .filter((hook) => (handler ?? hook.handler) === hook.handler)
    // A handler's hook that reserves would count each object a second time.
    .filter((hook) => isPolicy(hook.definition) || !hook.sideEffects)
    .sort((a, b) => a.type.localeCompare(b.type))
    .map((hook): HookPlan => ({ hook, operation: operationOf(hook), checked: 0, reviews: [] }));
  const common = {
    engine: { settings, cluster, clock, store },
    shared: new SharedReads(planner),
    limit: new RateLimit(clock, settings.requestsPerSecond),
    observing: false,
  };
  let objects = 0;
  let namespaces: ReturnType<typeof namespaceLabels> | undefined;

  async function isSelected(
    { namespaceSelector }: ActiveHook,
    { kind, metadata }: KubeObject,
  ): Promise<boolean> {
    if (namespaceSelector.length === 0) return true;
    if (metadata.namespace === undefined)
      return kind !== Namespace.kind || matchesSelector(namespaceSelector, metadata.labels);
    namespaces ??= namespaceLabels(planner);
    return matchesSelector(namespaceSelector, (await namespaces).get(metadata.namespace));
  }

  async function review(resource: Kind, stored: KubeObject): Promise<void> {
    let mutated = stored;
    let isSeen = false;
    for (const plan of plans) {
      const { hook, operation } = plan;
      if (operation === undefined) continue;
      const request: ReviewRequest = {
        uid: clock.token(),
        resource,
        namespace: stored.metadata.namespace,
        operation,
        user: PLAN_USER,
        dryRun: true,
        object: operation === "DELETE" ? stored : mutated,
        oldObject: operation === "CREATE" ? undefined : stored,
      };
      const kind = kindToReview(settings, hook, request);
      if (kind === undefined || !(await isSelected(hook, stored))) continue;
      const call = { ...common, hook, kind, request, timeoutMs: hook.timeoutSeconds * 1000 };
      const answer = await answerOf(call);
      const described = describeReview(call, answer, false);
      plan.checked++;
      isSeen = true;
      if (described.outcome !== "allowed") plan.reviews.push(described);
      if ("result" in answer && answer.result.patch.length > 0)
        mutated = applyMergePatch(mutated, answer.result.mergePatch) as KubeObject;
    }
    if (isSeen) objects++;
  }

  const skipped: SkippedKind[] = [];
  const hooks = plans.filter(({ operation }) => operation !== undefined).map(({ hook }) => hook);
  const kinds = new Map(hooks.flatMap((hook) => hook.kinds.map((kind) => [idOf(kind), { kind, hook }])));
  for (const { kind, hook } of kinds.values()) {
    try {
      const served = kind.version === "*" ? await common.shared.discover(kind) : kind;
      if (served === undefined) continue;
      const type = { ...kind, version: served.version };
      for (const namespace of (kind.namespaced && settings.namespaces.include) || [undefined]) {
        for await (const { items } of listPages(cluster, type, { namespace })) {
          const staying = items.filter(({ metadata }) => metadata.deletionTimestamp === undefined);
          await pMap(staying, (object) => review(type, object), { concurrency: CONCURRENCY });
        }
      }
    } catch (error) {
      const missing = classifyError(error).is === "kind-not-served";
      skipped.push({ handler: hook.handler, resource: resourceName(kind), missing, error: messageOf(error) });
    }
  }
  return { hooks: plans, skipped, objects };
}
