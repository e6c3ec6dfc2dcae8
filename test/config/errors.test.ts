import { tmpdir } from "node:os";
import { describe, expect, it } from "vitest";
import {
  MAX_CONFIG_BYTES,
  MAX_PROBLEMS_SHOWN,
  MAX_SELECTOR_LENGTH,
  MAX_SHARDS,
} from "../../src/config/limits.ts";
import { loadConfig } from "../../src/config/load.ts";
import { refusalOf, settingsOf } from "./support.ts";

const HANDLERS = "\nhandlers: { hpa-cleanup: {} }\n";
const times = (count: number, item: (index: number) => string) =>
  Array.from({ length: count }, (_, index) => item(index));

describe("a config error", () => {
  it("gives every mistake with its file, line, key and remedy, in the file's order", async () => {
    const config = [
      "mode: obsrve",
      "shards:",
      "  - name: a",
      "    selctor: a=b",
      "limits:",
      "  deletes_per_hour: 5",
      "handlers:",
      "  hpa-cleanup:",
      "    gracePerod: 5m",
      "    mod: observe",
      "  placment: {}",
      "mode: apply",
    ];
    expect(await refusalOf(`\uFEFF${config.join("\r\n")}`)).toEqual([
      "The config has 7 problems:",
      'c.yaml:1:1: mode: "obsrve" is not a choice here. Did you mean "observe"?',
      'c.yaml:4:5: shards[0].selctor: Unknown key. Did you mean "selector"?',
      'c.yaml:6:3: limits.deletes_per_hour: Unknown key. Did you mean "deletesPerHour"?',
      'c.yaml:9:5: handlers.hpa-cleanup.gracePerod: Unknown key. Did you mean "gracePeriod"?',
      'c.yaml:10:5: handlers.hpa-cleanup.mod: Unknown key. Did you mean "mode"?',
      'c.yaml:11:3: handlers.placment: Unknown handler. Did you mean "placement"?',
      "c.yaml:12:1: mode: This key is already on line 1. Keep one of the two.",
    ]);
  });

  it("points into the anchor that holds the mistake", async () => {
    expect(await refusalOf(`x-a: &a\n  concurrency: 0\nshards: [{ <<: *a, name: a }]${HANDLERS}`)).toEqual([
      "c.yaml:2:3: shards[0].concurrency: 0 is out of range. Write at least 1.",
    ]);
  });

  it.each([
    ["mode:", "mode: This key has no value. Write apply or observe, or remove the key."],
    ['mode: ""', 'mode: "" is not a choice here. Use apply or observe.'],
    ["namespaces: { include: }", "namespaces.include: This key has no value."],
    ["namespaces: { include: [] }", "namespaces.include: The list is empty."],
    ['namespaces: { include: [""] }', 'namespaces.include[0]: "" cannot name a namespace.'],
    ["namespaces: { exclude: }", "namespaces.exclude: This key has no value."],
    ["namespaces: { exclude: [kube-*] }", '"kube-*" cannot name a namespace.'],
    ["namespaces: [shop]", "namespaces: Found a list. Write keys with values"],
    ["limits: { deletesPerHour: }", "limits.deletesPerHour: This key has no value."],
    ["shards:", "shards: This key has no value."],
    ["shards: []", "shards: The list is empty."],
    ["shards: [{ name: a, selector: }]", "shards[0].selector: This key has no value."],
    ['shards: [{ name: a, selector: " " }]', "shards[0].selector: The selector is empty."],
    ["shards:\n- name: a\n  selector: !shard", 'Put a value that starts with "!" in quotes.'],
    ["shards:\n- name: a\n  selector: ! shard", 'YAML drops this "!". Put the whole value in quotes.'],
  ])("refuses %j rather than touch more", async (config, problem) => {
    expect(await refusalOf(config + HANDLERS)).toEqual([expect.stringContaining(problem)]);
  });

  it.each([
    ["colour: red", "c.yaml:1:1: colour: Unknown key. Remove it. The keys here are: cluster, clusters,"],
    ["include: [shop]", "include: Unknown key. It belongs under namespaces."],
    ["hpa-cleanup: {}", "hpa-cleanup: Unknown key. It belongs under handlers."],
    ["aws: { regoin: eu-west-1 }", 'aws.regoin: Unknown key. Did you mean "region"?'],
    ["cluster: { name: 12 }", "cluster.name: Found 12, which YAML does not read as text. Put it in quotes."],
    ["limits: { deletesPerHour: -1 }", "-1 is out of range. Write at least 0."],
    ["limits: { deletesPerHour: 1.5 }", "Found 1.5. Write a whole number."],
    ['limits: { deletesPerHour: "5" }', 'Found "5". Write a number, without quotes.'],
    ["limits: { requestsPerSecond: .inf }", ".inf is not a finite number."],
    ["resync: { period: 300 }", "resync.period: This is not a duration. Write a number with a unit"],
    ["resync: { period: 5 min }", '"5 min" is not a duration.'],
    ["resync: { period: 0s }", "Write a duration from 1s to 30d."],
    ["namespaces: { include: [a], exclude: [b] }", "Keep include or exclude, not both."],
    ["shards: [{ selector: a }]", "shards[0].name: This key is missing."],
    ['shards: [{ name: a, selector: "a in b" }]', '"a in b" is not a label selector: expected "("'],
    ["shards: [{ name: a, selector: x }, { name: a }]", 'shards[1].name: Two shards are named "a".'],
    ["shards: [{ name: a }, { name: b, selector: x }]", "shards[1]: This shard would get nothing"],
    ["shards: [{ name: a, selector: x }, { name: b, selector: x }]", '"a" above takes all its objects'],
    ["limits:\n\tdeletesPerHour: 1", "c.yaml:2:1: Tabs are not allowed as indentation. Indent with spaces."],
    [
      "x-a: &small 1\nlimits: { deletesPerHour: *smal }",
      'No anchor &smal ends above this alias. Did you mean "small"?',
    ],
    ["cluster:\n  name:\u00a0prod", "c.yaml:2:3: cluster: This has a no-break or other special space"],
    ["```yaml\nmode: observe", "c.yaml:1:1: This is a Markdown fence."],
    ["// prod\nmode: observe", "c.yaml:1:1: YAML and JSON have no such comment."],
    ["x-a: &a [*a]", "No anchor &a ends above this alias."],
    ["limits: { <<: 1 }", "Only mappings can be merged."],
    ["cluster: { name: {{ name }} }", "This cannot be a key."],
    ["__proto__: { mode: observe }", "This cannot be a key."],
    ["mode: observe\n---", "c.yaml:3:1: A second YAML document starts here."],
  ])("explains %j", async (config, problem) => {
    expect(await refusalOf(config + HANDLERS)).toEqual([expect.stringContaining(problem)]);
  });

  it.each([
    ["", "c.yaml:1:1: handlers: No handler is listed."],
    ["handlers:", "No handler is listed."],
    ["handlers: {}", "No handler is listed."],
    ['// prod\n{"handlers":{}}', "YAML and JSON have no such comment."],
    ["handlers:\u00a0{}\nmode: observe", "no-break or other special space"],
    ["- a", "A config is keys with values."],
    ["handlers: [hpa-cleanup]", "handlers: Found a list."],
    ["handlers: { hpa-cleanup: false }", "handlers.hpa-cleanup: Found false."],
    ["handlers: { hpa-cleanup: { mode: } }", "handlers.hpa-cleanup.mode: This key has no value."],
    ["handlers: { hpa-cleanup: { gracePeriod: } }", "gracePeriod: This is not a duration."],
    ["handlers: { constructor: {} }", "Unknown handler. Use hpa-cleanup, resource-quota,"],
    ["handlers: { quota: {} }", "Unknown handler. Did you mean"],
    ["\0\0\0\0", "This is not a text file."],
  ])("explains the file %j", async (config, problem) => {
    expect(await refusalOf(config)).toEqual([expect.stringContaining(problem)]);
  });

  it("keeps control characters and huge values out of the terminal", async () => {
    const [line, ...rest] = await refusalOf(`mode: "\\x9b\\e[2J\\n${"x".repeat(5000)}"${HANDLERS}`);
    expect(rest).toEqual([]);
    expect(line).toMatch(/^[^\p{Cc}]{0,700}Use apply or observe\.$/u);
  });

  it("says what to do about a missing file or a folder", async () => {
    await expect(loadConfig("/nonexistent/c.yaml")).rejects.toThrow(/no such file.*shardloop init/);
    await expect(loadConfig(tmpdir())).rejects.toThrow("This is a folder");
  });
});

