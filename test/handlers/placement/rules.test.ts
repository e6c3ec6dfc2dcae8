import { describe, expect, it } from "vitest";
import { optionsSchema, rulesFor } from "../../../src/handlers/placement/rules.ts";
import { is, parseRules, requires, term, thanos } from "./builders.ts";

const { selector: _, ...unselective } = thanos;

describe("the config", () => {
  it.each([
    { rules: [unselective], at: "0", says: "confirm it with all: true" },
    {
      rules: [{ ...unselective, all: false, kinds: ["CronJob"] }],
      at: "0",
      says: "confirm it with all: true",
    },
    { rules: [{ ...thanos, selector: " " }], at: "0.selector", says: "matches everything" },
    { rules: [{ ...thanos, selector: null }], at: "0.selector", says: "as text" },
    { rules: [{ ...thanos, selector: "a in b" }], at: "0.selector", says: "is not a label selector" },
    { rules: [{ ...thanos, all: true }], at: "0.all", says: "disagree" },
    { rules: [{ ...thanos, namespaces: [] }], at: "0.namespaces", says: "The list is empty" },
    {
      rules: [{ name: "idle", all: true, tolerations: [], nodeAffinity: {} }],
      at: "0",
      says: "adds nothing",
    },
    { rules: [thanos, thanos], at: "1.name", says: "Two rules are named" },
    { rules: [{ ...thanos, affinity: {} }], at: "0", says: "affinity" },
    {
      rules: [{ ...thanos, nodeSelector: { spot: true } }],
      at: "0.nodeSelector.spot",
      says: "Put true in quotes",
    },
    { rules: [{ ...thanos, nodeSelector: { pool: "general" } }], at: "0", says: "No pod could be placed" },
    // The API server takes these two, and no pod is then scheduled.
    {
      rules: [{ ...thanos, ...requires({}) }],
      at: "nodeSelectorTerms.0",
      says: "An empty term matches no node",
    },
    {
      rules: [{ ...thanos, ...requires(term({ ...is("cpus", "many"), operator: "Gt" })) }],
      at: "values",
      says: "one whole number",
    },
  ])("is refused at $at: $says", ({ rules, at, says }) => {
    const issues = optionsSchema.safeParse({ rules }).error?.issues ?? [];
    expect(issues.map(({ path, message }) => [path.join("."), message])).toEqual([
      [expect.stringMatching(`${at}$`), expect.stringContaining(says)],
    ]);
  });

  it("allows one rollout at a time by default", () => {
    expect(optionsSchema.parse({})).toEqual({
      at: "template",
      rules: [],
      maxConcurrentRollouts: 1,
      rolloutTimeout: 600_000,
    });
  });
});

it.each([
  {
    workload: { kind: "Deployment", namespace: "a", labels: { "part-of": "thanos" } },
    names: ["thanos", "in-a", "all"],
  },
  { workload: { kind: "CronJob", namespace: "b" }, names: ["jobs", "all"] },
])("selects $workload by $names", ({ workload, names }) => {
  const rules = parseRules(
    thanos,
    { ...unselective, name: "in-a", namespaces: ["a"] },
    { ...unselective, name: "jobs", all: true, kinds: ["CronJob"] },
    { ...unselective, name: "all", all: true },
  );
  expect(rulesFor(rules, workload).map(({ name }) => name)).toEqual(names);
});
