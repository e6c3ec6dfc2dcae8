import { describeObject } from "../../../events/request.ts";
import type { Diagnostic } from "../../api/handler.ts";
import { messageOf } from "../../base/errors.ts";
import { type ActiveHandler, ownershipOf, ownSources, refTo, type Settings } from "../../engine/index.ts";
import { type Cluster, listPages } from "../../kube/cluster.ts";
import { KindNotServedError, VersionNotServedError } from "../../kube/errors.ts";
import type { KubeObject } from "../../kube/objects.ts";
import type { Check } from "./checks.ts";

/** Each is a line for people, and on AWS all must fit in a function's answer. */
const MAX_NAMED = 100;

interface Target {
  readonly settings: Settings;
  readonly cluster: Cluster;
  readonly signal?: AbortSignal;
}

/** What the handler's own `diagnose` says of each of its objects. Without one, nothing is listed. */
export async function checkObjects(name: string, handler: ActiveHandler, target: Target): Promise<Check[]> {
  const { definition, options } = handler;
  const { settings, cluster, signal } = target;
  if (definition.diagnose === undefined) return [];
  const checks: Check[] = [];
  let unnamed = 0;
  for (const { kind, namespace } of ownSources(settings, handler)) {
    const diagnose = (object: KubeObject, shard: string | undefined): readonly Diagnostic[] => {
      try {
        return [...(definition.diagnose?.(kind.check(object), options, { shard }) ?? [])];
      } catch (error) {
        return [
          { problem: `diagnose threw: ${messageOf(error)}`, remedy: "Mend the handler, or the object" },
        ];
      }
    };
    try {
      for await (const { items } of listPages(cluster, kind, { namespace, signal })) {
        for (const object of items) {
          const ref = refTo(kind, object.metadata);
          const ownership = ownershipOf(settings, handler, { ref, object, hasSlot: false });
          if (!ownership.ours) continue;
          for (const { problem, remedy } of diagnose(object, ownership.shard)) {
            if (checks.length === MAX_NAMED) unnamed++;
            else
              checks.push({ name, status: "warning", detail: `${describeObject(ref)}: ${problem}`, remedy });
          }
        }
      }
    } catch (error) {
      // The check of the kinds reports both.
      if (!(error instanceof KindNotServedError || error instanceof VersionNotServedError)) throw error;
    }
  }
  if (unnamed > 0) checks.push({ name, status: "warning", detail: `${unnamed} more problems are not shown` });
  return checks.length > 0 ? checks : [{ name, status: "ok", detail: "The handler finds no problem" }];
}