describe("the limits", () => {
  const shards = (count: number) =>
    `x-s: &s { concurrency: 2 }\nshards: [${times(count, (n) => `{ <<: *s, name: s${n}, selector: s=${n} }`)}]`;

  it("allow the most shards, each through an alias", async () => {
    expect((await settingsOf(shards(MAX_SHARDS) + HANDLERS)).shards).toHaveLength(MAX_SHARDS);
  });

  it.each([
    { what: "one shard more", config: shards(MAX_SHARDS + 1), problem: `at most ${MAX_SHARDS}` },
    { what: "a huge file", config: `#${" ".repeat(MAX_CONFIG_BYTES)}`, problem: "larger than 1024 KiB" },
    {
      what: "a long selector",
      config: `shards: [{ name: a, selector: ${"a".repeat(MAX_SELECTOR_LENGTH + 1)} }]`,
      problem: `longer than ${MAX_SELECTOR_LENGTH} characters`,
    },
    {
      what: "an alias bomb",
      config: `x-0: &a0 x\n${times(30, (n) => `x-${n + 1}: &a${n + 1} [${times(9, () => `*a${n}`)}]`).join("\n")}`,
      problem: "With its aliases expanded",
    },
    {
      what: "a merge bomb",
      config: `x-a: &a {${times(1000, (n) => `k${n}: 1`)}}\nx-b: { <<: [${times(1000, () => "*a")}] }`,
      problem: "With its aliases expanded",
    },
    {
      what: "deep nesting",
      config: `x-a: ${"[".repeat(20_000)}${"]".repeat(20_000)}`,
      problem: "nested more than",
    },
    {
      what: "deep nesting through aliases",
      config: `x-0: &a0 x\n${times(100, (n) => `x-${n + 1}: &a${n + 1} [*a${n}]`).join("\n")}`,
      problem: "nested more than",
    },
  ])("refuse $what", async ({ config, problem }) => {
    expect(await refusalOf(config + HANDLERS)).toEqual([expect.stringContaining(problem)]);
  });

  it("cut a long report short", async () => {
    const lines = await refusalOf(times(MAX_PROBLEMS_SHOWN + 7, (n) => `key${n}: 1`).join("\n") + HANDLERS);
    expect([lines.length, lines.at(-1)]).toEqual([MAX_PROBLEMS_SHOWN + 2, "… and 7 more."]);
  });
});
