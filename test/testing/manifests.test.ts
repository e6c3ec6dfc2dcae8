import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { pathToFileURL } from "node:url";
import { expect, it, onTestFinished } from "vitest";
import { readManifests } from "../../src/testing/control-plane/manifests.ts";

const HEAD = "apiVersion: v1\nkind: Thing\nmetadata: { name: a }\n";

it.each([
  ["0644", 420],
  ["yes", true],
  ["2030-01-01T00:00:00Z", "2030-01-01T00:00:00Z"],
  ["12:30", "12:30"],
  ["{ <<: { a: 1 }, b: 2 }", { a: 1, b: 2 }],
  ["\n  a: 'one\n  two: 2\n\n  three'\n  b: \"four\n  five\"", { a: "one two: 2\nthree", b: "four five" }],
])("reads %j as kubectl does", async (text, value) => {
  expect((await readManifests(`${HEAD}value: ${text}\n`))[0]!.value).toEqual(value);
});

it.each([
  ["value: 'never closed\nother: 1\n", /Missing closing 'quote at line/],
  ["kind: Twice\n", /must be unique at line 4/],
  ["---\nkind: Nameless\n", /needs apiVersion, kind and metadata.name\.$/],
])("refuses %j", async (text, message) => {
  await expect(readManifests(HEAD + text)).rejects.toThrow(message);
});

it.each(["utf8", "utf16le"] as const)("reads a file in %s with a BOM and CRLF", async (encoding) => {
  const directory = mkdtempSync(join(tmpdir(), "manifests-"));
  onTestFinished(() => rmSync(directory, { recursive: true }));
  const file = pathToFileURL(join(directory, "a b.yaml"));
  writeFileSync(file, `\uFEFF---\n${HEAD}value: é\n`.replaceAll("\n", "\r\n"), encoding);

  expect(await readManifests(file)).toMatchObject([{ kind: "Thing", value: "é" }]);
  writeFileSync(file, "");
  await expect(readManifests(file)).rejects.toThrow("holds no objects");
});
