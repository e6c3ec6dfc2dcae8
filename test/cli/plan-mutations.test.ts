import { expect, it } from "vitest";
import { planLines } from "../../src/cli/terminal/views/plan.ts";

function linesFor(pods: number, reasonOf: (n: number) => string): string[] {
  const notes = Array.from({ length: pods }, (_, n) => ({
    handler: "placement",
    type: "mutation",
    object: { group: "", kind: "Pod", namespace: "shop", name: `web-${n}` },
    reason: reasonOf(n),
  }));
  return planLines({ changes: [], gauges: [], notes } as any, 0).map((line) => JSON.stringify(line));
}

it.each([
  { pods: 20, kinds: 1, named: 20, rest: undefined },
  { pods: 5000, kinds: 2, named: 2, rest: "the same for 2499 more" },
  { pods: 5000, kinds: 5000, named: 20, rest: "and 4980 more" },
])("names $named of $pods Pods that are patched in $kinds ways", ({ pods, kinds, named, rest }) => {
  const lines = linesFor(pods, (n) => `sets /${n % kinds}`);
  expect(lines.filter((line) => line.includes("web-"))).toHaveLength(named);
  expect(lines.find((line) => line.includes(" more"))).toEqual(rest && expect.stringContaining(rest));
});
