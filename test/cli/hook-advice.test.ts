import { expect, it } from "vitest";
import { ConfigMap, defineHandler } from "../../src/api/index.ts";
import { pausedHookLines, resumedHookLines } from "../../src/cli/terminal/views/hooks.ts";
import { releaseLines } from "../../src/cli/terminal/views/release.ts";
import { hookRemoval } from "../../src/ops/names.ts";
import { aPolicy, settingsOf } from "../engine/admission/support.ts";

const plain = defineHandler({ name: "plain", for: ConfigMap, reconcile: () => ({}) });
const several = settingsOf([plain, aPolicy(), aPolicy({ name: "q" })]);

it("says what a pause and its end mean for hooks, and nothing where none acts", () => {
  expect([
    pausedHookLines(several, undefined),
    pausedHookLines(several, "q"),
    resumedHookLines(several, ["plain", "p"]),
  ]).toEqual([
    [expect.stringContaining("of p, q allow every request")],
    [expect.stringContaining("of q allow every request")],
    [expect.stringContaining("of p act again")],
  ]);
  const observing = settingsOf([aPolicy()], { mode: "observe" });
  expect(
    [
      pausedHookLines(several, "plain"),
      pausedHookLines(observing, "p"),
      resumedHookLines(several, []),
    ].flat(),
  ).toEqual([]);
});

it("has the hooks removed before the handler, and spares those of others", () => {
  const last = hookRemoval(settingsOf([plain, aPolicy()]), "p");
  expect(releaseLines("p", { released: [], left: [] }, undefined, last).slice(-2)).toEqual([
    expect.stringContaining("delete the webhook configurations"),
    expect.stringContaining("Take it out of the config"),
  ]);
  expect(hookRemoval(several, "p")).toContain("for the config without it");
  expect(hookRemoval(several, "plain")).toBeUndefined();
});
