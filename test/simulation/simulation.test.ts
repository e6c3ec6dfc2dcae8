import { beforeAll, describe, expect, it } from "vitest";
import catchingSeeds from "./catching-seeds.json" with { type: "json" };
import { applies, bundledSimulation, violationWith } from "./mutant.ts";
import { mutations } from "./mutations.ts";

const SEEDS = 60;
const BATCH = 30;
const SEEDS_OF_OTHER_RUNS = 6;
/** How far to search when a change of the engine has made a seed of catching-seeds.json miss. */
const SEEDS_PER_MUTATION = 300;

let simulation: Awaited<ReturnType<typeof bundledSimulation>>;

beforeAll(async () => {
  simulation = await bundledSimulation(mutations);
});

it.each(Array.from({ length: SEEDS / BATCH }, (_, n) => n * BATCH + 1))(
  `keeps every rule for ${BATCH} seeds from %i`,
  async (first) => {
    for (let seed = first; seed < first + BATCH; seed++) {
      expect(
        (await simulation.simulate(seed)).violation,
        `replay: npm run simulate -- --from ${seed} --trace`,
      ).toBeUndefined();
    }
  },
);

it.each(["quotas", "enforced quotas", "admission", "fleet"])(
  `keeps %s right for ${SEEDS_OF_OTHER_RUNS} seeds`,
  async (run) => {
    for (let seed = 1; seed <= SEEDS_OF_OTHER_RUNS; seed++) {
      expect(
        (await simulation.simulate(seed, { with: [run] })).violation,
        `replay: npm run simulate -- --from ${seed} --with "${run}" --trace`,
      ).toBeUndefined();
    }
  },
);

it("gives the same run for the same seed", async () => {
  const [first, second]: [string[], string[]] = [[], []];
  for (const lines of [first, second])
    for (const seed of [1, 2, 3]) await simulation.simulate(seed, { trace: (line) => lines.push(line) });
  expect(first.length).toBeGreaterThan(100);
  expect(second).toEqual(first);
});

it("asserts each of the twelve rules, and has a mutation for each assertion", () => {
  const rules = simulation.assertions.map((assertion) => Number(/\d+/.exec(assertion)));
  expect(new Set(rules)).toEqual(new Set([1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12]));
  expect(new Set(mutations.map(({ caughtBy }) => caughtBy))).toEqual(new Set(simulation.assertions));
});

describe("with the engine broken", () => {
  it.each(mutations.map((mutation) => [mutation.broken, mutation] as const))(
    "notices that %s",
    async (broken, mutation) => {
      const { file, find, caughtBy } = mutation;
      expect(applies(mutation), `${file} must hold ${find} exactly once. Update mutations.ts.`).toBe(true);
      let seed = (catchingSeeds as Record<string, number>)[broken] ?? 1;
      const last = seed + SEEDS_PER_MUTATION;
      let violation = await violationWith(simulation, mutation, seed);
      while (violation === undefined && seed < last)
        violation = await violationWith(simulation, mutation, ++seed);

      expect(violation ?? "no seed notices it").toContain(`${caughtBy}: `);
      const whole = await simulation.simulate(seed, { with: mutation.with, only: caughtBy });
      expect(whole.violation, `seed ${seed}, with the engine whole`).toBeUndefined();
    },
  );
});
