import { readdirSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { Ajv } from "ajv";
import { expect, it } from "vitest";
import { parse } from "yaml";
import { configJsonSchema } from "../../src/config/json-schema.ts";
import { projectRoot } from "../support/cli.ts";

const read = (path: string) => readFileSync(join(projectRoot, path), "utf8");
const shipped = createRequire(import.meta.url)("shardloop/config.schema.json");
const validate = new Ajv({ allowUnionTypes: true }).compile(shipped);
const errorsIn = (text: string) => (validate(parse(text, { merge: true })) ? [] : validate.errors!);

it("is current", async () => {
  expect(shipped).toEqual(await configJsonSchema());
});

const examples = readdirSync(join(projectRoot, "examples"), { recursive: true, encoding: "utf8" })
  .filter((path) => path.endsWith("shardloop.yaml"))
  .map((path) => `examples/${path}`);

it.each(["shardloop.yaml", "templates/shardloop.yaml", ...examples])("accepts %s", (path) => {
  expect(errorsIn(read(path))).toEqual([]);
});

it.each([
  "handlers:\n  hpa-cleanup:\nlimits:",
  "handlers: { hpa-cleanup: { mode: observe, gracePeriod: 0 }, a/b.mjs: { anything: 1 } }",
  "$schema: a.json\nx-common: &common { mode: observe }\nhandlers: { resource-quota: { <<: *common } }",
])("accepts %j", (text) => {
  expect(errorsIn(text)).toEqual([]);
});

it.each([
  ["mode: observe", ""],
  ["handlers: {}", "/handlers"],
  ["handlers: { hpa-clean: {} }", "/handlers"],
  ["handlers: { hpa-cleanup: { grace: 1m } }", "/handlers/hpa-cleanup"],
  ["handlers: { hpa-cleanup: { gracePeriod: 15 } }", "/handlers/hpa-cleanup/gracePeriod"],
  ["handlers: { ./mine.ts: { mode: dry } }", "/handlers/.~1mine.ts/mode"],
  ["handlers: { placement: { rules: [{ name: a, kinds: [Pod] }] } }", "/handlers/placement/rules/0/kinds/0"],
  ["handlers: { hpa-cleanup: {} }\nshard: []", ""],
  ["handlers: { hpa-cleanup: {} }\naws: { memoryMb: 1 }", "/aws/memoryMb"],
])("refuses %j", (text, path) => {
  expect(errorsIn(text)[0]?.instancePath).toBe(path);
});
