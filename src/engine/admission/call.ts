import type { AdmissionContext } from "../../api/admission.ts";
import type { Kind } from "../../api/kind.ts";
import { copyParsed } from "../../base/json.ts";
import { LargeIntegers } from "../../base/large-integers.ts";
import type { KubeObject } from "../../kube/objects.ts";
import { type ClusterCalls, limitedCalls, notingIntegers } from "../calls.ts";
import { withDeadline } from "../deadline.ts";
import { Access } from "../decide/access.ts";
import { createLiveReader } from "../decide/reader.ts";
import type { SharedReads } from "../decide/shared-reads.ts";
import type { Engine } from "../engine.ts";
import { type RateLimit, Turns } from "../rate-limit.ts";
import { reservationsFor } from "../reservations/reservations.ts";
import { type Trace, traced } from "../trace.ts";
import type { ActiveHook } from "./hook.ts";
import { checkHookResult, type HookResult } from "./result.ts";
import type { ReviewRequest } from "./wire.ts";

/** Admission bypasses the bus. */
export type AdmissionEngine = Pick<Engine, "settings" | "cluster" | "store" | "clock" | "log" | "observer">;

export interface HookCall {
  readonly engine: Pick<AdmissionEngine, "settings" | "cluster" | "store" | "clock">;
  readonly shared: SharedReads;
  readonly limit: RateLimit;
  readonly hook: ActiveHook;
  readonly kind: Kind;
  readonly request: ReviewRequest;
  /** The answer is only recorded. */
  readonly observing: boolean;
  readonly timeoutMs: number;
  readonly trace?: Trace;
}

/** A copy, since the patch must fit what the server sent. A name that is yet to be generated is empty. */
function given(kind: Kind, object: KubeObject): KubeObject {
  const copy = copyParsed(object);
  Object.assign(copy.metadata, { name: copy.metadata.name ?? "" });
  return kind.check(copy);
}

/** Asks the hook, and checks its answer. Rejects when the time is up, whatever the hook does. */
export function callHook(call: HookCall): Promise<HookResult> {
  const { engine, shared, hook, kind, request, observing } = call;
  const dryRun = request.dryRun || observing;
  const { settings, clock, store } = engine;
  const now = clock.now();
  return withDeadline(clock, now + call.timeoutMs, async (deadline) => {
    const integers = new LargeIntegers();
    integers.learn(request.object);
    integers.learn(request.oldObject);
    const limited = limitedCalls(engine.cluster, new Turns(call.limit), deadline);
    // A burst of reviews reads the same namespace or owner. Each hook has its own rate limit, and so its own reads.
    const get: ClusterCalls["get"] = (type, key, options) =>
      shared.gets.get(
        JSON.stringify([hook.path, type.group, type.version, type.plural, key.namespace, key.name, options]),
        () => limited.get(type, key, options),
      );
    const calls = notingIntegers(traced({ ...limited, get }, call.trace), integers);
    const context: AdmissionContext = {
      cluster: createLiveReader(
        { calls, shared, settings, handler: hook, access: Access.ofHook(hook), requestedAt: now },
        { allowed: true, onUse() {} },
      ),
      clusterName: settings.clusterName,
      clusterLabels: { ...settings.clusterLabels },
      options: hook.options,
      operation: request.operation,
      resource: { group: kind.group, plural: kind.plural },
      subresource: request.subresource,
      oldObject: request.oldObject && given(kind, request.oldObject),
      user: request.user,
      dryRun,
      observing,
      reservations: reservationsFor({ store, clock, handler: hook.handler, signal: deadline.signal, dryRun }),
      signal: deadline.signal,
      now,
    };
    const returned = await hook.review(given(kind, request.object), context);
    return checkHookResult(returned, hook, request, integers);
  });
}
