import { duration, type Labels, matchesSelector, messageOf, parseSelector, z } from "../../api/index.ts";
import { isEmpty } from "./scheduling.ts";
import { placementShape, refuseContradiction } from "./schema.ts";
import { WORKLOAD_KINDS } from "./workload.ts";

export const dnsLabel = z
  .string()
  .regex(/^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/, "Use up to 63 lower-case letters, digits and dashes");

const selector = z
  .string({ error: 'Write the selector as text, such as "app.kubernetes.io/part-of=thanos"' })
  .transform((text, context) => {
    try {
      const parsed = parseSelector(text);
      if (parsed.length > 0) return parsed;
      context.addIssue("An empty selector matches everything. If you mean that, replace it with all: true");
    } catch (error) {
      context.addIssue(messageOf(error));
    }
    return z.NEVER;
  });

const rule = z
  .strictObject({
    name: dnsLabel.describe("Names the rule in plans and Events."),
    selector: selector.optional().describe("Selects workloads by their own labels, not their pods'."),
    namespaces: z
      .array(dnsLabel)
      .min(1, "The list is empty. Name a namespace, or remove the key for every namespace")
      .optional()
      .describe("Selects only in these namespaces."),
    kinds: z
      .array(z.enum(WORKLOAD_KINDS))
      .min(1, "The list is empty. Name a kind, or remove the key for all four")
      .optional()
      .describe("Selects only these kinds."),
    all: z.boolean().optional().describe("Must be true for a rule with neither a selector nor namespaces."),
    ...placementShape,
  })
  .refine(({ all, selector, namespaces }) => all || selector || namespaces, {
    error: "This rule selects every workload. Add a selector or namespaces, or confirm it with all: true",
  })
  .refine(({ all, selector }) => !(all && selector), {
    path: ["all"],
    error: "all: true and a selector disagree. Remove one",
  })
  .refine(
    ({ tolerations = [], nodeSelector = {}, nodeAffinity = {} }) =>
      ![tolerations, nodeSelector, ...Object.values(nodeAffinity)].every(isEmpty),
    { error: "This rule adds nothing. Give it tolerations, nodeAffinity or nodeSelector" },
  )
  .superRefine(refuseContradiction);

export const optionsSchema = z.strictObject({
  at: z
    .enum(["template", "admission"])
    .default("template")
    .describe("Whether the rules go into workloads' pod templates, or into each Pod as it is created."),
  rules: z
    .array(rule)
    .superRefine((rules, context) => {
      for (const [index, { name }] of rules.entries()) {
        if (rules.findIndex((other) => other.name === name) === index) continue;
        const message = `Two rules are named "${name}". Rename one`;
        context.addIssue({ code: "custom", path: [index, "name"], message });
      }
    })
    // Removing the last rule from YAML leaves `rules:` with no value.
    .nullish()
    .transform((rules) => rules ?? [])
    .describe(
      "Every rule that selects a workload applies to it. With none, all that was added is taken back.",
    ),
  maxConcurrentRollouts: z
    .int()
    .min(1)
    .max(100)
    .default(1)
    .describe("How many workloads may be restarting for placement at once, across all workers."),
  rolloutTimeout: duration
    .refine((ms) => ms >= 1000, "Allow at least 1s")
    .prefault("10m")
    .describe(
      "A rule is halted when its rollout updates no further pod, or a pod that it placed at admission finds no node, for this long.",
    ),
});

export type Options = z.output<typeof optionsSchema>;
export type Rule = Options["rules"][number];

/** Whether the rule could select such a workload. A kind or namespace that is not given rules nothing out. */
export function covers(entry: Rule, { kind, namespace }: { kind?: string; namespace?: string }): boolean {
  const admits = (listed: readonly string[] | undefined, value: string | undefined): boolean =>
    listed === undefined || value === undefined || listed.includes(value);
  return admits(entry.kinds, kind) && admits(entry.namespaces, namespace);
}

export function rulesFor(
  rules: readonly Rule[],
  workload: { kind?: string; namespace?: string; labels?: Labels },
): Rule[] {
  return rules.filter(
    (entry) => covers(entry, workload) && matchesSelector(entry.selector ?? [], workload.labels),
  );
}

/** Such as `rule thanos` or `rules thanos, spot`. */
export function describeRules(names: readonly string[]): string {
  return `${names.length === 1 ? "rule" : "rules"} ${names.join(", ")}`;
}
