import {
  allow,
  allowIfGranted,
  anyResource,
  type GroupResource,
  type Permission,
  Secret,
  z,
} from "../../../api/index.ts";
import { deviceClasses } from "./devices.ts";
import { namedEvaluators, parseResourceName } from "./evaluators.ts";

const resource = z.string().transform((text, context) => {
  const parsed = parseResourceName(text.replace(/^count\//, ""));
  if (parsed !== undefined) return parsed;
  context.addIssue({
    code: "custom",
    message: `${JSON.stringify(text)} is not a resource. Write its plural and its group in lower case, such as secrets or deployments.apps`,
  });
  return z.NEVER;
});

export const quotaOptions = z.strictObject({
  count: z
    .array(resource)
    .default([])
    .describe("Further resources for the generated RBAC to cover, such as secrets or deployments.apps"),
});

/** Those that the generated RBAC covers. Whoever may list Secrets may read them, so they must be asked for. */
export function countedResources(count: readonly GroupResource[]): GroupResource[] {
  const usual = namedEvaluators
    .map((evaluator) => evaluator.resource)
    .filter((resource) => resource !== Secret);
  return [...usual, ...count];
}

export function countingPermissions({ count }: z.output<typeof quotaOptions>): Permission[] {
  return [
    ...countedResources(count).map((target) => allow({ namespaced: true, ...target }, "list", "watch")),
    { ...allow(deviceClasses, "list"), optional: true },
    allowIfGranted(anyResource, "list", "watch"),
  ];
}
