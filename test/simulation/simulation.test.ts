import { beforeAll, describe, expect, it } from "vitest";
import { bundledSimulation } from "./mutant.ts";
import { mutations } from "./mutations.ts";

const SEEDS = 200;
const BATCH = 50;
// Bundled, it runs several times faster than through the test runner's module loader.
let simulate: Awaited<ReturnType<typeof bundledSimulation>>;

beforeAll(async () => {
  simulate = await bundledSimulation();
});

it.each(Array.from({ length: SEEDS / BATCH }, (_, n) => n * BATCH + 1))(
  `keeps every promise for ${BATCH} seeds from %i`,
  async (first) => {
    for (let seed = first; seed < first + BATCH; seed++) {
      expect(
        (await simulate(seed)).violation,
        `replay: npm run simulate -- --from ${seed} --trace`,
      ).toBeUndefined();
    }
  },
);

it("gives the same run for the same seed", async () => {
  const [first, second]: string[][] = [[], []];
  await simulate(7, (line) => first!.push(line));
  await simulate(7, (line) => second!.push(line));
  expect(first!.length).toBeGreaterThan(100);
  expect(second).toEqual(first);
});

describe("with a rule of the engine broken", () => {
  it.each(mutations)("notices rule $broken", async (mutation) => {
    const mutant = await bundledSimulation(mutation);
    let violation: string | undefined;
    for (let seed = mutation.fromSeed; violation === undefined && seed < mutation.fromSeed + 500; seed++) {
      violation = (await mutant(seed)).violation;
    }
    expect(violation).toMatch(mutation.caughtAs);
  });
});
