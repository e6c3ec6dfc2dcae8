import { isLabelKey, isLabelValue, z } from "../../api/index.ts";
import { ContradictionError, mergePlacements } from "./merge.ts";
import { expressionIds, type Placement, PREFERRED, REQUIRED } from "./scheduling.ts";

const NAME_RULE = "up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end";
const INT64_MAX = 2n ** 63n - 1n;

/** YAML reads an unquoted true or 4 as no string, and the API server would refuse that too. */
const text = z.string({
  error: ({ input }) =>
    typeof input === "boolean" || typeof input === "number"
      ? `Kubernetes takes only text here. Put ${input} in quotes`
      : undefined,
});

function notLabelKey(input: unknown): string {
  return `${JSON.stringify(input)} is not a label key. Use an optional DNS prefix and '/', then ${NAME_RULE}`;
}

const labelKey = text.refine(isLabelKey, { error: ({ input }) => notLabelKey(input) });
const labelValue = text.refine(isLabelValue, {
  error: ({ input }) => `${JSON.stringify(input)} is not a label value. Use ${NAME_RULE}`,
});

const toleration = z
  .strictObject({
    key: text
      .refine((key) => key === "" || isLabelKey(key), { error: ({ input }) => notLabelKey(input) })
      .optional(),
    operator: z.enum(["Equal", "Exists", ""]).optional(),
    value: labelValue.optional(),
    effect: z.enum(["NoSchedule", "PreferNoSchedule", "NoExecute", ""]).optional(),
    tolerationSeconds: z.int().optional(),
  })
  .refine(({ key, operator }) => Boolean(key) || operator === "Exists", {
    path: ["key"],
    error: "Name the taint's key, or write operator: Exists to tolerate every taint",
  })
  .refine(({ operator, value }) => operator !== "Exists" || !value, {
    path: ["value"],
    error: "The operator Exists takes no value. Remove it, or use Equal",
  })
  .refine(({ effect, tolerationSeconds }) => tolerationSeconds === undefined || effect === "NoExecute", {
    path: ["tolerationSeconds"],
    error: "tolerationSeconds needs effect: NoExecute",
  });

function valuesProblem(operator: string, values: readonly string[]): string | undefined {
  if (operator === "In" || operator === "NotIn")
    return values.length > 0 ? undefined : "needs at least one value";
  if (operator === "Exists" || operator === "DoesNotExist")
    return values.length > 0 ? "takes no values" : undefined;
  const [bound = ""] = values;
  const isNumber = values.length === 1 && /^\d+$/.test(bound) && BigInt(bound) <= INT64_MAX;
  return isNumber ? undefined : 'needs exactly one whole number, such as ["8"]';
}

const labelExpression = z
  .strictObject({
    key: labelKey,
    operator: z.enum(["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]),
    values: z.array(labelValue).optional(),
  })
  .superRefine(({ operator, values = [] }, context) => {
    const problem = valuesProblem(operator, values);
    if (problem) context.addIssue({ code: "custom", path: ["values"], message: `${operator} ${problem}` });
  });

// A node's name is a DNS subdomain, as the prefix of a label key is.
const nodeName = text.refine((name) => isLabelKey(`${name}/x`), {
  error: ({ input }) =>
    `${JSON.stringify(input)} cannot name a node. Use lower-case letters, digits, '-' and '.'`,
});

const fieldExpression = z.strictObject({
  key: z.literal("metadata.name"),
  operator: z.enum(["In", "NotIn"]),
  values: z.array(nodeName).length(1, "matchFields takes exactly one node name in each expression"),
});

const term = z
  .strictObject({
    matchExpressions: z.array(labelExpression).optional(),
    matchFields: z.array(fieldExpression).optional(),
  })
  .refine(
    (entry) => expressionIds(entry).length > 0,
    "An empty term matches no node. Give it matchExpressions",
  );

const nodeAffinity = z.strictObject({
  [REQUIRED]: z
    .strictObject({
      nodeSelectorTerms: z.array(term).min(1, "List at least one term, or remove the requirement"),
    })
    .optional(),
  [PREFERRED]: z.array(z.strictObject({ weight: z.int().min(1).max(100), preference: term })).optional(),
});

const nodeSelector = z.record(z.string(), labelValue).superRefine((labels, context) => {
  for (const key of Object.keys(labels).filter((name) => !isLabelKey(name))) {
    context.addIssue({ code: "custom", path: [key], message: notLabelKey(key) });
  }
});

/** The keys of a Placement, to spread into an object schema. Refine that with `refuseContradiction`. */
export const placementShape = {
  tolerations: z.array(toleration).optional(),
  nodeSelector: nodeSelector.optional(),
  nodeAffinity: nodeAffinity.optional(),
};

/** The API server accepts a placement that no node could match, and the pods then stay Pending. */
export function refuseContradiction(placement: Placement, context: z.RefinementCtx): void {
  if (context.issues.length > 0) return;
  try {
    mergePlacements({}, [placement]);
  } catch (error) {
    if (!(error instanceof ContradictionError)) throw error;
    context.addIssue({
      code: "custom",
      message: `No pod could be placed: ${error.message}. Loosen or remove one`,
    });
  }
}
