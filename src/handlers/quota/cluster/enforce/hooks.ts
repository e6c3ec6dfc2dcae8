import {
  type AdmissionHooks,
  defineKind,
  type GroupResource,
  type Kind,
  PersistentVolumeClaim,
  Pod,
  Service,
} from "../../../../api/index.ts";
import { countedResources } from "../../usage/access.ts";
import { isCounted, sameResource } from "../../usage/evaluators.ts";

/** No hook may be on the first, and OpenShift alone serves the second. */
const REPORTED_GROUPS = ["coordination.k8s.io", "image.openshift.io"];

const common = {
  sideEffects: true,
  // An object with a finalizer can grow while it is being deleted. The conditions let its finalizers go unasked.
  includeTerminating: true,
  // As long as upstream's admission waits for a quota.
  timeout: "10s",
  validate: async (object, context) => (await import("./review.ts")).review(object, context),
} satisfies Partial<AdmissionHooks>;

function inEveryVersion({ group, plural }: GroupResource): Kind {
  return defineKind({ group, version: "*", kind: plural, plural });
}

export function mayBeReviewed(resource: GroupResource): boolean {
  return isCounted(resource) && !REPORTED_GROUPS.includes(resource.group);
}

export function reviewedResources(count: readonly GroupResource[]): GroupResource[] {
  return countedResources(count)
    .filter(mayBeReviewed)
    .filter((resource, at, all) => all.findIndex((other) => sameResource(other, resource)) === at);
}

/** A hook on each resource that the handler may count, since a webhook's rules cannot follow the quotas. */
export function quotaHooks(count: readonly GroupResource[]): AdmissionHooks[] {
  const others = reviewedResources(count).filter(
    (resource) => ![Pod, Service, PersistentVolumeClaim].some((own) => sameResource(own, resource)),
  );
  const mayGrow = (expression: string): AdmissionHooks["matchConditions"] => [
    { name: "may-add-usage", expression: `request.operation == 'CREATE' || ${expression}` },
  ];
  return [
    {
      ...common,
      name: "pods",
      for: Pod,
      subresources: ["", "resize"],
      matchConditions: mayGrow(
        "(has(request.subResource) && request.subResource == 'resize') || " +
          "has(object.spec.activeDeadlineSeconds) != has(oldObject.spec.activeDeadlineSeconds)",
      ),
    },
    {
      ...common,
      name: "services-and-claims",
      for: [Service, PersistentVolumeClaim],
      matchConditions: mayGrow("object.spec != oldObject.spec"),
    },
    { ...common, name: "counts", for: others.map(inEveryVersion), operations: ["CREATE"] },
  ];
}
