import {
  ConfigMap,
  type GroupResource,
  ResourceQuota,
  type ResourceType,
  resourceName,
  Secret,
} from "../../../api/index.ts";
import type { Evaluator } from "./evaluator.ts";
import { pods } from "./pods.ts";
import { resourceClaims } from "./resource-claims.ts";
import { type QuotaSpec, scopesOf } from "./scopes.ts";
import { services } from "./services.ts";
import { volumeClaims } from "./volume-claims.ts";

const ReplicationController: ResourceType = {
  group: "",
  version: "v1",
  kind: "ReplicationController",
  plural: "replicationcontrollers",
  namespaced: true,
};

const RESOURCE_NAME = /^([a-z0-9][a-z0-9-]*)(?:\.([a-z0-9][a-z0-9.-]*))?$/;
/** Admission never charges these, so upstream never counts them. */
const NEVER_COUNTED = ["events", "events.events.k8s.io"];

function counter(resource: GroupResource, ...aliases: string[]): Evaluator {
  return { resource, counts: [`count/${resourceName(resource)}`, ...aliases] };
}

/** The resources that have names of their own, beside `count/`. */
export const namedEvaluators: readonly Evaluator[] = [
  volumeClaims,
  resourceClaims,
  pods,
  services,
  ...[ConfigMap, Secret, ReplicationController, ResourceQuota].map((kind) => counter(kind, kind.plural)),
  counter({ group: "image.openshift.io", plural: "imagestreams" }, "openshift.io/imagestreams"),
];

/** Reads `secrets` or `deployments.apps`. */
export function parseResourceName(text: string): GroupResource | undefined {
  const [, plural, group = ""] = RESOURCE_NAME.exec(text) ?? [];
  return plural === undefined ? undefined : { group, plural };
}

export function sameResource(a: GroupResource, b: GroupResource): boolean {
  return a.plural === b.plural && a.group === b.group;
}

export function evaluatorOfResource(resource: GroupResource): Evaluator {
  return namedEvaluators.find((evaluator) => sameResource(evaluator.resource, resource)) ?? counter(resource);
}

export function isCounted(resource: GroupResource): boolean {
  return !NEVER_COUNTED.includes(resourceName(resource));
}

function evaluatorOfName(name: string): Evaluator | undefined {
  const named = namedEvaluators.find(({ counts, body }) => counts.includes(name) || body?.measures(name));
  if (named !== undefined || !name.startsWith("count/")) return named;
  const resource = parseResourceName(name.slice("count/".length));
  return resource && isCounted(resource) ? counter(resource) : undefined;
}

/** One resource that a quota names. */
export interface CountedResource {
  readonly evaluator: Evaluator;
  readonly names: string[];
  /** What must be read of its objects. Nothing, if the quota has scopes and none can match them. */
  readonly needs: "nothing" | "metadata" | "body";
}

/** Sorts a quota's names by the resource that they count. */
export function countedResourcesOf(spec: QuotaSpec): { resources: CountedResource[]; unknown: string[] } {
  const byResource = new Map<string, { evaluator: Evaluator; names: string[] }>();
  const unknown: string[] = [];
  for (const name of Object.keys(spec.hard ?? {})) {
    const evaluator = evaluatorOfName(name);
    if (evaluator === undefined) {
      unknown.push(name);
      continue;
    }
    const key = resourceName(evaluator.resource);
    byResource.set(key, { evaluator, names: [...(byResource.get(key)?.names ?? []), name] });
  }

  const scoped = scopesOf(spec).length > 0;
  const resources = [...byResource.values()].map(({ evaluator, names }): CountedResource => {
    if (scoped) return { evaluator, names, needs: evaluator.scopes === undefined ? "nothing" : "body" };
    return {
      evaluator,
      names,
      needs: names.every((name) => evaluator.counts.includes(name)) ? "metadata" : "body",
    };
  });
  return { resources, unknown };
}
