import fc from "fast-check";
import { expect, it } from "vitest";
import { applyMergePatch } from "../../../src/api/index.ts";
import { exactJson, mergePatches, needed, parseExactly, targets } from "./patches.ts";
import { aPolicy, aReview, aReviewer } from "./support.ts";

/** RFC 6902's add and remove, failing wherever the RFC says that they must. */
function applied(document: any, operations: any[]): any {
  for (const { op, path, value } of operations) {
    const keys = path
      .split("/")
      .slice(1)
      .map((key: string) => key.replaceAll("~1", "/").replaceAll("~0", "~"));
    const last = keys.pop();
    const parent = keys.reduce(
      (at: any, key: string) => Object.getOwnPropertyDescriptor(at, key)!.value,
      document,
    );
    expect(Object.getPrototypeOf(parent)).toBe(Object.prototype);
    if (op === "add") Object.defineProperty(parent, last, { value, enumerable: true, configurable: true });
    else expect(Object.hasOwn(parent, last) && delete parent[last]).toBe(true);
  }
  return document;
}

let mutate: (object: any) => unknown;

async function patchFor(objectText: string, { reviewer, path } = aReviewer(aPolicy({ mutate }))) {
  const body = aReview({ object: "OBJECT" }).replace('"OBJECT"', () => objectText);
  const { patch, warnings } = JSON.parse((await reviewer.answer({ path, body })).body).response;
  expect(warnings).toBeUndefined();
  return patch ? parseExactly(Buffer.from(patch, "base64").toString()) : [];
}

it("does what the merge patch would, and nothing the second time", () => {
  const served = aReviewer(aPolicy({ mutate: (object: any) => mutate(object) }));
  return fc.assert(
    fc.asyncProperty(targets, mergePatches, async (spec, changes) => {
      mutate = () => ({ patch: { spec: changes } });
      const text = exactJson({ metadata: { name: "web" }, spec });
      const wanted = exactJson({
        metadata: { name: "web" },
        spec: applyMergePatch(spec, needed(spec, changes)),
      });

      expect(exactJson(applied(parseExactly(text), await patchFor(text, served)))).toBe(wanted);
      expect(await patchFor(wanted, served)).toEqual([]);
    }),
    { seed: 16, numRuns: 150 },
  );
});

it("adds no parent for a field that it only removes, and adds one that is asked for", async () => {
  mutate = () => ({ patch: { metadata: { labels: { drop: null } }, spec: { emptyDir: {} } } });
  expect(await patchFor('{"metadata":{},"spec":{}}')).toEqual([
    { op: "add", path: "/spec/emptyDir", value: {} },
  ]);
});

it("keeps the digits of a large integer that the policy copies, and ignores its edits of the object", async () => {
  mutate = (pod) => {
    pod.metadata.labels = {};
    return { patch: { metadata: { labels: { a: "b" } }, spec: { list: [{ ...pod.spec.list[0] }, 1] } } };
  };
  expect(await patchFor('{"metadata":{},"spec":{"list":[{"n":9007199254740993}]}}')).toEqual([
    { op: "add", path: "/metadata/labels", value: { a: "b" } },
    { op: "add", path: "/spec/list", value: [{ n: 9007199254740993n }, 1] },
  ]);
});
